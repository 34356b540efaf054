"""Rows of cells, as people lay them out: a title, a header, blank rows and ragged edges."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array, expand_row_indices
from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import match_pattern
from textcls_spark.io.columns import PADDING, find_column, normalize_name, require_column
from textcls_spark.io.readers.context import ReadContext

HEADER_WITHIN = 50  # rows
_MAX_NAME_BYTES = 1000


class Header(NamedTuple):
    names: list[str]  # empty where a column has none
    row_count: int  # the header and the rows above it

    def list_keys(self) -> list[str]:
        return [name or f"_c{index}" for index, name in enumerate(self.names)]


def is_header(cells: Sequence[Any], context: ReadContext) -> bool:
    """It names the text column or, as in a list of corrections, the id and the label."""
    names, settings = [name.strip('"') for name in _clean_names(cells)], context.settings
    if any(find_column(names, name) for name in context.text_names):
        return True
    return all(name and find_column(names, name) for name in (settings.id_col, settings.label_col))


def find_header(head: Sequence[Sequence[Any]], context: ReadContext) -> Header:
    """`head` is the first HEADER_WITHIN rows."""
    header = _locate_header(list(map(_clean_names, head)), context)
    context.check_column_count(len(header.names))
    key_counts = Counter(map(normalize_name, header.list_keys()))
    if repeated := [key for key, count in key_counts.items() if count > 1]:
        raise TextclsError(f"{context.name} has two columns {repeated[0]!r}. Rename one.")
    context.skipped["above the header"] += max(header.row_count - 1, 0) if header.names else 0
    return header


def select_rows(
    rows: pa.Array, header: Header, context: ReadContext, reject_row: Callable[[int, str], None]
) -> Array:
    """Return the indices of the data among `rows`, which are lists of strings.

    Count the others, and call `reject_row(index, cause)` for those of the wrong length.
    """
    offsets, cells = rows.offsets.to_numpy() - rows.offsets[0].as_py(), rows.flatten()
    lengths, row_indices = np.diff(offsets), expand_row_indices(offsets)
    filled = np.flatnonzero(~match_pattern(cells, f"^[{PADDING}]*$"))
    filled_lengths = np.zeros(len(rows), np.int64)  # up to the last cell that is not blank
    filled_lengths[row_indices[filled]] = filled - offsets[row_indices[filled]] + 1
    width = max((index + 1 for index, name in enumerate(header.names) if name), default=0)
    is_blank = filled_lengths == 0
    is_ragged = ~is_blank & ((lengths < width) | (filled_lengths > len(header.names)))
    context.skipped["blank row"] += int(is_blank.sum())
    for index in np.flatnonzero(is_ragged).tolist():
        reject_row(index, f"{lengths[index]} fields where {width} are expected")
    selected = np.flatnonzero(~is_blank & ~is_ragged)
    repeated = list(_find_repeated_headers(rows, selected, header, context))
    context.skipped["repeated header"] += len(repeated)
    return np.setdiff1d(selected, repeated) if repeated else selected


def build_batch(header: Header, columns: Sequence[pa.Array]) -> pa.RecordBatch:
    """A column that has neither a name nor a value is omitted."""
    named = zip(header.list_keys(), header.names, columns, strict=True)
    return pa.RecordBatch.from_pydict(
        {key: column for key, name, column in named if name or column.null_count < len(column)}
    )


def is_blank_row(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)


def _locate_header(head: list[list[str]], context: ReadContext) -> Header:
    settings, first = context.settings, head[0] if head else []
    if settings.columns and not (
        is_header(first, context) and find_column(first, settings.label_col)
    ):
        return Header(list(settings.columns), 0)
    candidates = [index for index, names in enumerate(head) if is_header(names, context)]
    if not candidates:
        if any(widest := max(head, key=lambda names: sum(map(bool, names)), default=[])):
            require_column(widest, settings.text_col[0], context.name, "--text-col")
        return Header([], 0)
    # A title may be the column's name; the header then is the wider row below it.
    wide = [index for index in candidates if sum(map(bool, head[index])) > 1]
    index = (wide or candidates)[0]
    return Header(head[index], index + 1)


def _find_repeated_headers(
    rows: pa.Array, indices: Array, header: Header, context: ReadContext
) -> Iterator[int]:
    """Files that were concatenated have a header each."""
    if not len(indices):
        return
    names = [name.lower() for name in header.names if name]
    column = next(index for index, name in enumerate(header.names) if name)
    positions = rows.offsets.to_numpy()[indices] + column
    is_short = np.array(pc.binary_length(rows.values))[positions] <= _MAX_NAME_BYTES
    cells = pc.utf8_lower(pc.utf8_trim(rows.values.take(positions[is_short]), PADDING + '"'))
    for index in indices[is_short][np.array(pc.is_in(cells, pa.array(names)), np.bool_)].tolist():
        row_names = [name.strip('"').lower() for name in _clean_names(rows[index].as_py()) if name]
        if row_names == names:
            yield index
        elif sorted(row_names) == sorted(names):
            raise TextclsError(
                f"{context.name} has a second header with the columns in another order "
                f"({', '.join(row_names)}). Split it into two files."
            )


def _clean_names(cells: Sequence[Any]) -> list[str]:
    return [str(cell).strip(PADDING) for cell in cells]
