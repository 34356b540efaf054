"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import pyarrow as pa

from textcls_spark.errors import TextclsError
from textcls_spark.io import limits
from textcls_spark.io.formats import WORKBOOK_SIGNATURES, ZIP_SIGNATURE
from textcls_spark.io.readers import grid
from textcls_spark.io.readers.context import ReadContext
from textcls_spark.io.readers.records import build_column
from textcls_spark.io.readers.sheet_extents import Extent, scan_extents

_SLICE_ROWS = 2000


def read_workbook(stream: IO[bytes], context: ReadContext) -> Iterator[pa.RecordBatch]:
    rows = _load_table(stream.read(), context)
    header = grid.find_header(rows[: grid.HEADER_WITHIN], context)
    for start in range(header.row_count, len(rows), _SLICE_ROWS):
        piece = rows[start : start + _SLICE_ROWS]
        texts = [[cell if type(cell) is str else str(cell) for cell in row] for row in piece]

        def reject_row(index: int, cause: str, start: int = start, texts: Any = texts) -> None:
            context.reject_record(start + index + 1, cause, ",".join(texts[index]))

        indices = grid.select_rows(
            pa.array(texts, pa.list_(pa.string())), header, context, reject_row
        )
        columns = [
            build_column([_convert_cell(piece[index][n]) for index in indices.tolist()])
            for n in range(len(header.names) if len(indices) else 0)
        ]
        if columns:
            yield grid.build_batch(header, columns)


def _load_table(data: bytes, context: ReadContext) -> list[list[Any]]:
    """Return the rows of the one sheet that has a header."""
    from python_calamine import CalamineError, CalamineWorkbook

    _check_signature(data, context.name)
    sheet_name = context.settings.options.get("sheet")
    tables, largest = dict[str, list[list[Any]]](), list[list[Any]]()
    try:
        extents = _check_limits(data, sheet_name, context.name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [title for title in book.sheet_names if sheet_name in (None, title)]
        for title in titles:
            rows = _load_rows(book.get_sheet_by_name(title), extents.get(title, Extent()), context)
            if _has_header(rows, context):
                tables[title] = [] if tables else rows  # A second table is only named.
            largest = [] if tables else max(largest, rows, key=len)
    except (CalamineError, ParseError, ExpatError, KeyError, StopIteration) as error:
        raise TextclsError(
            f"{context.name} is not a readable workbook ({error}). Save it again as .xlsx, "
            "without a password."
        ) from None
    if len(tables) > 1 or not titles:
        raise TextclsError(
            f"{context.name} has the sheets {', '.join(tables or book.sheet_names)}. "
            "Choose one with --option sheet=NAME."
        )
    return next(iter(tables.values()), largest)


def _check_signature(data: bytes, name: str) -> None:
    if data.startswith(WORKBOOK_SIGNATURES):
        return
    if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise TextclsError(f"{name} is HTML or XML, not a workbook. Save it from Excel as .xlsx.")
    format = "tsv" if b"\t" in data[:1000] else "csv"
    raise TextclsError(
        f"{name} is text, not a workbook. Give --format {format}, and --encoding unless it "
        "is UTF-8."
    )


def _check_limits(data: bytes, sheet_name: str | None, name: str) -> dict[str, Extent]:
    if not data.startswith(ZIP_SIGNATURE):
        return {}
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(part.file_size for part in archive.infolist()) > limits.get_max_decompressed_size(
        len(data)
    ):
        raise TextclsError(f"{limits.describe_decompression_limit(name)} Export it as CSV.")
    extents = scan_extents(archive, sheet_name)
    for title, extent in extents.items():
        is_too_large = extent.row_count * extent.column_count > limits.MAX_SHEET_CELLS
        if is_too_large and sheet_name in (None, title):
            raise TextclsError(
                f"The sheet {title!r} of {name} reaches to {extent.format_last_cell()}, past the "
                f"limit of {limits.MAX_SHEET_CELLS:,} cells. Delete the cells outside the table, "
                "choose another sheet with --option sheet=NAME, or export it as CSV."
            )
    return extents


def _load_rows(sheet: Any, extent: Extent, context: ReadContext) -> list[list[Any]]:
    """Return the rows, copying a vertically merged cell into each non-empty row that it spans."""
    from python_calamine import CalamineError

    rows, merges = sheet.to_python(skip_empty_area=False), extent.merges
    with suppress(CalamineError):
        merges = merges or sheet.merged_cell_ranges or []
    for (top, left), (bottom, _) in merges:
        below = [row for row in rows[top + 1 : bottom + 1] if not grid.is_blank_row(row)]
        if below and left < len(rows[top]) and not grid.is_header(rows[top], context):
            for row in below:
                row[left] = rows[top][left]
    return rows


def _has_header(rows: list[list[Any]], context: ReadContext) -> bool:
    if context.settings.columns:
        return bool(rows)
    return any(grid.is_header(row, context) for row in rows[: grid.HEADER_WITHIN])


def _convert_cell(cell: Any) -> Any:
    """Excel has no integers, and Calamine gives an empty cell as an empty string."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == "" else cell
