"""Time and memory measurement of subprocesses, and Markdown tables of the results."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil
import pyarrow.parquet as pq
from sklearn.metrics import accuracy_score, f1_score


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # peak total RSS of the process and its descendants
    worker_gigabytes: float  # peak RSS of one Python worker, excluding shared pages
    driver_gigabytes: float  # peak RSS of the Python driver, excluding shared pages


@dataclass(frozen=True)
class Program:
    """textcls, or the module `benchmarks.peers.with_{name}`. `flags` apply to training only."""

    name: str
    flags: tuple[str, ...] = ()
    engine: str | None = None  # the --engine of textcls; None selects the default

    def train_model(self, source: Path, model: Path) -> Cost:
        remove_path(model)
        return measure_process(
            [*self._build_command("train", input=source, model=model), *self.flags]
        )

    def predict_labels(self, source: Path, model: Path, output: Path, *flags: str) -> Cost:
        remove_path(output)
        command = self._build_command("predict", input=source, model=model, output=output)
        return measure_process([*command, *flags])

    def _build_command(self, action: str, **paths: Path) -> list:
        if self.name == "textcls":
            flags = [f"--{flag}={path}" for flag, path in paths.items()]
            if self.engine:
                flags.append(f"--engine={self.engine}")
            return [sys.executable, "-m", "textcls_spark", action, *flags]
        return [sys.executable, "-m", f"benchmarks.peers.with_{self.name}", action, *paths.values()]


def measure_process(command: Sequence, environment: dict[str, str] | None = None) -> Cost:
    command, environment = list(map(str, command)), os.environ | (environment or {})
    with tempfile.TemporaryFile("w+") as log:
        start, peak_bytes, worker_bytes, driver_bytes = time.perf_counter(), 0, 0, 0
        process = psutil.Popen(command, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(
                    peak_bytes,
                    sum(member_process.memory_info().rss for member_process in process_tree),
                )
                python_memory = [
                    member_process.memory_info()
                    for member_process in process_tree
                    if "python" in member_process.name()
                ]
                private_bytes = [memory.rss - memory.shared for memory in python_memory]
                driver_bytes, worker_bytes = (
                    max([driver_bytes, *private_bytes[:1]]),
                    max([worker_bytes, *private_bytes[1:]]),
                )
                process.wait(0.25)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()[:6000]}")
    return Cost(
        time.perf_counter() - start, peak_bytes / 1e9, worker_bytes / 1e9, driver_bytes / 1e9
    )


def measure_min_seconds(function: Callable[[], object], repeat_count: int = 3) -> float:
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def compute_scores(true_labels: Sequence, predictions: Sequence) -> tuple[float, float]:
    """Return accuracy and macro-F1 in per cent. A None prediction counts as incorrect."""
    predicted_labels = [str(prediction) for prediction in predictions]
    labels = sorted({*true_labels, *predicted_labels} - {"None"})
    macro_f1 = f1_score(
        true_labels, predicted_labels, labels=labels, average="macro", zero_division=0
    )
    return 100 * accuracy_score(true_labels, predicted_labels), 100 * macro_f1


def format_scores(scores: tuple[float, float]) -> str:
    return "{:.1f} / {:.1f}".format(*scores)


def compute_output_scores(output: Path) -> tuple[float, float]:
    table = pq.read_table(output, columns=["label", "prediction"])
    return compute_scores(table["label"].to_pylist(), table["prediction"].to_pylist())


def get_size_megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e6


def remove_path(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def print_header(title: str, *names: str) -> None:
    print(f"\n{title}\n")
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    formatted_cells = (f"{cell:,.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(formatted_cells)} |", flush=True)
