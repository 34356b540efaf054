"""A document's text from one or more columns, and its hash."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.io.batches import is_text
from textcls_spark.io.cells import format_values
from textcls_spark.text.hashing import SEED, hash_strings
from textcls_spark.text.strings import StringArray


def join_texts(batch: pa.RecordBatch, text_cols: Sequence[str]) -> pa.Array:
    """Join the non-null cells of `text_cols` with line breaks. The bytes are not validated."""

    def join_pair(first: pa.Array, second: pa.Array) -> pa.Array:
        return pc.coalesce(pc.binary_join_element_wise(first, second, "\n"), first, second)

    joined = reduce(join_pair, (convert_to_strings(batch[name]) for name in text_cols))
    return joined.fill_null("") if len(text_cols) > 1 else joined


def convert_to_strings(column: pa.Array) -> pa.Array:
    if column.type == pa.string():
        return column
    return column.cast(pa.string(), safe=False) if is_text(column.type) else format_values(column)


def hash_texts(column: pa.Array) -> Array:
    """Return Spark's `xxhash64` of each string, which for null is the seed."""
    hashes = hash_strings(StringArray.from_arrow(column))
    return np.where(column.is_null(), SEED, hashes) if column.null_count else hashes


def format_text_id(text_hash: int) -> str:
    """Return the name under which a document that has no id is reported."""
    return f"text {text_hash % 2**64:016x}"
