"""A run's files under `run.scratch_dir`, which replace `persist()` and Connect's artifacts."""

import itertools
import uuid

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructField, StructType

from textcls_spark.files import FileSystem, explain_write_errors, is_remote
from textcls_spark.spark import hadoop, session


class ScratchDirectory:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._spark, self._root = spark, f"{path.rstrip('/')}/textcls-{uuid.uuid4().hex}"
        self._files: FileSystem | None = None  # A Connect client cannot reach a remote URI.
        if not (session.is_connect(spark) and is_remote(path)):
            self._files = hadoop.get_file_system(spark, path)
            self._files.check_writable(path)
        self._frame_paths: dict[int, str] = {}  # by the id of the frame, which the scope retains
        self._frame_numbers = itertools.count()

    def store_frame(self, frame: DataFrame) -> DataFrame:
        """Write `frame` now, and return its rows in any order and partitioning."""
        path = f"{self._root}/frame-{next(self._frame_numbers)}"
        uri = self._files.to_spark_uri(path) if self._files else path
        fields = [StructField(f"c{n}", field.dataType) for n, field in enumerate(frame.schema)]
        self._frame_paths[id(frame)] = path  # A failed write is deleted too.
        writer = frame.toDF(*(field.name for field in fields)).write
        # Row groups and pages are checked only every 100 rows by default, and a row can have 1 MB.
        writer.option("parquet.page.size.row.check.min", 1).parquet(uri)
        stored = self._spark.read.schema(StructType(fields)).parquet(hadoop.escape_glob(uri))
        stored = stored.toDF(*frame.columns)
        self._frame_paths[id(stored)] = self._frame_paths.pop(id(frame))
        return stored

    def store_payload(self, name: str, payload: bytes) -> str | None:
        """Return the path at which executors can open `payload`, or None if they could not."""
        if not (self._files and self._files.is_local):
            return None
        if not self._files.exists(path := self._files.resolve_path(f"{self._root}/{name}")):
            with explain_write_errors(self._root):
                self._files.write_atomically(path, payload)
        return path

    def delete_frame(self, frame: DataFrame) -> None:
        self._delete_path(self._frame_paths.pop(id(frame)))

    def delete_all(self) -> None:
        for path in [self._root] if self._files else self._frame_paths.values():
            self._delete_path(path)

    def _delete_path(self, path: str) -> None:
        if self._files:
            self._files.delete_path(path)
        else:  # Only the server can remove the rows. An empty directory remains.
            self._spark.range(0).write.parquet(path, "overwrite")
