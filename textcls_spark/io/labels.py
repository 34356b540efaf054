"""From label cells to lists of class names. Each distinct cell of a batch is parsed once."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array, compute_offsets, expand_row_indices
from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import encode_distinct, is_list, is_text
from textcls_spark.io.cells import unguard_formulas
from textcls_spark.io.decoding import Decoder
from textcls_spark.model.labels import MAX_LABEL_LENGTH

LABEL_COLUMN_HINT = "Check that --label-col names the labels and not the text."
LITERAL_LABELS_HINT = "If such a cell is the name of one class, give --literal-labels."
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
NULL_MARKERS = frozenset({
    "NULL", "Null", "null", "(null)", "(NULL)", "\\N", "None", "NaN", "nan", "NAN", "NaT", "NA",
    "N/A", "n/a", "<NA>", "#N/A", "#NULL!", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!",
})  # fmt: skip

_MAX_CELL_LENGTH = 100_000
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
_SPACE = re.compile(r"[^\S \t\n]")
_BRACKETED = re.compile(
    r"(?:c|list|set|array|Array|WrappedArray|ArraySeq)?(\(\[|[\[({])"
    r"(.*?)(?:\](?:, ?dtype=\S+)?\)|[\])}])",
    re.DOTALL,
)
_ITEM = (
    r"""u?'(?:[^'\\]|\\.)*'|u?"(?:[^"\\]|\\.)*"|"""
    r"[-+]?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?|(?i:true|false|null|none|nan)"
)
_ITEMS = re.compile(rf"[\s,]*(?:(?:{_ITEM})(?:[\s,，]+|$))*")
_INTERVAL = re.compile(r"\([^][()]*\]|\[[^][()]*\)")  # as pandas.cut names its bins
_INDICATORS = re.compile(r"[01](?:[ ,;|]+[01])+")


class LabelRules(NamedTuple):
    separator: str | None = None
    is_literal: bool = False
    known_names: frozenset[str] = frozenset()  # a model's classes, which are taken as they are


class CleanLabels(NamedTuple):
    names: pa.Array  # a list for each row; null if it is unlabelled
    list_lengths: pa.Array  # with repeats; null if the cell is no list
    null_markers: pa.Array  # the marker, if the cell is one


class _Cell(NamedTuple):
    names: list[str] | None
    is_list: bool = False
    null_marker: str | None = None


def clean_labels(column: pa.Array, rules: LabelRules, decoder: Decoder) -> CleanLabels:
    if not is_list(column.type):
        return _clean_cells(column, rules, decoder)
    items = _clean_cells(column.flatten(), rules._replace(separator=None), decoder).names
    item_lengths = items.value_lengths().fill_null(0).to_numpy()
    offsets = compute_offsets(item_lengths)[
        compute_offsets(column.value_lengths().fill_null(0).to_numpy())
    ]
    is_null = np.array(column.is_null(), np.bool_)
    return CleanLabels(
        deduplicate_lists(items.flatten(), expand_row_indices(offsets), is_null),
        pa.array(np.diff(offsets), pa.int32(), mask=is_null),
        pa.nulls(len(column), pa.string()),
    )


def deduplicate_lists(names: pa.Array, row_indices: Array, is_null: Array) -> pa.Array:
    """Return a list of distinct `names` for each row, given their ascending `row_indices`."""
    distinct, codes = encode_distinct(names)
    firsts = np.sort(np.unique(row_indices * len(distinct) + codes, return_index=True)[1])
    offsets = compute_offsets(np.bincount(row_indices[firsts], minlength=len(is_null)))
    return pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32()), names.take(firsts), mask=pa.array(is_null)
    )


def clean_name(name: str) -> str:
    """Return `name` without invisible characters and padding."""
    return unicodedata.normalize("NFC", _SPACE.sub(" ", _INVISIBLE.sub("", name))).strip()


def _clean_cells(column: pa.Array, rules: LabelRules, decoder: Decoder) -> CleanLabels:
    if is_text(column.type):
        column = unguard_formulas(decoder.decode_column(column))
    values, indices = encode_distinct(column)
    cells = [
        _parse_cell(_format_value(value, column.type), rules, decoder.name) for value in values
    ]
    names = [cell.names and list(dict.fromkeys(cell.names)) for cell in cells]
    if any(len(name) > MAX_LABEL_LENGTH for cell_names in names for name in cell_names or ()):
        raise TextclsError(
            f"{decoder.name} has a label longer than the limit of {MAX_LABEL_LENGTH} characters. "
            + LABEL_COLUMN_HINT
        )
    lengths = [len(cell.names or ()) if cell.is_list else None for cell in cells]
    return CleanLabels(
        pa.array(names, pa.list_(pa.string())).take(indices),
        pa.array(lengths, pa.int32()).take(indices),
        pa.array([cell.null_marker for cell in cells], pa.string()).take(indices),
    )


def _format_value(value: Any, kind: pa.DataType) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    return str(np.float32(value) if kind == pa.float32() else value)


def _parse_cell(text: str, rules: LabelRules, source: str) -> _Cell:
    if text.strip() in rules.known_names:
        return _Cell([text.strip()])
    if not (text := clean_name(text)):
        return _Cell(None)
    is_literal = rules.is_literal or text in rules.known_names or len(text) > _MAX_CELL_LENGTH
    if not is_literal and text in NULL_MARKERS:
        return _Cell(None, null_marker=text)
    if not is_literal and len(names := FASTTEXT_LABEL.findall(text)) > 1:
        return _Cell(names, is_list=True)
    items = None if is_literal else _parse_list(text, rules.separator, source)
    if items is None and not rules.separator:
        return _Cell([text])
    names = list(
        filter(None, map(clean_name, text.split(rules.separator) if items is None else items))
    )
    is_kept = (
        is_literal or name not in NULL_MARKERS or name in rules.known_names for name in names
    )
    return _Cell([name for name, keep in zip(names, is_kept, strict=True) if keep], is_list=True)


def _parse_list(text: str, separator: str | None, source: str) -> list[str] | None:
    """Return the items of a list as JSON, Python, NumPy, R or SQL print it; None for a name."""
    if _INDICATORS.fullmatch(text):
        return re.findall("[01]", text)
    if _INTERVAL.fullmatch(text) or not (match := _BRACKETED.fullmatch(text)):
        return None
    opening, body = match.groups()
    has_quoted_item = re.search(r"""(["']).*\1""", body) is not None
    is_parenthesised_word = opening == "(" and not has_quoted_item and body and "," not in body
    if _ITEMS.fullmatch(body) and not is_parenthesised_word:
        return list(map(_unquote_item, re.findall(_ITEM, body)))
    is_nested = re.search(r"[\[\]{}()]", body) is not None
    if separator and not (has_quoted_item or is_nested):
        return body.split(separator)
    is_mapping = opening == "{" and re.search("[:=]|->", body)
    if (
        has_quoted_item
        or is_mapping
        or (re.search("[,，]", body) and (not is_nested or body[0] in "[({"))
    ):
        raise TextclsError(
            f"{source} has the label {text[:60]!r}, which is a structure and not a name. Keep only "
            "the names in the label column, or give --label-separator for a list. "
            f"{LITERAL_LABELS_HINT}"
        )
    return None


def _unquote_item(item: str) -> str:
    if item[-1] in "'\"":
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError):
                return str(parse(item)).encode(errors="replace").decode()
    return item
