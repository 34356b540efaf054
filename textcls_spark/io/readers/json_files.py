"""JSON Lines, a JSON array of objects, and pandas' object of columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import IO, Any

import pyarrow as pa

from textcls_spark.errors import TextclsError
from textcls_spark.io.columns import find_column
from textcls_spark.io.decoding import align_to_lines
from textcls_spark.io.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES, MAX_RECORD_BYTES
from textcls_spark.io.readers.context import ReadContext
from textcls_spark.io.readers.records import MAX_EXACT_INTEGER, batch_records

_SPANS_LINES = re.compile(r"\s*(\[|\{[ \t]*[\r\n])")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_TOO_DEEP = f"nested deeper than the limit of {MAX_JSON_DEPTH} levels"


class _RecordError(ValueError):
    """Valid JSON that cannot be a row."""


def read_json(stream: IO[bytes], context: ReadContext) -> Iterator[pa.RecordBatch]:
    chunks = context.decoder.decode_stream(stream)
    first = next(chunks, "")
    read_values = _read_spanning_values if _SPANS_LINES.match(first) else _read_line_values
    return batch_records(
        _list_records(read_values(chain([first], chunks), context), context), context
    )


def _list_records(
    values: Iterator[tuple[int, Any]], context: ReadContext
) -> Iterator[dict[str, Any]]:
    for line, value in values:
        if not isinstance(value, dict):
            context.reject_record(line, "not a JSON object", json.dumps(value))
        elif _is_column_object(value, context):
            for key in next(iter(value.values())):
                yield {name: column[key] for name, column in value.items()}
        else:
            yield value


def _is_column_object(value: dict[str, Any], context: ReadContext) -> bool:
    """`DataFrame.to_json()` writes {column: {index: cell}}."""
    first = next(iter(value.values()), None)
    return (
        isinstance(first, dict)
        and all(
            isinstance(cells, dict) and cells.keys() == first.keys() for cells in value.values()
        )
        and any(find_column(list(value), name) for name in context.text_names)
    )


def _read_line_values(chunks: Iterator[str], context: ReadContext) -> Iterator[tuple[int, Any]]:
    lines = (line for chunk in align_to_lines(chunks, context.name) for line in chunk.splitlines())
    for number, line in enumerate(map(bytes.decode, lines), 1):
        if not (content := line.strip().lstrip("\ufeff")):
            context.skipped["blank row"] += 1
            continue
        try:
            _check_complexity(content)
            value = _DECODER.decode(content)
        except ValueError as error:
            context.reject_record(number, _describe_error(error), line)
        else:
            yield number, value


def _read_spanning_values(chunks: Iterator[str], context: ReadContext) -> Iterator[tuple[int, Any]]:
    """Yield the items of top-level arrays, and other top-level values, in bounded memory."""
    text, at, line, is_in_array = "", 0, 1, False

    def extend_text() -> bool:
        """At least double what is unread, so that a long value is parsed only a few times."""
        nonlocal text, at
        parts = [text[at:]]
        if len(parts[0].encode()) > MAX_RECORD_BYTES:
            raise _RecordError(f"a value is longer than the limit of {MAX_RECORD_BYTES:,} bytes")
        for chunk in chunks:
            parts.append(chunk)
            if sum(map(len, parts)) >= min(2 * len(parts[0]), MAX_RECORD_BYTES):
                break
        text, at = "".join(parts), 0
        _check_value_count(parts[0])
        return len(parts) > 1

    try:
        while True:
            start, at = at, _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
            line += text.count("\n", start, at)
            if at == len(text):
                if extend_text():
                    continue
                if is_in_array:
                    raise _RecordError("the array is not closed")
                return
            if text[at] == ("]" if is_in_array else "["):
                is_in_array, at = not is_in_array, at + 1
                continue
            try:
                value, end = _DECODER.raw_decode(text, at)
            except json.JSONDecodeError as error:
                is_cut_off = error.pos > len(text) - 20 or error.msg.startswith("Unterminated")
                error_line = line + text.count("\n", at, error.pos)
                if is_cut_off and extend_text():
                    continue
                line = error_line
                raise
            _check_complexity(text[at:end])
            yield line, value
            at, line = end, line + text.count("\n", at, end)
    except (ValueError, RecursionError) as error:
        raise TextclsError(
            f"{context.name}, line {line}: {_describe_error(error)}. Correct the file: it must "
            "hold an array of objects, or an object on each line."
        ) from None


def _describe_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    return (
        str(error)
        if isinstance(error, _RecordError)
        else f"not JSON ({getattr(error, 'msg', error)})"
    )


def _check_complexity(text: str) -> None:
    _check_value_count(text)
    if len(text) > MAX_JSON_DEPTH and text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        brackets = re.sub(r"[^\[\]{}]+", "", _remove_strings(text))
        if (
            max(accumulate(1 if sign in "[{" else -1 for sign in brackets), default=0)
            > MAX_JSON_DEPTH
        ):
            raise _RecordError(_TOO_DEEP)


def _check_value_count(text: str) -> None:
    """A parsed value takes some thirty times the memory of its shortest JSON text."""
    if len(text) > MAX_JSON_VALUES and (
        text.count('"') - text.count('\\"') > 4 * MAX_JSON_VALUES
        or _remove_strings(text).count(",") > MAX_JSON_VALUES
    ):
        raise _RecordError(f"more than the limit of {MAX_JSON_VALUES:,} values in one record")


def _remove_strings(text: str) -> str:
    return "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise _RecordError(f"the key {key!r} occurs twice")
    return value


def _parse_float(text: str) -> float | str:
    """A long id with a fraction of zero keeps its digits."""
    value = float(text)
    return text if abs(value) >= MAX_EXACT_INTEGER and "e" not in text.lower() else value


# Not strict, since raw tabs within strings are common.
_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_build_object, parse_float=_parse_float)
