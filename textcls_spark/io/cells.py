"""Rows as CSV and as JSON Lines. Excel opens the CSV with its Chinese intact, and runs no cell."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.io.batches import is_text, match_pattern
from textcls_spark.io.decoding import Decoder

BOM = "\ufeff"
LINE = "_textcls_line"

# A cell that already has guards gets one more, so that reading can always remove one.
_FORMULA = r"^'*(\s*[-=+@＝＋－＠]|[\t\r])"
_SIGNED_NUMBER = r"^'*[-+][0-9]+(\.[0-9]+)?$"  # such as the label -1, which is no formula
_JSON_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def guard_formulas(cells: pa.Array) -> pa.Array:
    is_formula = _find_formulas(cells)
    return pc.if_else(is_formula, _concatenate("'", cells), cells) if is_formula.any() else cells


def unguard_formulas(cells: pa.Array) -> pa.Array:
    """The inverse of `guard_formulas`."""
    is_guarded = np.array(pc.starts_with(cells, "'").fill_null(False), np.bool_)
    if not is_guarded.any():
        return cells
    return pc.if_else(is_guarded & _find_formulas(cells), pc.utf8_slice_codeunits(cells, 1), cells)


def format_csv_cells(column: pa.Array, decoder: Decoder) -> pa.Array:
    """Return strings without CSV's quotes. A null stays null."""
    if is_text(column.type):
        return guard_formulas(decoder.decode_column(column))
    return format_values(column)


def format_csv_header(names: list[str]) -> bytes:
    cells = _quote_cells(guard_formulas(pa.array(names, pa.string())))
    return f"{BOM}{','.join(cells.to_pylist())}\n".encode()


def format_csv_lines(batch: pa.RecordBatch, decoder: Decoder) -> pa.Array:
    return join_csv_cells([format_csv_cells(column, decoder) for column in batch.columns])


def join_csv_cells(columns: list[pa.Array]) -> pa.Array:
    """Return a line for each row of `columns`, which come from `format_csv_cells`."""
    return pc.binary_join_element_wise(*map(_quote_cells, columns), ",", null_handling="replace")


def format_plain_cells(column: pa.Array, decoder: Decoder, max_length: int) -> list[str | None]:
    """Return each value as unguarded text of at most `max_length` characters."""
    strings = decoder.decode_column(column) if is_text(column.type) else format_values(column)
    return pc.utf8_slice_codeunits(strings, 0, max_length).to_pylist()


def format_json_lines(batch: pa.RecordBatch, decoder: Decoder) -> pa.Array:
    def list_pieces() -> Iterator[Any]:
        for index, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
            yield f"{',' if index else '{'}{json.dumps(name, ensure_ascii=False)}:"
            yield _format_json_values(column, decoder).fill_null("null")

    return _concatenate(*list_pieces(), "}")


def _find_formulas(cells: pa.Array) -> Array:
    is_formula = match_pattern(cells, _FORMULA)
    return is_formula & ~match_pattern(cells, _SIGNED_NUMBER) if is_formula.any() else is_formula


def _quote_cells(cells: pa.Array) -> pa.Array:
    """The empty string is quoted too, which tells it from null."""
    needs_quotes = match_pattern(cells, '[",\r\n]|^$')
    if not needs_quotes.any():
        return cells
    quote = pc.if_else(needs_quotes, '"', "")
    return _concatenate(quote, pc.replace_substring(cells, '"', '""'), quote)


def _format_json_values(column: pa.Array, decoder: Decoder) -> pa.Array:
    kind = column.type
    if kind in (pa.string(), pa.large_string()):
        column = decoder.decode_column(column)
        if not match_pattern(column, r"[\x00-\x08\x0b\x0c\x0e-\x1f]").any():
            for character, escape in _JSON_ESCAPES.items():
                column = pc.replace_substring(column, character, escape)
            return _concatenate('"', column, '"')
    if is_text(kind):
        return _dump_values(column)
    values = format_values(column)
    if pa.types.is_floating(kind):  # JSON has no literal for NaN and infinity.
        return pc.if_else(pc.is_finite(column), values, _concatenate('"', values, '"'))
    return _concatenate('"', values, '"') if pa.types.is_temporal(kind) else values


def format_values(column: pa.Array) -> pa.Array:
    """Format anything but text. Lists, structs and maps become JSON."""
    kind = column.type
    if pa.types.is_nested(kind):
        return _dump_values(column)
    if pa.types.is_timestamp(kind):
        return _format_timestamps(column)
    if pa.types.is_duration(kind):
        seconds = column.cast(pa.duration("us")).cast(pa.int64()).to_pylist()
        return pa.array(
            [None if n is None else f"PT{Decimal(n) / 10**6:f}S" for n in seconds], "string"
        )
    values = column.cast(pa.string())
    if pa.types.is_floating(kind):
        values = pc.replace_substring_regex(values, r"^(-?[0-9]+)$", r"\1.0")
        if not pc.all(pc.is_finite(column), min_count=0).as_py():
            values = pc.replace_substring(
                pc.replace_substring(values, "nan", "NaN"), "inf", "Infinity"
            )
    return values


def _format_timestamps(column: pa.Array) -> pa.Array:
    """ISO 8601 in the column's time zone, with milliseconds or, if it has them, microseconds."""
    zone = column.type.tz
    if zone and (offset := re.fullmatch(r"(?:GMT|UTC?)?([-+])(\d\d?):?(\d\d)?", zone)):  # Java's
        zone = f"{offset[1]}{int(offset[2]):02d}:{offset[3] or '00'}"
    column = column.cast(pa.timestamp("us", "UTC" if zone == "Z" else zone), safe=False)
    texts = [
        moment.isoformat("T", "microseconds" if moment.microsecond % 1000 else "milliseconds")
        if isinstance(moment, datetime)
        else moment
        for moment in _convert_to_python(column)
    ]
    return pc.replace_substring(pa.array(texts, pa.string()), "+00:00", "Z")


def _dump_values(column: pa.Array) -> pa.Array:
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    return pa.array(
        [
            None if value is None else encoder.encode(_convert_to_json(value, column.type))
            for value in _convert_to_python(column)
        ],
        pa.string(),
    )


def _convert_to_python(column: pa.Array) -> list[Any]:
    try:
        return column.to_pylist()
    except OverflowError:
        return list(map(_convert_scalar, column))


def _convert_scalar(scalar: pa.Scalar) -> Any:
    """A date or timestamp outside Python's years 1 to 9999 becomes ISO 8601 text, in UTC."""
    with suppress(OverflowError):
        return scalar.as_py()
    kind = scalar.type
    if pa.types.is_struct(kind):
        return {name: _convert_scalar(value) for name, value in scalar.items()}
    if pa.types.is_nested(kind):
        items = _convert_to_python(scalar.values)
        return [tuple(item.values()) for item in items] if pa.types.is_map(kind) else items
    if pa.types.is_date(kind):
        return str(np.datetime64(scalar.value, "D"))
    text = str(np.datetime64(scalar.value, kind.unit)).removesuffix("000")
    return f"{text}Z" if kind.tz else text


def _convert_to_json(value: Any, kind: pa.DataType) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else json.dumps(value)
    if pa.types.is_map(kind):
        return {str(key): _convert_to_json(item, kind.item_type) for key, item in value}
    if isinstance(value, dict):
        return {field.name: _convert_to_json(value[field.name], field.type) for field in kind}
    if isinstance(value, list):
        return [_convert_to_json(item, kind.value_type) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Decimal) and Decimal(repr(float(value))) == value:
        return float(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _concatenate(*pieces: Any) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")
