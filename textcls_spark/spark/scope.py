"""Tracking of the frames that a job caches and the session properties that it sets."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from textcls_spark.errors import TextclsError
from textcls_spark.spark import session
from textcls_spark.spark.properties import DEFAULT_PROPERTIES
from textcls_spark.spark.scratch import ScratchDirectory

# Spark 3.5 limits an Arrow batch only by rows, and 100 of the longest documents fit in its 2 GB.
_SPARK_3_PROPERTIES = {"spark.sql.execution.arrow.maxRecordsPerBatch": "100"}
_ASSUMED_PARTITIONS_PER_CORE = 8


class SessionScope:
    """A session wrapper that frees cached frames and restores properties on exit."""

    def __init__(self, spark: SparkSession, scratch_path: str | None = None) -> None:
        self._original_properties: dict[str, str | None] = {}
        self.spark = spark
        self.scratch = ScratchDirectory(spark, scratch_path) if scratch_path else None
        self._partition_keys = {1: [0]}
        self._cached_frames: dict[int, DataFrame] = {}  # by id

    @cached_property
    def parallelism(self) -> int:
        return session.get_parallelism(self.spark)

    def __enter__(self) -> SessionScope:
        defaults = DEFAULT_PROPERTIES | (_SPARK_3_PROPERTIES if self.spark.version < "4" else {})
        for key, value in defaults.items():
            with suppress(PySparkException):
                if key.startswith("spark.sql.") and self.spark.conf.get(key, None) is None:
                    self.set_property(key, value)
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        with suppress(*([Exception] if exception_type else [])):
            if self.scratch:
                self.scratch.delete_all()
            else:
                self.release_frames()
            for key, value in self._original_properties.items():
                self.spark.conf.unset(key) if value is None else self.spark.conf.set(key, value)

    def set_property(self, key: str, value: str) -> bool:
        """Return whether the session took the property. A managed platform may reject any."""
        with suppress(PySparkException):
            original = self.spark.conf.get(key, None)
            if original != value:
                self.spark.conf.set(key, value)
                self._original_properties.setdefault(key, original)
            return True
        return False

    def estimate_partition_count(self, frame: DataFrame) -> int:
        """On a cluster, asking could run the frame's shuffles, and Connect cannot ask at all."""
        if session.is_local(self.spark):
            return max(frame.rdd.getNumPartitions(), 1)
        return _ASSUMED_PARTITIONS_PER_CORE * self.parallelism

    def find_partition_keys(self, partition_count: int) -> list[int]:
        """Return, for each partition, an integer key that hash partitioning assigns to it.

        With task indices as keys, hash collisions would leave some cores idle.
        """
        if partition_count not in self._partition_keys:
            candidates = f"sequence(0, {64 + 20 * partition_count})"
            query = (
                f"SELECT transform({candidates}, k -> pmod(hash(k), n)) "
                f"FROM VALUES ({partition_count}) t(n)"
            )
            ((partitions,),) = self.spark.sql(query).collect()  # This starts no Spark job.
            keys = {partition: key for key, partition in enumerate(partitions)}
            self._partition_keys[partition_count] = [keys.get(n, n) for n in range(partition_count)]
        return self._partition_keys[partition_count]

    def cache_frame(self, frame: DataFrame) -> DataFrame:
        cached = self.scratch.store_frame(frame) if self.scratch else _persist_frame(frame)
        self._cached_frames[id(cached)] = cached
        return cached

    def release_frames(self) -> None:
        for cached in reversed(list(self._cached_frames.values())):
            self.release_frame(cached)

    def release_frame(self, cached: DataFrame) -> None:
        """Free a result of `cache_frame` whose dependants are cached."""
        self.scratch.delete_frame(cached) if self.scratch else cached.unpersist()
        del self._cached_frames[id(cached)]


def _persist_frame(frame: DataFrame) -> DataFrame:
    frame.schema  # noqa: B018 (Connect reports an invalid plan here, not as a refusal.)
    try:
        return frame.persist(StorageLevel.MEMORY_AND_DISK_DESER)
    except PySparkException as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise TextclsError(
            f"This platform refused persist(): {cause}. Name a directory that the executors can "
            "write with --scratch-dir (the Param runScratchDir in pyspark.ml)."
        ) from None
