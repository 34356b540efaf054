"""Scaling with file count, memory limits and executor count."""

import os
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import pyspark

from benchmarks import corpora
from benchmarks.measuring import (
    Program,
    get_size_megabytes,
    measure_min_seconds,
    measure_process,
    print_header,
    print_row,
)
from benchmarks.running import share_spark_session
from benchmarks.speed import TEXTCLS_ON_SPARK, prepare_fudan
from textcls_spark.io import sources
from textcls_spark.settings.jobs import InputSettings
from textcls_spark.spark.engine import SparkEngine

_PORT = 17077


@share_spark_session
def measure_small_file_reading(options: Namespace) -> None:
    """Read 60,000 small files."""
    directory, (texts, labels) = (
        options.work / "files",
        corpora.read_split(options.corpora / "iflytek/train"),
    )
    for index in range(0 if directory.exists() else 60_000):
        path = directory / labels[index % len(texts)].replace("/", "") / f"{index}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(texts[index % len(texts)])

    def read_with_python() -> list[tuple[str, str]]:
        return [(path.parent.name, path.read_text()) for path in directory.glob("*/*.txt")]

    def read_with_textcls() -> None:
        with SparkEngine(pyspark.sql.SparkSession.active()) as engine:
            listing = sources.list_input(engine, str(directory), InputSettings())
            assert (
                sources.read_source(
                    engine, str(directory), listing, InputSettings()
                ).rows.count_rows()
                == 60_000
            )

    print_header("Read 60,000 files, seconds", "textcls, once Spark runs", "A Python loop", "Ratio")
    durations = [
        measure_min_seconds(read_files) for read_files in (read_with_textcls, read_with_python)
    ]
    print_row(*(f"{value:.2f}" for value in (*durations, durations[0] / durations[1])))


def measure_cluster_training(options: Namespace) -> None:
    """Train Fudan 10x on a standalone cluster, with 2 GB for the driver."""
    spark_class, url = (
        Path(pyspark.__file__).parent / "bin/spark-class",
        f"spark://127.0.0.1:{_PORT}",
    )
    environment = {
        **os.environ,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    print_header(
        "Train, fudan-10x, standalone", "Executors of one core", "Seconds", "Driver's peak GB"
    )
    with ExitStack() as stack:
        for role in (
            f"master.Master --host 127.0.0.1 --port {_PORT} --webui-port 0",
            f"worker.Worker --cores 2 --memory 4g --webui-port 0 -d {options.work}/worker {url}",
        ):
            command = [spark_class, *f"org.apache.spark.deploy.{role}".split()]
            server = subprocess.Popen(
                command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            stack.enter_context(server)
            stack.callback(server.terminate)
            time.sleep(4)
        for executor_count in (2, 1):
            properties = (
                "driver.memory=2g driver.host=127.0.0.1 ui.enabled=false "
                f"executor.memory=2g executor.cores=1 cores.max={executor_count}"
            )
            flags = (
                f"--master={url}",
                *(f"--conf=spark.{assignment}" for assignment in properties.split()),
            )
            print_row(
                executor_count,
                *Program("textcls", flags).train_model(
                    prepare_fudan(options, 10), options.work / "cluster"
                )[:2],
            )


def measure_knn_memory(options: Namespace) -> None:
    """The memory of knn on Fudan 10x, with 2 GB for Spark's JVM."""
    memory_flag, model = "--conf=spark.driver.memory=2g", options.work / "neighbours"
    rows = list(zip(*corpora.read_split(options.corpora / "fudan/test")[::-1], strict=True))[::10]
    sample_path = corpora.cache_corpus(options.work / "fudan-tenth", rows.__iter__, 2)
    print_header("knn, fudan-10x", "Work", "Seconds", "Driver's Python, GB", "Largest worker, GB")
    costs = {
        "train": Program("textcls", (memory_flag, "--classifier=knn")).train_model(
            prepare_fudan(options, 10), model
        ),
        f"predict {len(rows)}": TEXTCLS_ON_SPARK.predict_labels(
            sample_path, model, options.work / "predictions", memory_flag
        ),
    }
    for name, cost in costs.items():
        print_row(
            name, cost.seconds, f"{cost.driver_gigabytes:.2f}", f"{cost.worker_gigabytes:.2f}"
        )
    print(f"\nThe model has {get_size_megabytes(model):,.0f} MB.")


def measure_compare_job(options: Namespace) -> None:
    """A grid of twelve configurations on Fudan, compared with one training run."""
    source, output = options.corpora / "fudan/train", options.work / "comparison"
    print_header("Fudan, seconds", "One training", "12 settings, test set", "12 settings, 5 folds")
    command = [sys.executable, "-m", "textcls_spark", "compare", "--overwrite", "--engine=spark"]
    command += [f"--input={source}", f"--output={output}"]
    costs = [
        measure_process([*command, *flags])
        for flags in ([f"--test={options.corpora}/fudan/test"], [])
    ]
    print_row(
        TEXTCLS_ON_SPARK.train_model(source, options.work / "warm").seconds,
        *(cost.seconds for cost in costs),
    )
