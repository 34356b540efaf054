"""Passing properties to a new JVM in a private file, since its command line is world-readable."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from textcls_spark.io.redaction import redact_text
from textcls_spark.io.spark_configuration import get_conf_directory

_SUBMIT_ARGS_VARIABLE, _PROPERTIES_FLAG = "PYSPARK_SUBMIT_ARGS", "--properties-file"
_JAVA_OPTIONS = "spark.driver.extraJavaOptions"


@contextmanager
def pass_properties(properties: dict[str, str]) -> Iterator[None]:
    """Make spark-submit read `properties` after its base properties file, within the block."""
    original = os.environ.get(_SUBMIT_ARGS_VARIABLE)
    arguments, base_path = (
        shlex.split(original or "pyspark-shell"),
        get_conf_directory() / "spark-defaults.conf",
    )
    if _PROPERTIES_FLAG in arguments[:-1]:
        index = arguments.index(_PROPERTIES_FLAG)
        base_path, arguments = (
            Path(arguments[index + 1]),
            arguments[:index] + arguments[index + 2 :],
        )
    with tempfile.TemporaryDirectory(prefix="textcls-") as directory:
        if redact_text(options := properties.get(_JAVA_OPTIONS, "")) != options:
            Path(directory, "options").write_text(options)  # Spark puts these on the command line.
            properties = {**properties, _JAVA_OPTIONS: f"@{directory}/options"}
        lines = "".join(
            f"\n{_escape_property(key)}={_escape_property(value)}"
            for key, value in properties.items()
        )
        path = Path(directory, "spark.conf")
        path.write_bytes(
            (base_path.read_bytes() if base_path.exists() else b"") + f"\n{lines}\n".encode()
        )
        os.environ[_SUBMIT_ARGS_VARIABLE] = shlex.join([_PROPERTIES_FLAG, str(path), *arguments])
        try:
            yield
        finally:
            del os.environ[_SUBMIT_ARGS_VARIABLE]
            os.environ.update({} if original is None else {_SUBMIT_ARGS_VARIABLE: original})


def _escape_property(text: str) -> str:
    """Escape `text` for java.util.Properties."""
    return re.sub(r"[\\=: \t\r\n#!]", lambda match: f"\\u{ord(match[0]):04x}", text)
