"""Python lists, NumPy arrays and pandas Series as a source on the local engine."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import split_by_size
from textcls_spark.engine import machine
from textcls_spark.engine.local_table import LocalTable
from textcls_spark.engine.thread_blocks import ThreadBlocks
from textcls_spark.errors import TextclsError
from textcls_spark.features.columns import convert_columns
from textcls_spark.io.batches import choose_batch_bytes
from textcls_spark.io.readers.records import build_column
from textcls_spark.io.sources import Source
from textcls_spark.settings.jobs import InputSettings
from textcls_spark.text.strings import StringArray, check_is_list

WEIGHT_COLUMN = "sample_weight"


def build_source(
    name: str,
    settings: InputSettings,
    texts: Iterable[str | None],
    labels: Iterable[Any] | None = None,
    weights: Iterable[float] | None = None,
    features: Any = None,
) -> Source:
    """The columns take the names in `settings`. `features` maps names to feature columns."""
    check_is_list(texts)
    strings, thread_count = StringArray.from_texts(texts), machine.get_core_count()
    settings = settings.model_copy(update={"text_col": settings.text_col[:1], "id_col": None})
    columns = convert_columns(features, settings.feature_cols, strings.row_count)
    for column_name, values in (settings.label_col, labels), (WEIGHT_COLUMN, weights):
        if values is not None:
            columns[column_name] = column = convert_values(values)
            if len(column) != strings.row_count:
                raise TextclsError(
                    f"{name} has {strings.row_count:,} texts and {len(column):,} values of "
                    f"{column_name}. Give one for each text."
                )

    def build_batch(start: int, stop: int) -> pa.RecordBatch:
        texts = strings.slice_rows(start, stop)
        texts = StringArray.concatenate_parts([texts]).to_arrow().cast(pa.string(), safe=False)
        others = {column_name: column[start:stop] for column_name, column in columns.items()}
        return pa.RecordBatch.from_pydict({settings.text_col[0]: texts, **others})

    ranges = split_by_size(strings.offsets, choose_batch_bytes(len(strings.data), thread_count))
    batches = [build_batch(start, stop) for start, stop in ranges] or [build_batch(0, 0)]
    rows = LocalTable(ThreadBlocks.from_blocks(thread_count, batches), batches[0].schema)
    return Source(rows, name, settings, known_row_count=strings.row_count)


def convert_values(values: Iterable[Any]) -> pa.Array:
    """Return labels or weights as a column. NaN and pandas' NA become null."""
    if isinstance(values, str | dict) or hasattr(type(values), "columns"):
        raise TypeError("labels must be a list or one column of a table, as in df['label'].")
    if getattr(values, "shape", ())[1:] == (1,):
        values = np.asarray(values)[:, 0]
    return build_column(list(map(_convert_value, values)))


def _convert_value(value: Any) -> Any:
    if isinstance(value, np.generic | pa.Scalar):
        value = value.item() if isinstance(value, np.generic) else value.as_py()
    if isinstance(value, bytes | bytearray):
        raise TypeError(f"labels has the bytes value {value[:40]!r}. Decode each label to a str.")
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return list(map(_convert_value, value))
    return None if type(value).__name__ == "NAType" or value != value else value
