"""Operations on Arrow data that the row rules share."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array

BATCH_ROWS = 50_000
BATCH_BYTES = 8_000_000


def choose_batch_bytes(byte_count: int, thread_count: int) -> int:
    """Return a batch size at which `byte_count` bytes give each thread several batches."""
    return min(max(byte_count // (4 * thread_count), 1 << 17), 1 << 22)


def coalesce_batches(
    batches: Iterable[pa.RecordBatch], max_bytes: int = BATCH_BYTES
) -> Iterator[pa.RecordBatch]:
    """Concatenate consecutive batches of one schema up to BATCH_ROWS or `max_bytes`."""
    pending: list[pa.RecordBatch] = []
    row_count = byte_count = 0
    for batch in filter(len, batches):
        row_count, byte_count = row_count + len(batch), byte_count + batch.nbytes
        is_full = row_count > BATCH_ROWS or byte_count > max_bytes
        if pending and (is_full or batch.schema != pending[0].schema):
            yield from pa.Table.from_batches(pending).combine_chunks().to_batches()
            pending, row_count, byte_count = [], len(batch), batch.nbytes
        pending.append(batch)
    if pending:
        yield from pa.Table.from_batches(pending).combine_chunks().to_batches()


def set_columns(batch: pa.RecordBatch, columns: dict[str, pa.Array]) -> pa.RecordBatch:
    """Return `batch` with `columns` replaced or appended."""
    existing = dict(zip(batch.schema.names, batch.columns, strict=True))
    return pa.RecordBatch.from_pydict(existing | columns)


def encode_distinct(column: pa.Array) -> tuple[list[Any], Array]:
    """Return the distinct values, None included, and each row's index among them."""
    if pa.types.is_null(column.type):
        return [None], np.zeros(len(column), np.int32)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def match_pattern(column: pa.Array, pattern: str) -> Array:
    """Return whether each string contains the RE2 `pattern`; False for null."""
    return np.array(pc.match_substring_regex(column, pattern).fill_null(False), np.bool_)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))
