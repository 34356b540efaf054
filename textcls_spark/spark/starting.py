"""Spark configuration and startup. User properties from any source override the defaults."""

import atexit
import importlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

from textcls_spark.engine.machine import get_memory_megabytes
from textcls_spark.errors import TextclsError
from textcls_spark.files import get_umask
from textcls_spark.io.spark_configuration import get_conf_directory
from textcls_spark.settings.jobs import RunSettings
from textcls_spark.spark.properties import DEFAULT_PROPERTIES, is_single_process
from textcls_spark.spark.submit_properties import pass_properties

_LOCAL_PROPERTIES = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.sql.files.openCostInBytes": str(1 << 18),  # Small files are still spread over cores.
    "spark.shuffle.compress": "false",
    "spark.sql.adaptive.enabled": "false",  # It submits every stage as a separate job.
}
_JVM_OPTIONS = (
    "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -Xmn192m "
    "-XX:InitialRAMPercentage=12 "  # Otherwise each growth of the heap costs a full collection.
    # Otherwise a job hangs when a scheduler thread runs out of memory.
    "-XX:+ExitOnOutOfMemoryError -XX:+DisplayVMOutputToStderr"
)
_MAX_SOCKET_DIRECTORY_BYTES = 60  # A socket path is at most 103 bytes; Spark's file name takes 43.


def start_session(
    name: str, run: RunSettings, verbose: bool, preload: Sequence[str]
) -> SparkSession:
    with ThreadPoolExecutor(1) as executor:
        executor.map(importlib.import_module, preload)
        SparkContext.getOrCreate(_build_conf(name, run, verbose))
    return SparkSession.builder.getOrCreate()


def _build_conf(name: str, run: RunSettings, verbose: bool) -> SparkConf:
    user_properties = {**run.spark, **({"spark.master": run.master} if run.master else {})}
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if is_submitted or SparkContext._gateway:
        SparkContext._ensure_initialized()
    else:
        _launch_jvm(user_properties, verbose)
    conf = SparkConf().setAll(list(user_properties.items()))
    master = conf.get("spark.master", "local[*]")
    default_properties = {"spark.master": master, **DEFAULT_PROPERTIES}
    if master.startswith("local"):
        default_properties |= _LOCAL_PROPERTIES
        if (umask := get_umask()) & ~0o022:  # Hadoop defaults to 022, ignoring the process umask.
            default_properties["spark.hadoop.fs.permissions.umask-mode"] = f"{umask:03o}"
    if is_single_process(master):
        default_properties |= _configure_unix_sockets()
        default_properties["spark.executorEnv.PYTHONPATH"] = str(Path(__file__).parents[2])
        if not is_submitted:
            default_properties["spark.python.daemon.module"] = "textcls_spark.spark.daemon"
    if not verbose and not _has_custom_logging(conf):
        # `translate_spark_errors` reports failures, without stack traces.
        default_properties["spark.log.level"] = "FATAL"
    for key, value in default_properties.items():
        conf.setIfMissing(key, value)
    if not is_submitted:
        conf.setAppName(user_properties.get("spark.app.name", f"textcls {name}"))
        os.environ.setdefault("PYSPARK_PYTHON", conf.get("spark.pyspark.python", sys.executable))
    return conf


def _configure_unix_sockets() -> dict[str, str]:
    """Create a socket directory, and return properties that enable Unix sockets (Spark 4.1+).

    They replace TCP between Python and the JVM: on Linux 6.18, a bidirectional TCP stream can
    stall permanently once a buffer fills.
    """
    directory = tempfile.mkdtemp(prefix="textcls-")  # Mode 0700: the sockets are unauthenticated.
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    if len(os.fsencode(directory)) > _MAX_SOCKET_DIRECTORY_BYTES:
        return {}
    return {
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.unix.domain.socket.dir": directory,
    }


def _launch_jvm(user_properties: dict[str, str], verbose: bool) -> None:
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None):
        search_location = f"in JAVA_HOME ({java_home})" if java_home else "on PATH"
        raise TextclsError(
            f"Spark needs Java, and there is none {search_location}. Install Java 17."
        )
    default_properties = {
        "spark.driver.memory": f"{min(max(get_memory_megabytes() // 4, 1024), 16384)}m",
        "spark.driver.defaultJavaOptions": _JVM_OPTIONS,
    }
    configuration_text = _read_launch_configuration() + " ".join(user_properties)
    if "JavaOptions" in configuration_text or "java-options" in configuration_text:
        del default_properties["spark.driver.defaultJavaOptions"]  # Two GC options would conflict.
    if "spark.driver.memory" in configuration_text or "SPARK_DRIVER_MEMORY" in os.environ:
        del default_properties["spark.driver.memory"]
    with (
        pass_properties({**default_properties, **user_properties}),
        tempfile.TemporaryFile() as stderr_file,
        _redirect_stderr(2 if verbose else stderr_file.fileno()),
    ):
        try:
            SparkContext._ensure_initialized()
        except Exception:
            stderr_file.seek(0)
            lines = stderr_file.read().decode(errors="replace").splitlines()
            stderr_tail = " ".join(
                [line for line in lines if not line.startswith(("\t", "WARNING"))][-3:]
            )
            raise TextclsError(
                f"Spark did not start: {stderr_tail} Check the Java version (17 suits every Spark) "
                "and the Spark properties."
            ) from None


@contextmanager
def _redirect_stderr(descriptor: int) -> Iterator[None]:
    """Redirect stderr to `descriptor`. A child started in the block inherits it permanently."""
    original = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _read_launch_configuration() -> str:
    """Return the text of spark-defaults.conf and PYSPARK_SUBMIT_ARGS, which configure launch."""
    defaults_path = get_conf_directory() / "spark-defaults.conf"
    text = defaults_path.read_text(errors="replace") if defaults_path.exists() else ""
    return re.sub(r"(?m)^\s*#.*", "", text) + os.environ.get("PYSPARK_SUBMIT_ARGS", "")


def _has_custom_logging(conf: SparkConf) -> bool:
    return (
        conf.get("spark.submit.deployMode") == "cluster"
        or "log4j" in conf.get("spark.driver.extraJavaOptions", "")
        or (get_conf_directory() / "log4j2.properties").exists()
    )
