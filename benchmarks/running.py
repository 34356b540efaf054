"""In-process commands that share one Spark session."""

import contextlib
import functools
import io
import time
from argparse import Namespace

import textcls_spark
from benchmarks.measuring import remove_path
from textcls_spark.cli import main
from textcls_spark.settings.jobs import RunSettings
from textcls_spark.spark.session import open_spark_session


def share_spark_session(benchmark):
    @functools.wraps(benchmark)
    def run_in_session(options: Namespace) -> None:
        properties = {} if options.master else _build_catalog_properties(options)
        with open_spark_session("benchmark", RunSettings(master=options.master, spark=properties)):
            benchmark(options)

    return run_in_session


def _build_catalog_properties(options: Namespace) -> dict[str, str]:
    lake_properties = {
        "spark.driver.extraClassPath": f"{options.lake_jars}/*",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(options.work / "iceberg"),
    }
    return {
        "spark.sql.warehouse.dir": str(options.work / "warehouse"),
        **(lake_properties if options.lake_jars else {}),
    }


def time_command(*arguments: object) -> float:
    """Run a textcls command, and return its duration in seconds."""
    start = time.perf_counter()
    with contextlib.redirect_stdout(None), contextlib.redirect_stderr(io.StringIO()) as stderr:
        status = main(list(map(str, arguments)))
    if status:
        raise SystemExit(stderr.getvalue())
    return time.perf_counter() - start


def time_training(options: Namespace, source, *flags: str) -> float:
    remove_path(options.work / "trained")
    return time_command("train", "--input", source, "--model", options.work / "trained", *flags)


def train_and_load(options: Namespace, source, *flags: str):
    time_training(options, source, *flags)
    return textcls_spark.load(options.work / "trained")
