"""A table on the thread pool. Each partition is one Arrow batch of a few megabytes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from textcls_spark.engine.blocks import Step
from textcls_spark.engine.table import Table
from textcls_spark.engine.thread_blocks import ThreadBlocks

_MAX_BATCHES_PER_TASK = 8


@dataclass(frozen=True)
class LocalTable(Table):
    batches: ThreadBlocks[pa.RecordBatch]
    schema: pa.Schema
    # For columnar files: it reads only the named columns.
    scan_columns: Callable[[Sequence[str]], ThreadBlocks[pa.RecordBatch]] | None = None

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def get_type(self, name: str) -> pa.DataType:
        return self.schema.field(name).type

    def map_batches(self, step: Step, fields: Sequence[str | pa.Field]) -> LocalTable:
        return LocalTable(self.batches.map_partitions(step), self._resolve_fields(fields))

    def select_columns(self, names: Sequence[str]) -> Table:
        if not self.scan_columns:
            return super().select_columns(names)
        return LocalTable(self.scan_columns(names), self._resolve_fields(names), self.scan_columns)

    def append_rows(self, other: LocalTable) -> LocalTable:
        return LocalTable(self.batches.append_blocks(other.batches), self.schema)

    def group_rows(self, key: str, tie_breakers: Sequence[str] = ()) -> LocalTable:
        bucket_count = self._count_tasks()
        buckets = self.batches.group_and_apply(
            partial(_split_by_key, key, bucket_count), _concatenate_bucket, bucket_count
        )
        assert isinstance(buckets, ThreadBlocks)
        return LocalTable(buckets, self.schema)

    def sort_rows(self, names: Sequence[str], max_count: int | None = None) -> LocalTable:
        def merge_sorted(tables: list[pa.Table]) -> pa.Table:
            table = pa.concat_tables(tables or [self.schema.empty_table()])
            return table.sort_by([(name, "ascending") for name in names])[:max_count]

        def list_partitions() -> Iterator[list[pa.RecordBatch]]:
            tables = self.batches.map(lambda batch: pa.Table.from_batches([batch]))
            table = (
                tables.tree_reduce(merge_sorted) if max_count else merge_sorted(tables.collect())
            )
            return ([batch] for batch in table.to_batches())

        return LocalTable(ThreadBlocks(self.batches.thread_count, list_partitions, 1), self.schema)

    def limit_rows(self, max_count: int) -> LocalTable:
        def list_partitions() -> Iterator[list[pa.RecordBatch]]:
            remaining_count = max_count
            for batch in self.batches.iterate_blocks():
                yield [batch[:remaining_count]]
                if (remaining_count := remaining_count - len(batch)) <= 0:
                    return

        return LocalTable(ThreadBlocks(self.batches.thread_count, list_partitions, 1), self.schema)

    def cache(self) -> LocalTable:
        spilled, _ = self.batches.spill_and_summarize(len)
        return LocalTable(spilled, self.schema)

    def count_rows(self) -> int:
        return self.batches.map(len).tree_reduce(sum)

    def is_empty(self) -> bool:
        return not any(self.batches.map(len).iterate_blocks())

    def to_blocks(self) -> ThreadBlocks[pa.RecordBatch]:
        """A task gets several batches, since each task has a vocabulary to build and to merge."""
        group_size = math.ceil(self.batches.partition_count / self._count_tasks())
        return self.batches.group_partitions(max(group_size, 1))

    def _count_tasks(self) -> int:
        """Return a multiple of the thread count, so that no thread is idle at the end."""
        thread_count, batch_count = self.batches.thread_count, max(self.batches.partition_count, 1)
        return thread_count * math.ceil(batch_count / (_MAX_BATCHES_PER_TASK * thread_count))

    def _resolve_fields(self, fields: Sequence[str | pa.Field]) -> pa.Schema:
        return pa.schema([self.schema.field(f) if isinstance(f, str) else f for f in fields])


def _split_by_key(
    key: str, bucket_count: int, batch: pa.RecordBatch
) -> Iterator[tuple[int, pa.RecordBatch]]:
    buckets = np.array(batch[key]) % bucket_count
    for bucket in np.unique(buckets).tolist():
        yield bucket, batch.filter(buckets == bucket)


def _concatenate_bucket(_: int, pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
    columns = zip(*(piece.columns for piece in pieces), strict=True)
    return pa.RecordBatch.from_arrays(list(map(pa.concat_arrays, columns)), pieces[0].schema.names)
