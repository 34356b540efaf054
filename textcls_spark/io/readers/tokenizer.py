"""Delimited text to rows of cells, written straight into Arrow's buffers.

Quoting is RFC 4180's, and strict. After a malformed record, reading resumes at its second line.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array
from textcls_spark.jit import compile_inline, compile_kernel

# AMBIGUOUS: one quoted record of several lines, each of which would be a row if quotes were text.
VALID, MALFORMED, AMBIGUOUS = range(3)
MAX_RECORDS = 200_000  # for one call
_QUOTE, _CR, _LF, _SPACE = b'"\r\n '


class Dialect(NamedTuple):
    delimiter: bytes  # empty if a line is one cell
    column_count: int = 0
    has_quotes: bool = True
    may_be_unquoted: bool = False  # A line that fits only with its quotes as text is read so.
    skips_spaces: bool = False  # before a cell


class Records(NamedTuple):
    cells: pa.Array  # a list of strings for each record
    starts: Array  # [records + 1] byte offsets; the last is where tokenizing stopped
    line_offsets: Array  # [records + 1] lines before each record
    states: Array


class _Buffers(NamedTuple):
    text: Array
    cell_offsets: Array
    record_offsets: Array
    starts: Array
    line_offsets: Array
    states: Array


def tokenize_records(
    data: bytes, dialect: Dialect, final_until: int, unquoted_starts: list[int]
) -> Records:
    """`data` is complete lines of UTF-8. A quote that is still open at its end stops tokenizing,
    unless its record starts before `final_until`. Records at `unquoted_starts` have no quoting.
    """
    size = len(data) + 2
    kinds = (np.uint8, np.int32, np.int32, np.int32, np.int32, np.int8)
    buffers = _Buffers._make(np.empty(size, kind) for kind in kinds)
    forced = np.array([*sorted(unquoted_starts), size], np.int64)
    content, delimiter = (np.frombuffer(part, np.uint8) for part in (data, dialect.delimiter))
    count = _tokenize(content, delimiter, *dialect[1:], final_until, forced, buffers)
    cell_count = int(buffers.record_offsets[count])
    cell_offsets = buffers.cell_offsets[: cell_count + 1]
    parts = [None, pa.py_buffer(cell_offsets), pa.py_buffer(buffers.text[: cell_offsets[-1]])]
    cells = pa.ListArray.from_arrays(
        buffers.record_offsets[: count + 1], pa.Array.from_buffers(pa.string(), cell_count, parts)
    )
    bounds = (buffers.starts[: count + 1], buffers.line_offsets[: count + 1])
    return Records(cells, *bounds, buffers.states[:count])


@compile_kernel
def _tokenize(
    data: Array,
    delimiter: Array,
    column_count: int,
    has_quotes: bool,
    may_be_unquoted: bool,
    skips_spaces: bool,
    final_until: int,
    unquoted_starts: Array,
    out: _Buffers,
) -> int:
    out.cell_offsets[0] = out.record_offsets[0] = out.starts[0] = out.line_offsets[0] = 0
    count = at = forced = out.starts[0] + 0  # A literal 0 would compile each step twice.
    while at < len(data) and count < MAX_RECORDS:
        while unquoted_starts[forced] < at:
            forced += 1
        first_cell, state = out.record_offsets[count] + 0, VALID
        is_quoted = has_quotes and unquoted_starts[forced] != at
        while True:
            stop, cell, line_count, is_valid = _read_record(
                data, at, delimiter, is_quoted, skips_spaces, first_cell, out
            )
            if not is_valid and stop == len(data) and at >= final_until:
                return count
            if not is_quoted or (is_valid and cell - first_cell == column_count):
                break
            if not (may_be_unquoted and _has_width(data, at, at + 1, delimiter, column_count)):
                if is_valid:
                    break
                state = MALFORMED
            is_quoted = False
        if (
            line_count > 1
            and column_count > 1
            and _has_width(data, at, stop, delimiter, column_count)
        ):
            state = AMBIGUOUS
        out.states[count], at = state, stop
        count += 1
        out.record_offsets[count], out.starts[count] = cell, at
        out.line_offsets[count] = out.line_offsets[count - 1] + line_count
    return count


@compile_inline
def _read_record(
    data: Array,
    at: int,
    delimiter: Array,
    has_quotes: bool,
    skips_spaces: bool,
    cell: int,
    out: _Buffers,
) -> tuple[int, int, int, bool]:
    """Return where it stopped, the next cell's index, the line count, and whether it is valid."""
    end, size, line_count = len(data), out.cell_offsets[cell] + 0, 1
    while True:
        while skips_spaces and at < end and data[at] == _SPACE:
            at += 1
        if has_quotes and at < end and data[at] == _QUOTE:
            at += 1
            while True:
                if at == end:
                    return at, cell, line_count, False
                byte = data[at]
                at += 1
                if byte <= _QUOTE:
                    if byte == _QUOTE:
                        if at == end or data[at] != _QUOTE:
                            break
                        at += 1
                    elif byte == _LF or (byte == _CR and (at == end or data[at] != _LF)):
                        line_count += 1
                out.text[size] = byte
                size += 1
            if at < end and not _ends_cell(data, at, delimiter):
                return at, cell, line_count, False
        while at < end and not _ends_cell(data, at, delimiter):
            out.text[size] = data[at]
            size, at = size + 1, at + 1
        cell += 1
        out.cell_offsets[cell] = size
        if at == end or data[at] in (_CR, _LF):
            is_crlf = at + 1 < end and data[at] == _CR and data[at + 1] == _LF
            return min(at + 1 + is_crlf, end), cell, line_count, True
        at += len(delimiter)


@compile_inline
def _has_width(data: Array, at: int, stop: int, delimiter: Array, column_count: int) -> bool:
    """Whether each non-empty line that starts before `stop` has `column_count` unquoted cells."""
    while at < stop:
        start, cell_count = at, 1
        while at < len(data) and data[at] not in (_CR, _LF):
            is_delimiter = _ends_cell(data, at, delimiter)
            cell_count += is_delimiter
            at += len(delimiter) if is_delimiter else 1
        if at > start and cell_count != column_count:
            return False
        at += 1
    return True


@compile_inline
def _ends_cell(data: Array, at: int, delimiter: Array) -> bool:
    if data[at] == _CR or data[at] == _LF:
        return True
    if not 0 < len(delimiter) <= len(data) - at or data[at] != delimiter[0]:
        return False
    length = 1
    while length < len(delimiter) and data[at + length] == delimiter[length]:
        length += 1
    return length == len(delimiter)
