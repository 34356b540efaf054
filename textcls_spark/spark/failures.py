"""Translation of Spark's exceptions into actionable TextclsError messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import PySparkException

from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.spark.hadoop import ping_jvm

try:
    from py4j.protocol import Py4JError, Py4JNetworkError
except ImportError:  # pyspark-client has no py4j, and no JVM of its own.
    Py4JError = Py4JNetworkError = ConnectionError  # type: ignore[assignment,misc]

_INSTALL_HINT = "Ship it with --archives or --py-files, or install it on every worker."
_JVM_STOPPED = "The JVM has stopped, probably for lack of memory"
_HINTS_BY_PATTERN = {
    _JVM_STOPPED: "Raise spark.driver.memory.",
    r"Python in worker has different version.*?(?=, PySpark|\n)": (
        "Point PYSPARK_PYTHON and PYSPARK_DRIVER_PYTHON at the same Python version."
    ),
    r"No module named '(?!org|java)[^']+'": f"An executor lacks it. {_INSTALL_HINT}",
    r'Cannot run program "[^"]*"': "Point PYSPARK_PYTHON at a Python that the executors have.",
    r"OutOfMemoryError.*|TaskResultLost.*": "Raise spark.driver.memory or spark.executor.memory.",
    r"Python worker exited unexpectedly": (
        "It probably ran out of memory. Raise spark.executor.memoryOverhead, or lower "
        "run.task_memory and svm.largest_task."
    ),
    r"Failed to find (the )?data source: \w+|No FileSystem for scheme \S+|Class \S+ not found": (
        "Add its jars with --conf spark.jars.packages=... or spark.jars=..."
    ),
    r"No space left on device|Disk quota exceeded": (
        "Free some space for the output and for spark.local.dir."
    ),
    r"Malformed input or input contains unmappable characters": (
        "The JVM's locale cannot encode that path. Set LC_ALL=C.UTF-8, on the executors too."
    ),
    r"CSV header does not conform.*|Number of column in CSV header.*": (
        "With Spark reader options, all files need the same columns in the same order."
    ),
    r"\S+ is not a Parquet file|(Could not read footer for|Malformed ORC) file:? \S+": (
        "Remove or restore that file, or give --format."
    ),
}


@contextmanager
def translate_spark_errors(context: str = "Spark failed") -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError, ConnectionError) as error:
        raise _translate_error(error, context) from error


def _translate_error(error: Exception, context: str) -> TextclsError:
    text = _format_error(error)
    if textcls_match := re.search(
        r"\b(Textcls|Usage)Error: (?!\{)(.+?)(?= SQLSTATE|$)", text, re.MULTILINE
    ):
        return (UsageError if textcls_match[1] == "Usage" else TextclsError)(textcls_match[2])
    for pattern, hint in _HINTS_BY_PATTERN.items():
        if match := re.search(pattern, text):
            return TextclsError(f"{context}: {match[0].rstrip('.')}. {hint}")
    return TextclsError(f"{context}: {_extract_cause(text)} (--verbose shows more.)")


def _format_error(error: Exception) -> str:
    if isinstance(error, ConnectionError | Py4JNetworkError):
        return _JVM_STOPPED
    try:
        ping_jvm()  # Py4J may report a missing class when the JVM has stopped.
        return f"{error}\n{getattr(error, 'getStackTrace', str)() or ''}"
    except (Py4JError, ConnectionError):
        return _JVM_STOPPED


def _extract_cause(text: str) -> str:
    """Return the first informative line of `text` and the root cause, if any."""
    lines = [line for line in text.splitlines() if line.strip() and not line[0].isspace()]
    lines = [line for line in lines if not line.startswith(("An error occurred", "Traceback"))]
    python_errors = re.findall(r"^\s*((?:\w+\.)*\w*(?:Error|Invalid)\b.*)", text, re.MULTILINE)
    if python_errors and ("Python worker" in text or "PythonException" in text):
        return str(python_errors[-1])[:600]
    cause_lines = [line for line in lines if line.startswith("Caused by")]
    message = " ".join(dict.fromkeys(lines[:1] + cause_lines[-1:]))
    return re.sub(r"^: |(\w+\.)+\w+(Exception|Error): | SQLSTATE: \w+;?", "", message)[:600]
