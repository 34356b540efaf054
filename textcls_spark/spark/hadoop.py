"""File access through Hadoop's FileSystem API, with the Spark session's credentials."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import pyspark
from pyspark.sql import SparkSession

from textcls_spark.files import (
    DirectoryEntry,
    FileSystem,
    LocalFileSystem,
    get_local_file_system,
    get_scheme,
)
from textcls_spark.io.locations import GLOB_CHARACTER
from textcls_spark.spark.session import is_connect

_CHUNK_BYTES = 1 << 23  # Py4J encodes bytes as text, in a single message.
# A URI's scheme and authority, which Hadoop formats in several ways.
AUTHORITY = "^[A-Za-z][A-Za-z0-9+.-]*:(//[^/]*)?"


def get_file_system(spark: SparkSession, path: str) -> FileSystem:
    """Return the file system of `path`; without a scheme, Hadoop's default, as in Spark."""
    if is_connect(spark):
        return get_local_file_system(path)
    hadoop = HadoopFileSystem(spark)
    return LocalFileSystem() if (get_scheme(path) or hadoop.default_scheme) == "file" else hadoop


def ping_jvm() -> None:
    """Raise a Py4J or connection error if this process had a JVM, and it has stopped."""
    if hasattr(pyspark, "SparkContext") and pyspark.SparkContext._jvm:
        pyspark.SparkContext._jvm.System.nanoTime()


def escape_glob(path: str) -> str:
    """Escape the glob characters in `path`, since Hadoop treats every path as a pattern."""
    return GLOB_CHARACTER.sub(r"\\\g<0>", path)


def strip_authority(uri: str) -> str:
    return re.sub(AUTHORITY, "", uri)


def is_hidden_from_spark(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


class HadoopFileSystem(FileSystem):
    def __init__(self, spark: SparkSession) -> None:
        self._jvm: Any = spark._jvm
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        self.default_scheme = get_scheme(self._conf.get("fs.defaultFS"))

    def resolve_path(self, path: str) -> str:
        with self._access_path(path) as (file_system, hadoop_path):
            return str(file_system.makeQualified(hadoop_path).toString())

    def exists(self, path: str) -> bool:
        with self._access_path(path) as (file_system, hadoop_path):
            return bool(file_system.exists(hadoop_path))

    def is_directory(self, path: str) -> bool:
        with self._access_path(path) as (file_system, hadoop_path):
            return bool(file_system.isDirectory(hadoop_path))

    def list_directory(self, directory: str) -> list[DirectoryEntry]:
        with self._access_path(directory) as (file_system, hadoop_path):
            statuses = (
                file_system.listStatus(hadoop_path) if file_system.isDirectory(hadoop_path) else []
            )
            return sorted(
                DirectoryEntry(status.getPath().getName(), status.isDirectory(), status.getLen())
                for status in statuses
            )

    def get_size(self, path: str) -> int:
        with self._access_path(path) as (file_system, hadoop_path):
            return int(file_system.getFileStatus(hadoop_path).getLen())

    def read_bytes(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        with (
            self._access_path(path) as (file_system, hadoop_path),
            closing(file_system.open(hadoop_path)) as stream,
        ):
            size = file_system.getFileStatus(hadoop_path).getLen() - start
            size = size if length is None else min(size, length)
            if start:
                stream.seek(start)
            read_fully = self._jvm.org.apache.commons.io.IOUtils.readFully
            offsets = range(0, size, _CHUNK_BYTES)
            return b"".join(
                read_fully(stream, min(_CHUNK_BYTES, size - offset)) for offset in offsets
            )

    def create_file(self, path: str, head: bytes, parts: Iterable[str] = ()) -> None:
        with (
            self._access_path(path) as (file_system, hadoop_path),
            closing(file_system.create(hadoop_path, True)) as stream,
        ):
            for start in range(0, len(head), _CHUNK_BYTES):
                stream.write(head[start : start + _CHUNK_BYTES])
            for part in parts:
                with closing(file_system.open(self._build_hadoop_path(part))) as source:
                    self._jvm.org.apache.hadoop.io.IOUtils.copyBytes(source, stream, 1 << 20, False)

    def rename_path(self, source: str, target: str) -> None:
        with self._access_path(target) as (file_system, hadoop_path):
            file_system.mkdirs(hadoop_path.getParent())
            if not file_system.rename(self._build_hadoop_path(source), hadoop_path):
                raise OSError(f"{source} could not be renamed to {target}")

    def delete_path(self, path: str) -> None:
        with self._access_path(path) as (file_system, hadoop_path):
            file_system.delete(hadoop_path, True)

    def _build_hadoop_path(self, path: str) -> Any:
        is_root = not strip_authority(path)  # s3a://bucket needs a trailing slash
        return self._jvm.org.apache.hadoop.fs.Path(path + "/" * is_root)

    @contextmanager
    def _access_path(self, path: str) -> Iterator[tuple[Any, Any]]:
        from py4j.protocol import Py4JJavaError  # pyspark-client has no py4j.

        hadoop_path = self._build_hadoop_path(path)
        file_system = hadoop_path.getFileSystem(self._conf)
        try:
            yield file_system, hadoop_path
        except Py4JJavaError as error:
            cause = str(error.java_exception.toString()).splitlines()[0]
            raise (FileNotFoundError if "FileNotFound" in cause else OSError)(cause) from error
