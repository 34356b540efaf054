"""CSV, TSV, plain lines and fastText's labelled lines."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.errors import TextclsError
from textcls_spark.io.cells import unguard_formulas
from textcls_spark.io.columns import find_column
from textcls_spark.io.decoding import align_to_lines
from textcls_spark.io.labels import FASTTEXT_LABEL
from textcls_spark.io.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from textcls_spark.io.readers import grid
from textcls_spark.io.readers.context import ReadContext
from textcls_spark.io.readers.records import batch_records
from textcls_spark.io.readers.tokenizer import (
    AMBIGUOUS,
    MALFORMED,
    MAX_RECORDS,
    Dialect,
    Records,
    tokenize_records,
)

_HIVE_DELIMITER = "\x01"
_DELIMITERS = f",\t;|{_HIVE_DELIMITER}"
_HEAD_LINE = re.compile(rb"([^\r\n]{0,300000})[^\r\n]*(?:\r\n?|\n|$)")
_REMEDIES = {  # by a pattern in the malformed record
    r'\\"': "If a backslash escapes quotes, as Spark writes them, give --option 'escape=\\'. ",
    r"(^|,)'.*'(,|$)": 'If fields are in single quotes, give --option "quote=\'". ',
}


def read_table(
    stream: IO[bytes], context: ReadContext, default_delimiter: str = ","
) -> Iterator[pa.RecordBatch]:
    head, chunks = _peek_lines(stream, context)
    return _read_rows(chunks, _choose_dialect(head, context, default_delimiter)[0], context)


def read_lines(stream: IO[bytes], context: ReadContext) -> Iterator[pa.RecordBatch]:
    """A document on each line."""
    return _read_documents(_peek_lines(stream, context)[1], context)


def read_fasttext(stream: IO[bytes], context: ReadContext) -> Iterator[pa.RecordBatch]:
    return _read_labelled_lines(_peek_lines(stream, context)[1], context)


def read_txt(stream: IO[bytes], context: ReadContext) -> Iterator[pa.RecordBatch]:
    """A table if it has a header or named columns, else fastText's lines or plain ones."""
    head, chunks = _peek_lines(stream, context)
    dialect, has_header = _choose_dialect(head, context, "\t")
    if context.settings.columns or (has_header and dialect.column_count > 1):
        return _read_rows(chunks, dialect, context)
    if _get_explicit_delimiter(context) or dialect.delimiter == _HIVE_DELIMITER.encode():
        raise TextclsError(
            f"{context.name} has {dialect.column_count} fields separated by "
            f"{dialect.delimiter.decode()!r} and no header that names {context.text_names[0]!r}. "
            "Name each field, as in --columns id,text,label."
        )
    labelled_count = sum(bool(FASTTEXT_LABEL.search(line.decode())) for line in head)
    if labelled_count > sum(map(bool, head)) / 2:
        return _read_labelled_lines(chunks, context)
    return _read_documents(chunks, context)


def _peek_lines(stream: IO[bytes], context: ReadContext) -> tuple[list[bytes], Iterator[bytes]]:
    """Return the first lines, each cut to a bounded length, and all the chunks."""
    chunks = align_to_lines(context.decoder.decode_stream(stream), context.name)
    head, peeked = list[bytes](), list[bytes]()
    for chunk in chunks:
        peeked.append(chunk)
        for match in _HEAD_LINE.finditer(chunk):
            if match.start() < len(chunk):
                head.append(match[1].decode(errors="ignore").encode())
            if len(head) == grid.HEADER_WITHIN:
                return head, chain(peeked, chunks)
        if sum(map(len, peeked)) > MAX_RECORD_BYTES:
            break
    return head, chain(peeked, chunks)


def _read_documents(chunks: Iterator[bytes], context: ReadContext) -> Iterator[pa.RecordBatch]:
    for chunk in chunks:
        lines = tokenize_records(chunk, Dialect(b"", has_quotes=False), len(chunk), []).cells.values
        yield pa.RecordBatch.from_arrays([lines], [context.settings.text_col[0]])


def _read_labelled_lines(chunks: Iterator[bytes], context: ReadContext) -> Iterator[pa.RecordBatch]:
    def parse_line(line: str) -> dict[str, Any]:
        labels = FASTTEXT_LABEL.findall(line)
        return {
            context.settings.label_col: labels[0] if len(labels) == 1 else labels or None,
            context.settings.text_col[0]: FASTTEXT_LABEL.sub("", line).strip(),
        }

    lines = (line.decode() for chunk in chunks for line in chunk.splitlines())
    return batch_records(map(parse_line, lines), context)


def _get_explicit_delimiter(context: ReadContext) -> str:
    def unescape(match: re.Match[str]) -> str:
        return chr(int(match[1], 8) if match[1] else int(match[2][1:], 16))

    explicit = (
        context.settings.options.get("sep") or context.settings.options.get("delimiter") or ""
    )
    explicit = _HIVE_DELIMITER if explicit == "^A" else explicit.replace("\\t", "\t")
    return re.sub(r"\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))", unescape, explicit)


def _choose_dialect(
    head: list[bytes], context: ReadContext, default_delimiter: str
) -> tuple[Dialect, bool]:
    """Choose the delimiter under which a header appears, or the named columns fit.

    Return whether there is a header too.
    """
    data, named_count = b"\n".join(head), len(context.settings.columns)
    line_starts = np.cumsum([0, *(len(line) + 1 for line in head)]).tolist()

    def score_delimiter(delimiter: str) -> tuple[int, int, Dialect]:
        dialect = Dialect(
            delimiter.encode(), 0, delimiter != _HIVE_DELIMITER, delimiter not in ",; "
        )
        rows = _list_head_rows(tokenize_records(data, dialect, len(data), []))
        if named_count:
            rows += _list_head_rows(tokenize_records(data, dialect, len(data), line_starts))
            fit_count = sum(len(cells) == named_count for cells in rows)
            return fit_count, named_count, dialect._replace(column_count=named_count)
        header = max(
            (cells for cells in rows if grid.is_header(cells, context)), key=len, default=[]
        )
        width = len(header) or max(map(len, rows[:1]), default=0)
        is_padded = delimiter != " " and any(name.startswith(" ") for name in header[1:])
        return bool(header), width, dialect._replace(column_count=width, skips_spaces=is_padded)

    explicit = _get_explicit_delimiter(context)
    candidates = (
        [explicit]
        if explicit
        else [d for d in _DELIMITERS if d != default_delimiter and d.encode() in data]
    )
    if not explicit and b'" "' in b"".join(head[:1]):  # as R's write.table has it
        candidates.append(" ")
    scored = map(score_delimiter, candidates if explicit else [default_delimiter, *candidates])
    fit_count, _, dialect = max(scored, key=lambda result: result[:2])
    return dialect, bool(fit_count) and not named_count


def _list_head_rows(records: Records) -> list[list[str]]:
    return [
        row.values[: MAX_COLUMNS + 1].to_pylist() for row in records.cells[: grid.HEADER_WITHIN]
    ]


def _read_rows(
    chunks: Iterator[bytes], dialect: Dialect, context: ReadContext
) -> Iterator[pa.RecordBatch]:
    header, data, line_count, has_more, needs_more = None, b"", 0, True, True
    while has_more or data:
        if needs_more:
            chunk = next(chunks, b"")
            data, has_more = data + chunk, bool(chunk)
        # A quote that stays open past the limit is malformed.
        final_until = int(len(data) > MAX_RECORD_BYTES) if has_more else len(data)
        records, skip = tokenize_records(data, dialect, final_until, []), 0
        needs_more = len(records.cells) < MAX_RECORDS
        if header is None:
            if len(records.cells) < grid.HEADER_WITHIN and has_more and not final_until:
                continue
            header = _find_header(_list_head_rows(records), dialect, context)
            skip = header.row_count
        records = _resolve_ambiguous(records, data, dialect, final_until, header, context)
        indices = _select_rows(records, data, line_count, skip, header, context)
        if len(indices):
            columns = [_take_column(records, indices, n, dialect) for n in range(len(header.names))]
            yield grid.build_batch(header, columns)
        data, line_count = data[records.starts[-1] :], line_count + int(records.line_offsets[-1])


def _find_header(head: list[list[str]], dialect: Dialect, context: ReadContext) -> grid.Header:
    names, row_count = grid.find_header(head, context)
    if dialect.delimiter == b",":
        names = unguard_formulas(pa.array(names, pa.string())).to_pylist()
    # R's write.table numbers the rows, and gives that column no header cell.
    first_cells = [cells[0] for cells in head[row_count:] if len(cells) == len(names) + 1]
    is_numbered = first_cells == [str(n + 1) for n in range(len(head) - row_count)]
    return grid.Header(
        [""] * (is_numbered and row_count > 0 and len(first_cells) > 1) + names, row_count
    )


def _resolve_ambiguous(
    records: Records,
    data: bytes,
    dialect: Dialect,
    final_until: int,
    header: grid.Header,
    context: ReadContext,
) -> Records:
    """One text may start with a quote and a later one end with it, in a file without quoting."""
    label_col, unquoted_starts = find_column(header.names, context.settings.label_col), list[int]()
    while len(ambiguous := np.flatnonzero(records.states == AMBIGUOUS)):
        label_index = header.names.index(label_col) if label_col else 0
        known = set(
            _take_column(records, np.arange(len(records.cells)), label_index, dialect)
            .unique()
            .to_pylist()
        )
        before = len(unquoted_starts)
        for index in ambiguous:
            start, stop = records.starts[index : index + 2].tolist()
            rows = [line.split(dialect.delimiter) for line in data[start:stop].splitlines() if line]
            are_labels = label_col and all(
                b"".join(cells[label_index : label_index + 1]).decode() in known for cells in rows
            )
            are_numbered = all(cells[0].isdigit() for cells in rows)
            if (
                are_labels
                or are_numbered
                or (dialect.may_be_unquoted and (not label_col or len(rows) > 2))
            ):
                unquoted_starts.append(start)
        if len(unquoted_starts) == before:
            break
        records = tokenize_records(data, dialect, final_until, unquoted_starts)
    return records


def _select_rows(
    records: Records,
    data: bytes,
    line_count: int,
    skip: int,
    header: grid.Header,
    context: ReadContext,
) -> Array:
    is_unclosed = records.states[skip:] == MALFORMED
    is_too_wide = np.diff(records.cells.offsets.to_numpy())[skip:] > MAX_COLUMNS
    candidates = skip + np.flatnonzero(~is_unclosed & ~is_too_wide)
    causes = {
        int(index): cause
        for mask, cause in (
            (is_too_wide, f"more fields than the limit of {MAX_COLUMNS:,} columns"),
            (is_unclosed, "a quote is not closed where its field ends"),
        )
        for index in skip + np.flatnonzero(mask)
    }
    rows = records.cells.take(candidates) if causes else records.cells[skip:]
    selected = grid.select_rows(
        rows, header, context, lambda index, cause: causes.update({int(candidates[index]): cause})
    )
    for index, cause in sorted(causes.items()):
        record = data[records.starts[index] : records.starts[index + 1]].decode().rstrip("\r\n")
        remedy = next((text for sign, text in _REMEDIES.items() if re.search(sign, record)), "")
        context.reject_record(
            line_count + int(records.line_offsets[index]) + 1, cause, record, remedy
        )
    return candidates[selected]


def _take_column(records: Records, indices: Array, column_index: int, dialect: Dialect) -> pa.Array:
    """An empty cell is null, as is Hive's marker for it."""
    offsets, cells = records.cells.offsets.to_numpy(), records.cells.values
    positions = offsets[indices] + column_index
    is_missing = positions >= offsets[indices + 1]
    positions[is_missing] = 0
    cell_offsets = np.frombuffer(cells.buffers()[1], np.int32)
    is_missing |= cell_offsets[positions] == cell_offsets[positions + 1]
    column = cells.take(pa.array(positions, mask=is_missing))
    if not dialect.has_quotes:
        return pc.if_else(pc.equal(column, "\\N"), None, column)
    return unguard_formulas(column) if dialect.delimiter == b"," else column
