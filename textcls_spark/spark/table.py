"""A DataFrame with pending Arrow steps. Consecutive steps are fused into one Python call."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from textcls_spark.arrays import Array
from textcls_spark.engine.blocks import Step
from textcls_spark.engine.table import SPARK_TYPE, TEXT_HASH, TEXT_SIZE, Table
from textcls_spark.io.batches import is_text
from textcls_spark.spark.blocks import SparkBlocks, run_steps
from textcls_spark.spark.columns import get_column
from textcls_spark.spark.scope import SessionScope
from textcls_spark.spark.shipping import map_batches

# Spark 4.3 requires `timezone` for timestamps. Earlier versions lack the parameter, and use UTC.
_ZONE_OPTIONS: dict[str, Any] = (
    {"timezone": "UTC"} if "timezone" in inspect.signature(to_arrow_type).parameters else {}
)


@dataclass(frozen=True)
class SparkTable(Table):
    scope: SessionScope
    base: DataFrame
    schema: types.StructType  # after `steps`
    steps: tuple[Step, ...] = ()

    @classmethod
    def from_frame(cls, scope: SessionScope, frame: DataFrame) -> SparkTable:
        return cls(scope, frame, frame.schema)

    @cached_property
    def frame(self) -> DataFrame:
        if not self.steps:
            return self.base
        return map_batches(
            self.base, partial(run_steps, self.steps), self.schema, self.scope.scratch
        )

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    def get_type(self, name: str) -> pa.DataType:
        return to_arrow_type(self.schema[name].dataType, **_ZONE_OPTIONS)

    def map_batches(self, step: Step, fields: Sequence[str | pa.Field]) -> SparkTable:
        converted = [self.schema[f] if isinstance(f, str) else convert_field(f) for f in fields]
        return SparkTable(self.scope, self.base, types.StructType(converted), (*self.steps, step))

    def select_columns(self, names: Sequence[str]) -> Table:
        if self.steps:
            return super().select_columns(names)
        return self.with_frame(self.base.select(*map(get_column, names)))

    def append_rows(self, other: SparkTable) -> SparkTable:
        return self.with_frame(self.frame.union(other.frame))

    def group_rows(self, key: str, tie_breakers: Sequence[str] = ()) -> SparkTable:
        shuffled = self.frame.repartition(get_column(key))
        ordered = shuffled.sortWithinPartitions(*map(get_column, [key, *tie_breakers]))
        return self.with_frame(ordered).map_batches(partial(_align_to_groups, key), self.columns)

    def sort_rows(self, names: Sequence[str], max_count: int | None = None) -> SparkTable:
        ordered = self.frame.orderBy(*map(get_column, names))
        return self.with_frame(ordered.limit(max_count) if max_count else ordered)

    def limit_rows(self, max_count: int) -> SparkTable:
        return self.with_frame(self.frame.limit(max_count))

    def cache(self) -> SparkTable:
        return self.with_frame(self.scope.cache_frame(self.frame))

    def count_rows(self) -> int:
        return self.frame.count()

    def is_empty(self) -> bool:
        return self.frame.isEmpty()

    def to_blocks(self) -> SparkBlocks[pa.RecordBatch]:
        return SparkBlocks(self.scope, self.base, self.steps)

    def digest_texts(self, text_cols: Sequence[str], max_bytes: int) -> SparkTable:
        if (text := self._join_texts(text_cols)) is None:
            return self
        columns = {name: get_column(name) for name in self.columns}
        for name in text_cols:
            is_long = sql.octet_length(columns[name]) >= max_bytes
            columns[name] = sql.when(is_long, "x").otherwise(columns[name].cast("string"))
        columns |= {TEXT_SIZE: sql.octet_length(text).cast("long"), TEXT_HASH: sql.xxhash64(text)}
        return self.with_frame(
            self.base.select(*(column.alias(name) for name, column in columns.items()))
        )

    def prefilter_texts(self, text_cols: Sequence[str], hashes: Array) -> SparkTable:
        if (text := self._join_texts(text_cols)) is None:
            return self
        one_row = self.scope.spark.range(1, numPartitions=1)
        hash_frame = map_batches(one_row, partial(_yield_hashes, hashes), f"{TEXT_HASH} long")
        condition = sql.xxhash64(text) == sql.col(TEXT_HASH)
        return self.with_frame(self.base.join(sql.broadcast(hash_frame), condition, "left_semi"))

    def with_frame(self, frame: DataFrame) -> SparkTable:
        return SparkTable.from_frame(self.scope, frame)

    def _join_texts(self, text_cols: Sequence[str]) -> Column | None:
        """Return `io.texts.join_texts` as an expression, if the JVM has the columns as text."""
        if self.steps or not all(is_text(self.get_type(name)) for name in text_cols):
            return None
        parts = [get_column(name).cast("string") for name in text_cols]
        return parts[0] if len(parts) == 1 else sql.concat_ws("\n", *parts)


def convert_field(field: pa.Field) -> types.StructField:
    if type_json := (field.metadata or {}).get(SPARK_TYPE):
        description = {"name": field.name, "nullable": True, "metadata": {}}
        return types.StructField.fromJson({**description, "type": json.loads(type_json)})
    return from_arrow_schema(pa.schema([field]))[0]


def _align_to_groups(key: str, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Realign batch boundaries to the rows at which the sorted column `key` changes."""
    pending: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        keys = np.array(batch[key])
        if last_start := int(keys.searchsorted(keys[-1])):
            pending.append(batch[:last_start])
        if pending and pending[-1][key][-1].as_py() != keys[-1]:
            yield from pa.Table.from_batches(pending).combine_chunks().to_batches()
            pending = []
        pending.append(batch[last_start:])
    if pending:
        yield from pa.Table.from_batches(pending).combine_chunks().to_batches()


def _yield_hashes(hashes: Array, _: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield pa.RecordBatch.from_pydict({TEXT_HASH: hashes})
