"""The lifecycle of a job's Spark engine and session."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from pyspark.sql import SparkSession

from textcls_spark.progress import log
from textcls_spark.settings.jobs import RunSettings
from textcls_spark.spark.engine import SparkEngine
from textcls_spark.spark.failures import translate_spark_errors
from textcls_spark.spark.session import get_master, is_connect, open_spark_session
from textcls_spark.spark.warm_up import warm_up_workers


@contextmanager
def open_spark_engine(
    job: str, run: RunSettings, verbose: bool, preloaded: Sequence[str], needs_workers: bool
) -> Iterator[SparkEngine]:
    """Yield the engine for `job`. The modules in `preloaded` are imported while the JVM starts."""
    owns_session = SparkSession.getActiveSession() is None
    with ExitStack() as stack:
        with translate_spark_errors("Spark did not start"):
            spark = stack.enter_context(open_spark_session(job, run, verbose, preloaded))
        with translate_spark_errors("The session cannot be configured"):
            scratch_path = run.scratch_dir and run.substitute_date(run.scratch_dir)
            engine = stack.enter_context(SparkEngine(spark, owns_session, scratch_path))
            if not owns_session or is_connect(spark):
                _configure_running_session(engine, run)
        if needs_workers:
            with translate_spark_errors("The executors cannot run this job"):
                warm_up_workers(engine.scope)
        yield engine


def _configure_running_session(engine: SparkEngine, run: RunSettings) -> None:
    """Apply `run.spark` until the job ends, and name what only a new session could take."""
    ignored = [key for key, value in run.spark.items() if not engine.scope.set_property(key, value)]
    master = "sc://" if is_connect(engine.spark) else get_master(engine.spark)
    if run.master and not run.master.startswith(master):
        ignored.append("--master")
    if ignored:
        log.warning(
            f"The running session cannot change {', '.join(ignored)}. Set that where it starts."
        )
