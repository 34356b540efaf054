"""Blocks on Spark, serialized as DataFrame rows. The steps between shuffles are fused."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from textcls_spark.engine.blocks import FAN_IN, Block, Blocks, Result, Step, merge_incrementally
from textcls_spark.spark import session
from textcls_spark.spark.block_rows import (
    SCHEMA,
    deserialize_batches,
    deserialize_rows,
    serialize_blocks,
)
from textcls_spark.spark.scope import SessionScope
from textcls_spark.spark.shipping import map_batches

# A task carries its lineage back to the last shuffle, and about 30 caches overflow the JVM's stack.
_MAX_CACHE_DEPTH = 15
_MAX_DRIVER_PARTS = 4  # the partial results of `tree_reduce` that the driver receives


@dataclass(frozen=True)
class SparkBlocks(Blocks[Block]):
    scope: SessionScope
    frame: DataFrame
    steps: tuple[Step, ...] = ()
    partition_count: int | None = None  # an upper bound on the non-empty ones, where it is known
    cache_depth: int = 0  # the number of caches since the last shuffle
    cached_frame: DataFrame | None = None  # what `release_cache` frees

    @property
    def parallelism(self) -> int:  # type: ignore[override]
        return self.scope.parallelism

    @property
    def is_single_machine(self) -> bool:  # type: ignore[override]
        return session.is_local(self.scope.spark)

    def map_partitions(
        self, function: Callable[[Iterator[Block]], Iterable[Result]]
    ) -> SparkBlocks[Result]:
        steps = (*self.steps, function)
        return SparkBlocks(self.scope, self.frame, steps, self.partition_count, self.cache_depth)

    def shuffle_by_task(self, task_count: int, tasks_per_partition: int = 1) -> SparkBlocks[Any]:
        keys = self.scope.find_partition_keys(-(-task_count // tasks_per_partition))
        routes = np.repeat(keys, tasks_per_partition).tolist()
        return self._shuffle_by_route(self._serialize_to_frame(routes), len(keys), "task")

    def tree_reduce(self, merge: Callable[[list[Block]], Block]) -> Block:
        """The depth follows the number of partitions, so the driver's memory does not."""
        reduced = self.map_partitions(partial(merge_incrementally, merge))
        count = self.partition_count or self.scope.estimate_partition_count(self.frame)
        while count > _MAX_DRIVER_PARTS:
            count = -(-count // FAN_IN)
            route = sql.spark_partition_id() % count
            routed = reduced._serialize_to_frame().withColumn("route", route)
            reduced = self._shuffle_by_route(routed, count).map_partitions(
                partial(merge_incrementally, merge)
            )
        return merge(reduced.collect())

    def spread_blocks(self, block_count: int) -> SparkBlocks[Block]:
        """Distribute the cached blocks of a single partition over the cores, in order."""
        routes = sql.array(*map(sql.lit, self.scope.find_partition_keys(self.parallelism)))
        index = sql.expr(f"int(block % {1 << 32} * {self.parallelism} div {block_count})")
        routed = self.frame.withColumn("route", sql.get(routes, index))
        # With a single source partition, no sort is needed.
        frame = routed.repartition(self.parallelism, "route")
        return SparkBlocks(self.scope, frame, self.steps, self.parallelism)

    def cache(self) -> SparkBlocks[Block]:
        return self._read_cache(self.scope.cache_frame(self._serialize_to_frame()))

    def cache_and_reduce(
        self, merge: Callable[[list[Result]], Result]
    ) -> tuple[SparkBlocks[Any], Result]:
        """The JVM filters, so that neither part passes through Python to read the other."""
        # With adaptive execution, the text of a plan doubles with each nested cache.
        self.scope.set_property("spark.sql.adaptive.enabled", "false")
        cached = self.scope.cache_frame(self._serialize_to_frame([0, 0]))
        if self.partition_count and self.partition_count <= _MAX_DRIVER_PARTS:
            result = merge([block for _, block in _collect_blocks(cached.where("task = 1"))])
        else:
            result = self._read_cache(cached, flag=True).tree_reduce(merge)
        return self._read_cache(cached, flag=False), result

    def cache_and_summarize(
        self, summarize: Callable[[Block], Result]
    ) -> tuple[SparkBlocks[Block], list[Result]]:
        """Cache the blocks, and collect only their summaries on the driver."""
        cached = self.scope.cache_frame(self._serialize_to_frame(summarize=summarize))
        rows = sorted(cached.select("block", "summary").dropna().collect())
        counted = replace(self, partition_count=len({row[0] >> 32 for row in rows}) or 1)
        return counted._read_cache(cached), [pickle.loads(row[1]) for row in rows]

    def release_cache(self) -> None:
        if self.cached_frame is not None:
            self.scope.release_frame(self.cached_frame)

    def collect(self) -> list[Block]:
        return _collect_blocks(self._serialize_to_frame())

    def iterate_blocks(self) -> Iterator[Block]:
        serialized = self._serialize_to_frame()
        # Classic DataFrame.toLocalIterator retains all partitions in the driver JVM (Spark 4.3).
        rows = serialized if session.is_connect(self.scope.spark) else serialized.rdd
        return deserialize_rows(rows.toLocalIterator(prefetchPartitions=True))

    def to_frame(self, schema: StructType | str) -> DataFrame:
        """Return the blocks, which must be Arrow batches, as a DataFrame."""
        return map_batches(self.frame, partial(run_steps, self.steps), schema, self.scope.scratch)

    def _serialize_to_frame(
        self, routes: list[int] | None = None, summarize: Callable[[Block], Any] | None = None
    ) -> DataFrame:
        return self.map_partitions(partial(serialize_blocks, routes, summarize)).to_frame(SCHEMA)

    def _read_cache(self, cached: DataFrame, flag: bool | None = None) -> SparkBlocks[Any]:
        frame = cached if flag is None else cached.where(f"task = {flag:d}")
        blocks: SparkBlocks[Any] = replace(
            self, frame=frame, steps=(deserialize_batches,), cache_depth=self.cache_depth + 1
        )
        # Shuffle into the same partitions, which Spark does not keep when it reads files.
        if self.scope.scratch or blocks.cache_depth >= _MAX_CACHE_DEPTH:
            count = self.partition_count or self.scope.estimate_partition_count(frame)
            keys = sql.array(*map(sql.lit, self.scope.find_partition_keys(count)))
            route = sql.get(keys, sql.expr(f"int(shiftright(block, 32) % {count})"))
            blocks = self._shuffle_by_route(frame.withColumn("route", route), count)
        if flag is not None:
            blocks = blocks.map_partitions(partial(map, itemgetter(1)))
        return replace(blocks, cached_frame=cached)

    def _shuffle_by_route(
        self, routed: DataFrame, partition_count: int, *sort_columns: str
    ) -> SparkBlocks[Any]:
        """Repartition `routed` by its route column, and sort it by the deterministic block IDs.

        From Spark 4.2, a retried task whose shuffle output differs aborts the job.
        """
        shuffled = routed.repartition(partition_count, "route").sortWithinPartitions(
            *sort_columns, "block", "slice"
        )
        return SparkBlocks(self.scope, shuffled, (deserialize_batches,), partition_count)


def run_steps(steps: tuple[Step, ...], items: Iterator[Any]) -> Iterator[Any]:
    for step in steps:
        items = iter(step(items))
    return items


def _collect_blocks(serialized: DataFrame) -> list[Any]:
    if hasattr(serialized, "toArrow"):  # Spark 4; three times as fast as pickled rows
        return list(deserialize_batches(serialized.toArrow().to_batches()))
    return list(deserialize_rows(serialized.collect()))
