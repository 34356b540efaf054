"""Python values to Arrow columns, and one type for a column that several batches have."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import BATCH_BYTES, BATCH_ROWS
from textcls_spark.io.columns import normalize_name
from textcls_spark.io.readers.context import ReadContext

MAX_EXACT_INTEGER = 2**53  # in a double

_SCALARS = {
    str: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    date: pa.date32(),
}
_LARGE_INTEGER = pa.decimal128(19)  # In a described schema, it stands for int64 past 2^53.
_BATCH_CELLS = 2_000_000


def batch_records(
    records: Iterable[dict[str, Any]], context: ReadContext
) -> Iterator[pa.RecordBatch]:
    pending, names, size = [], dict[str, Any](), 0
    for record in records:
        pending.append(record)
        names.update(record)
        context.check_column_count(len(names))
        size += sum([3 * len(value) for value in record.values() if type(value) in (str, list)])
        if (
            len(pending) >= BATCH_ROWS
            or size >= BATCH_BYTES
            or len(pending) * len(names) > _BATCH_CELLS
        ):
            yield _build_batch(pending, list(names), context)
            pending, size = [], 0
    if pending:
        yield _build_batch(pending, list(names), context)


def build_column(values: Sequence[Any]) -> pa.Array:
    """Values of one simple type keep it, as do lists of them. Anything else becomes text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if list in kinds and dict not in kinds:
        lists = [value if value is None or isinstance(value, list) else [value] for value in values]
        items = build_column([item for value in lists for item in value or ()])
        if not pa.types.is_list(items.type):
            ends = [0, *accumulate(len(value or ()) for value in lists)]
            missing = pa.array([value is None for value in lists])
            return pa.ListArray.from_arrays(pa.array(ends, pa.int32()), items, mask=missing)
    kinds = {float} if kinds == {int, float} else kinds
    if len(kinds) == 1 and (kind := _SCALARS.get(kinds.pop())):
        with suppress(OverflowError, UnicodeEncodeError, pa.ArrowInvalid):  # as past 2^53
            return pa.array(values, kind)
    return pa.array(
        [None if value is None else _format_text(value) for value in values], pa.string()
    )


def describe_schema(batch: pa.RecordBatch) -> pa.Schema:
    """Return the batch's schema for `unify_schemas`."""

    def describe_type(column: pa.Array) -> pa.DataType:
        if pa.types.is_list(column.type):
            return pa.list_(describe_type(column.flatten()))
        if column.type != pa.int64():
            return column.type
        bounds = pc.min_max(column).as_py().values()
        return (
            _LARGE_INTEGER if any(abs(n or 0) > MAX_EXACT_INTEGER for n in bounds) else column.type
        )

    return pa.schema(zip(batch.schema.names, map(describe_type, batch.columns), strict=True))


def unify_schemas(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Columns are matched by name, under the first name seen."""
    columns: dict[str, tuple[str, set[pa.DataType]]] = {}
    for field in (field for schema in schemas for field in schema):
        columns.setdefault(normalize_name(field.name), (field.name.strip(), set()))[1].add(
            field.type
        )
    return pa.schema([(name, _find_common_type(kinds)) for name, kinds in columns.values()])


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    present = dict(zip(map(normalize_name, batch.schema.names), batch.columns, strict=True))
    missing = pa.nulls(len(batch))
    columns = [
        _convert_column(present.get(normalize_name(f.name), missing), f.type) for f in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _build_batch(
    records: list[dict[str, Any]], names: list[str], context: ReadContext
) -> pa.RecordBatch:
    """Keys that differ only in case are one column, unless a record has both."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(normalize_name(name), []).append(name)
    columns = {}
    for first, *others in spellings.values():
        for name, record in (
            (name, record) for name in others for record in records if name in record
        ):
            if first in record:
                raise TextclsError(
                    f"{context.name} has both keys {first!r} and {name!r}. Rename one."
                )
            record[first] = record[name]
        columns[_format_text(first)] = build_column([record.get(first) for record in records])
    return pa.RecordBatch.from_pydict(
        columns or {context.settings.text_col[0]: pa.nulls(len(records))}
    )


def _find_common_type(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = kinds - {pa.null()}
    if any(map(pa.types.is_list, kinds)):
        return pa.list_(_find_common_type({getattr(kind, "value_type", kind) for kind in kinds}))
    if kinds == {pa.int64(), pa.float64()}:
        return pa.float64()
    kinds = {pa.int64() if kind == _LARGE_INTEGER else kind for kind in kinds}
    return kinds.pop() if len(kinds) == 1 else pa.string()


def _convert_column(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if pa.types.is_list(kind) and not pa.types.is_list(column.type):
        column = build_column([None if value is None else [value] for value in column.to_pylist()])
    if kind == pa.string() and pa.types.is_floating(column.type):
        return pa.array(
            [None if value is None else str(value) for value in column.to_pylist()], kind
        )
    return column.cast(kind, safe=False)


def _format_text(value: Any) -> str:
    is_json = isinstance(value, dict | list | bool)
    text = json.dumps(value, ensure_ascii=False) if is_json else str(value)
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.
