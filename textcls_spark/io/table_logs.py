"""Directories in which another system's log, and not the listing, says which files are live."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem

DELTA, ICEBERG, STREAM = "Delta table", "Iceberg table", "streaming sink's directory"
SPARK_FORMATS = {DELTA: "delta", ICEBERG: "iceberg"}
LOG_DIRECTORIES = {"_delta_log": DELTA, "_spark_metadata": STREAM, ".hoodie": "Hudi table"}
_HIVE_TRANSACTION = re.compile(r"(base_\d{7,}|(delete_)?delta_\d{7,}_\d{7,})(_v?\d+)*")


def detect_log(files: FileSystem, directory: str, names: Sequence[str]) -> str | None:
    """Return the kind of table that `directory`, with the entries `names`, is the root of."""
    if kinds := [kind for name, kind in LOG_DIRECTORIES.items() if name in names]:
        return kinds[0]
    if "metadata" in names and _has_iceberg_metadata(files, directory):
        return ICEBERG
    if {"snapshot", "manifest", "schema"} <= set(names):
        return "Paimon table"
    return "transactional Hive table" if any(map(_HIVE_TRANSACTION.fullmatch, names)) else None


def find_enclosing_log(files: FileSystem, directory: str) -> tuple[str, str] | None:
    """Return the root and the kind of a table above `directory`."""
    parent, _, name = directory.rpartition("/")
    if not name or parent.endswith(("/", ":")):  # the top of a file system
        return None
    with suppress(OSError):  # The user need not be allowed to read above the input.
        for marker, kind in LOG_DIRECTORIES.items():
            if files.exists(f"{parent}/{marker}"):
                return parent, kind
        if name == "data" and _has_iceberg_metadata(files, parent):
            return parent, ICEBERG
    return find_enclosing_log(files, parent)


def build_log_error(path: str, root: str, kind: str) -> TextclsError:
    remedy = "Read it through Spark's catalog, as table:NAME."
    if kind in (DELTA, ICEBERG, STREAM):
        remedy = f"Give --input {root}, and choose rows with --where or --run-date."
    return TextclsError(
        f"{path} would read plain files of the {kind} {root}, including deleted and "
        f"uncommitted rows. {remedy}"
    )


def read_stream_log(files: FileSystem, root: str) -> set[str]:
    """Return the names of the files that a streaming sink has committed. Each has a UUID."""
    log_directory = f"{root}/_spark_metadata"
    names = [
        e.name
        for e in files.list_directory(log_directory)
        if re.fullmatch(r"\d+(\.compact)?", e.name)
    ]
    names.sort(key=lambda name: int(name.partition(".")[0]))
    first = max((index for index, name in enumerate(names) if "." in name), default=0)
    try:
        lines = [
            files.read_bytes(f"{log_directory}/{name}").splitlines()[1:] for name in names[first:]
        ]
        paths = [json.loads(line)["path"] for batch in lines for line in batch]
    except (ValueError, KeyError) as error:
        raise TextclsError(f"The log {log_directory} is damaged ({error}). Restore it.") from None
    return {unquote(path).rpartition("/")[2] for path in paths}


def _has_iceberg_metadata(files: FileSystem, directory: str) -> bool:
    return any(
        "metadata.json" in entry.name for entry in files.list_directory(f"{directory}/metadata")
    )
