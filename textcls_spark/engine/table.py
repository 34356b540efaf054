"""The interface to rows with a schema: Arrow batches, and the few operations that move them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from textcls_spark.arrays import Array
from textcls_spark.engine.blocks import Blocks, Step

TEXT_SIZE, TEXT_HASH = "_textcls_size", "_textcls_hash"
SPARK_TYPE = b"textcls.spark_type"  # field metadata: a user-defined type in Spark's JSON form


class Table(ABC):
    """Every operation but `cache`, `count_rows` and `is_empty` is lazy."""

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def get_type(self, name: str) -> pa.DataType: ...

    @abstractmethod
    def map_batches(self, step: Step, fields: Sequence[str | pa.Field]) -> Table:
        """Apply `step`, whose output has `fields`. A name stands for that column of this table."""

    @abstractmethod
    def append_rows(self, other: Any) -> Table:
        """Concatenate with a table of the same engine and schema."""

    @abstractmethod
    def group_rows(self, key: str, tie_breakers: Sequence[str] = ()) -> Table:
        """Shuffle so that rows with one value in the int64 column `key` are in one batch.

        `tie_breakers` are columns that give a retried task its rows in the same order.
        """

    @abstractmethod
    def sort_rows(self, names: Sequence[str], max_count: int | None = None) -> Table:
        """Sort in ascending order of the numeric columns `names`, and keep `max_count` rows."""

    @abstractmethod
    def limit_rows(self, max_count: int) -> Table: ...

    @abstractmethod
    def cache(self) -> Table: ...

    @abstractmethod
    def count_rows(self) -> int: ...

    @abstractmethod
    def is_empty(self) -> bool: ...

    @abstractmethod
    def to_blocks(self) -> Blocks[pa.RecordBatch]: ...

    def select_columns(self, names: Sequence[str]) -> Table:
        return self.map_batches(partial(_select_columns, list(names)), names)

    def digest_texts(self, text_cols: Sequence[str], max_bytes: int) -> Table:
        """An optional pushdown, for an engine on which text is costly to bring into Python.

        It adds TEXT_SIZE and TEXT_HASH of the joined `text_cols`, and replaces each of their cells
        that has at least `max_bytes` by one character.
        """
        return self

    def prefilter_texts(self, text_cols: Sequence[str], hashes: Array) -> Table:
        """An optional pushdown: drop rows whose joined `text_cols` have none of the `hashes`."""
        return self


def _select_columns(
    names: list[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return (batch.select(names) for batch in batches)
