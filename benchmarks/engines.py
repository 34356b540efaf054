"""The local engine, beside scikit-learn and beside Spark on the same machine."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.measuring import (
    Cost,
    Program,
    measure_process,
    print_header,
    print_row,
    remove_path,
)

_EXAMPLE = Path(__file__).parents[1] / "examples/train.csv"


def compare_engines(options: Namespace) -> None:
    """Train and predict on small corpora with each engine, and time a first run."""
    print_header("Whole processes", "Work", "Local", "scikit-learn", "Ratio", "Spark", "Ratio")
    example = options.work / "example.parquet"  # The peer reads only Parquet.
    pq.write_table(pyarrow.csv.read_csv(_EXAMPLE), example)
    for name in ("examples", "titles", "waimai", "fudan"):
        source = _EXAMPLE if name == "examples" else options.corpora / name / "train"
        peer = Program("sklearn", () if name == "fudan" else ("--chars",))
        programs = Program("textcls"), peer, Program("textcls", engine="spark")
        sources = source, example if name == "examples" else source, source
        runs = [
            partial(program.train_model, path, options.work / f"{name}.{program.name}")
            for program, path in zip(programs, sources, strict=True)
        ]
        _print_medians(f"Train, {name}", *runs)
    source, output = options.corpora / "fudan/test", options.work / "predictions"
    runs = [
        partial(program.predict_labels, source, options.work / f"fudan.{program.name}", output)
        for program in programs
    ]
    _print_medians("Predict, fudan", *runs)
    remove_path(cache := options.work / "empty-cache")
    command = ["-m", "textcls_spark", "train", "--input", _EXAMPLE, "--model", cache / "model"]
    seconds = measure_process([sys.executable, *command], {"NUMBA_CACHE_DIR": str(cache)}).seconds
    print(f"\nFirst run, on the examples: {seconds:.1f} s")


def _print_medians(name: str, *runs: Callable[[], Cost]) -> None:
    """The local engine and the peer alternate three times. Spark runs once."""
    local, peer = map(
        median, zip(*([run().seconds for run in runs[:2]] for _ in range(3)), strict=True)
    )
    spark = runs[2]().seconds
    print_row(
        name, *(f"{value:.2f}" for value in (local, peer, peer / local, spark, spark / local))
    )
