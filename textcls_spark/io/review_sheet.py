"""A sheet of documents for a person to label and `train` to read back."""

import io
from collections.abc import Sequence
from typing import Any, NoReturn

from textcls_spark.files import FileSystem
from textcls_spark.io.columns import find_column
from textcls_spark.io.committer import FileCommitter

MAX_CELL_LENGTH = 32_767
SELECTION = "selection"  # the column that says why a row is in the sheet
RANDOM = "random"
SELECTION_KINDS = (RANDOM, "uncertain", "diverse")
ERROR_PROBABILITY = "error_probability"
SUGGESTIONS = ("suggestion", "suggestion 2", "suggestion 3")


class SheetCommitter(FileCommitter):
    def __init__(self, files: FileSystem, path: str) -> None:
        super().__init__(files, path, _is_unfilled_sheet)

    def _refuse_target(self, reason: str) -> NoReturn:
        super()._refuse_target(f"{reason}, and perhaps holds labels that someone filled in")


def build_review_sheet(
    names: Sequence[str], rows: Sequence[Sequence[Any]], label_col: str, classes: Sequence[str]
) -> bytes:
    """Return XLSX bytes. All but floats is text, so IDs keep digits and no formula runs."""
    from xlsxwriter import Workbook

    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        sheet, choices = book.add_worksheet("review"), book.add_worksheet("classes")
        text_format = book.add_format({"num_format": "@", "valign": "top"})
        number_format = book.add_format({"num_format": "0.00", "valign": "top"})
        sheet.set_column(0, len(names), 22, text_format)
        sheet.freeze_panes(1, 0)
        for row_index, row in enumerate([[*names, label_col], *rows]):
            for column_index, value in enumerate(row):
                if isinstance(value, float):
                    sheet.write_number(row_index, column_index, value, number_format)
                elif value:
                    sheet.write_string(
                        row_index, column_index, value[:MAX_CELL_LENGTH], text_format
                    )
        for row_index, name in enumerate(classes):
            choices.write_string(row_index, 1, name, text_format)
        validation = {"validate": "list", "source": f"=classes!$B$1:$B${len(classes)}"}
        sheet.data_validation(
            1, len(names), len(rows) + 1, len(names), {**validation, "show_error": False}
        )
    return file.getvalue()


def _is_unfilled_sheet(workbook: bytes) -> bool:
    """Whether it is provably a review sheet in which nothing follows the suggestions."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(workbook))
        if book.sheet_names != ["review", "classes"]:
            return False
        names, *rows = book.get_sheet_by_name("review").to_python()
        first = names.index(SUGGESTIONS[-1]) + 1
    except (CalamineError, ValueError):
        return False
    return all(cell == "" for row in rows for cell in row[first:])


def has_review_columns(columns: Sequence[str]) -> bool:
    has_score = any(find_column(columns, name) for name in ("confidence", ERROR_PROBABILITY))
    return has_score and all(find_column(columns, name) for name in SUGGESTIONS[:2])
