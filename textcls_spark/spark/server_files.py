"""Read-only access to a remote file system from a Connect client, through `binaryFile`.

That source omits empty files and names that start with _ or a dot, so logs are listed by name.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from textcls_spark.files import DirectoryEntry, FileSystem, get_local_file_system
from textcls_spark.io.locations import is_within
from textcls_spark.io.table_logs import LOG_DIRECTORIES
from textcls_spark.spark.hadoop import escape_glob, strip_authority


class ServerFileSystem(FileSystem):
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._listed_roots: list[str] = []
        self._directories: dict[str, set[DirectoryEntry]] = defaultdict(set)

    def resolve_path(self, path: str) -> str:
        return path.rstrip("/")

    def exists(self, path: str) -> bool:
        with suppress(AnalysisException):
            return bool(self._load_binary_files(escape_glob(path)).columns)
        return False

    def is_directory(self, path: str) -> bool:
        return self.exists(path) and strip_authority(path) not in self._list_files(
            escape_glob(path), 1
        )

    def list_directory(self, directory: str) -> list[DirectoryEntry]:
        key = strip_authority(directory).rstrip("/")
        if not any(is_within(key, root) for root in self._listed_roots):
            self._list_tree(directory.rstrip("/"))
        return sorted(self._directories[key])

    def get_size(self, path: str) -> int:
        return self._list_files(escape_glob(path))[strip_authority(path)]

    def read_bytes(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        content = f"substring(content, {start + 1}, {length or 2**31 - 1})"
        return bytes(self._load_binary_files(escape_glob(path)).selectExpr(content).collect()[0][0])

    def create_file(self, path: str, head: bytes, parts: Iterable[str] = ()) -> None:
        _raise_read_only(path)

    def rename_path(self, source: str, target: str) -> None:
        _raise_read_only(target)

    def delete_path(self, path: str) -> None:
        _raise_read_only(path)

    def _list_tree(self, root: str) -> None:
        key, sizes = strip_authority(root), self._list_files(escape_glob(root))
        log_glob = "{" + ",".join(LOG_DIRECTORIES) + "}"
        for depth in range(max((path.count("/") - key.count("/") for path in sizes), default=1)):
            sizes |= self._list_files(f"{escape_glob(root)}/{'*/' * depth}{log_glob}/*")
        self._listed_roots.append(key)
        for path, size in sizes.items():
            is_directory = False
            while len(path) > len(key):
                path, _, name = path.rpartition("/")
                self._directories[path].add(
                    DirectoryEntry(name, is_directory, 0 if is_directory else size)
                )
                is_directory = True

    def _list_files(self, pattern: str, limit: int = 2**31 - 1) -> dict[str, int]:
        with suppress(AnalysisException):
            files = self._load_binary_files(pattern).select("_metadata.file_path", "length")
            rows = (files.limit(limit) if limit == 1 else files).collect()
            return {strip_authority(unquote(uri)): size for uri, size in rows}
        return {}

    def _load_binary_files(self, pattern: str) -> DataFrame:
        return self._spark.read.load(pattern, "binaryFile", recursiveFileLookup="true")


def _raise_read_only(path: str) -> NoReturn:
    get_local_file_system(path)
    raise OSError(f"{path} is read-only")
