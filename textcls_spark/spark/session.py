"""Opening and inspecting a classic or Connect Spark session."""

import logging
import os
import socketserver
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pyspark
from pyspark.sql import SparkSession

from textcls_spark.errors import TextclsError
from textcls_spark.progress import PROGRESS_INTERVAL_SECONDS, log
from textcls_spark.settings.jobs import RunSettings
from textcls_spark.spark.properties import is_single_process


@contextmanager
def open_spark_session(
    name: str, run: RunSettings, verbose: bool = False, preload: Sequence[str] = ()
) -> Iterator[SparkSession]:
    """Yield the active session, or start one and stop it on exit.

    The modules in `preload` are imported while the JVM starts.
    """
    if active_session := SparkSession.getActiveSession():
        log.info("Spark %s on %s", active_session.version, get_master(active_session))
        yield active_session
        return
    if not verbose:
        _suppress_python_logging()
    remote_url = run.master if (run.master or "").startswith("sc://") else None
    remote_url = remote_url or (None if run.master else os.environ.get("SPARK_REMOTE"))
    if remote_url:
        spark = _connect_session(remote_url)
    elif hasattr(pyspark, "SparkContext"):
        from textcls_spark.spark.starting import start_session

        spark = start_session(name, run, verbose, preload)
    else:
        raise TextclsError("pyspark-client cannot start Spark. Give --master sc://HOST:PORT.")
    log.info("Spark %s on %s", spark.version, get_master(spark))
    stop_event = threading.Event()
    if not is_connect(spark):
        threading.Thread(target=_log_task_progress, args=(spark, stop_event), daemon=True).start()
    try:
        yield spark
    finally:
        stop_event.set()
        with suppress(Exception):  # The JVM may have stopped; do not mask the original error.
            spark.stop()


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def get_master(spark: SparkSession) -> str:
    return "Spark Connect" if is_connect(spark) else str(spark.sparkContext.master)


def is_local(spark: SparkSession) -> bool:
    """Return whether the driver is also the only executor."""
    return is_single_process(get_master(spark))


def get_parallelism(spark: SparkSession) -> int:
    if is_connect(spark):
        return max(
            1, len(spark.range(10_000).selectExpr("spark_partition_id()").distinct().collect())
        )
    return spark.sparkContext.defaultParallelism


def _connect_session(url: str) -> SparkSession:
    try:
        return SparkSession.builder.remote(url).getOrCreate()
    except ImportError as error:
        raise TextclsError(f"{error} Install 'textcls-spark[connect]'.") from None


def _suppress_python_logging() -> None:
    warnings.filterwarnings("ignore", module="pyspark")
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    # The accumulator server, which textcls does not use, would print a traceback if the JVM exits.
    socketserver.BaseServer.handle_error = lambda *_: None  # type: ignore[method-assign]
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    logging.getLogger().addHandler(logging.NullHandler())


def _log_task_progress(spark: SparkSession, stop_event: threading.Event) -> None:
    with suppress(Exception):  # The session may stop at any moment.
        while not stop_event.wait(PROGRESS_INTERVAL_SECONDS):
            tracker = spark.sparkContext.statusTracker()
            for stage in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
                log.info("          %d of %d tasks done", stage.numCompletedTasks, stage.numTasks)
