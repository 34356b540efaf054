"""The extent of each sheet of a workbook, from its XML.

Calamine allocates every cell from A1 to the last value, so the extent must be known beforehand.
An .xls file needs no scan: its format allows 65,536 rows of 256 columns.
"""

import re
import zipfile
from dataclasses import dataclass, field
from functools import reduce
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat

Merge = tuple[tuple[int, int], tuple[int, int]]  # its first and last row and column

_CELL_WITH_VALUE = re.compile(
    rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)([0-9]+)["'][^>]*(?<!/)>(?!</)"""
)
_CHUNK_SIZE = 1 << 22


@dataclass
class Extent:
    row_count: int = 0
    column_count: int = 0
    merges: list[Merge] = field(default_factory=list)  # of .ods, which Calamine cannot see

    def format_last_cell(self) -> str:
        letters, number = "", self.column_count
        while number:
            number, remainder = divmod(number - 1, 26)
            letters = chr(ord("A") + remainder) + letters
        return f"{letters}{self.row_count}"


def scan_extents(archive: zipfile.ZipFile, sheet_name: str | None) -> dict[str, Extent]:
    """Scan the named sheet, or all."""
    if "content.xml" in archive.namelist():
        with archive.open("content.xml") as content:
            return _OdsScanner(content).extents
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {item.get("Id"): item.attrib["Target"] for item in relationships}
    members, extents = {name.lower(): name for name in archive.namelist()}, {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if sheet_name in (None, sheet.get("name")):
            target = targets[next(v for key, v in sheet.items() if key.endswith("}id"))]
            with archive.open(
                members["xl/" + target.lower().lstrip("/").removeprefix("xl/")]
            ) as part:
                extents[sheet.attrib["name"]] = _scan_worksheet(part)
    return extents


def _scan_worksheet(part: IO[bytes]) -> Extent:
    extent, tail = Extent(), b""
    while chunk := part.read(_CHUNK_SIZE):
        if references := _CELL_WITH_VALUE.findall(tail + chunk):
            columns, rows = zip(*references, strict=True)
            numbers = (reduce(lambda n, letter: 26 * n + letter - 64, c, 0) for c in set(columns))
            extent.column_count = max(extent.column_count, *numbers)
            extent.row_count = max(extent.row_count, *map(int, set(rows)))
        tail = chunk[-1000:]
    return extent


class _OdsScanner:
    def __init__(self, content: IO[bytes]) -> None:
        self.extents: dict[str, Extent] = {}
        self._extent, self._row, self._next_row, self._column = Extent(), 0, 0, 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        parser.ParseFile(content)

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        def get_count(name: str) -> int:
            return int(attributes.get(f"table:number-{name}", 1))

        if tag == "table:table":
            self._extent = self.extents.setdefault(attributes.get("table:name", ""), Extent())
            self._next_row = 0
        elif tag == "table:table-row":
            self._row, self._column = self._next_row, 0
            self._next_row += get_count("rows-repeated")
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            if (span := get_count("rows-spanned")) > 1:
                first = (self._row, self._column)
                self._extent.merges.append((first, (self._row + span - 1, self._column)))
            self._column += get_count("columns-repeated")
            if any(name.startswith("office:") for name in attributes):
                self._extent.row_count = self._next_row
                self._extent.column_count = max(self._extent.column_count, self._column)
