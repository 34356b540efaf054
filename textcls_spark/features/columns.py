"""The user's feature columns: numbers, categories, and arrays such as embeddings.

Whatever its type in the source, a cell travels as bytes: its text, or _ARRAY_TAG and float32s. A
row's cells form one list of alternating names and values, so one schema serves any columns.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.errors import TextclsError
from textcls_spark.features.dense import FeatureColumn
from textcls_spark.features.mllib_vectors import is_vector_type, parse_vectors

CELLS_TYPE = pa.list_(pa.binary())
NUMBER_PATTERN = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
MAX_CATEGORIES, MAX_ARRAY_WIDTH = 10_000, 4096
_MAX_NUMERIC_CATEGORIES = 50  # So few distinct integers may be codes, and are used both ways.
_MIN_NUMBER_SHARE = 0.9  # Above it, the cells that are no numbers are probably mistakes.
_ARRAY_TAG = b"\xff"  # never in UTF-8
_NULL_PATTERN = r"(?i)^(|nan|null|none|<na>|n/a|#n/a|\\N|(?-i:NA))$"


def convert_columns(columns: Any, names: Sequence[str], row_count: int) -> dict[str, pa.Array]:
    """Return the columns `names` of a mapping or a DataFrame of Python values."""
    arrays = {}
    for name in names:
        if columns is None or name not in columns:
            raise TextclsError(
                f"The model needs the feature column {name!r}. In Python, give it in `columns`."
            )
        values = [v.tolist() if isinstance(v, np.ndarray) else v for v in columns[name]]
        try:
            arrays[name] = pa.array(values, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # Mixed types read as they would from CSV.
            arrays[name] = pa.array([str(value) for value in values])
        if len(values) != row_count:
            raise TextclsError(
                f"There are {row_count:,} texts and {len(values):,} values of {name!r}. Give one "
                "for each text."
            )
    return arrays


def pack_cells(columns: Mapping[str, pa.Array]) -> pa.Array:
    """Return each row's list of names and cells. Strings must be valid UTF-8."""
    parts: list[pa.Array] = []
    for name, column in columns.items():
        parts += pa.repeat(name.encode(), len(column)), _normalize_cells(name, column)
    row_count = len(parts[0])
    order = np.arange(len(parts) * row_count).reshape(len(parts), row_count).T.ravel()
    offsets = pa.array(np.arange(row_count + 1) * len(parts), pa.int32())
    return pa.ListArray.from_arrays(offsets, pa.concat_arrays(parts).take(order))


def encode_cells(columns: Sequence[FeatureColumn], cells: pa.Array) -> Array:
    """Return [rows, features]: each column's values, then each category index. NaN is missing."""
    values, codes = [], []
    for column in columns:
        column_cells = _select_cells(cells, column.name)
        widths = _get_array_widths(column_cells)
        if (is_wrong := (widths >= 0) & (widths != column.array_width)).any():
            found = f"an array of {widths[is_wrong][0]}" if widths[is_wrong][0] else "one value"
            raise _build_mismatch_error(column, found)
        if column.array_width:
            values.append(np.full((len(cells), column.array_width), np.nan, np.float32))
            data = b"".join(cell[1:] for cell in column_cells.drop_null().to_pylist())
            values[-1][widths > 0] = np.frombuffer(data, np.float32).reshape(-1, column.array_width)
            continue
        texts = column_cells.cast(pa.string())
        if column.is_number:
            if len(others := texts.filter(pc.invert(_match_numbers(texts)))):
                raise _build_mismatch_error(column, repr(others[0].as_py()[:40]))
            numbers = np.array(texts.cast(pa.float64()), float)[:, None]
            values.append(np.sign(numbers) * np.log1p(np.abs(numbers)))  # against heavy tails
        if column.categories:
            indices = pc.index_in(texts, pa.array(column.categories, pa.string()))
            codes.append(np.array(indices, float)[:, None])
    return np.hstack([*values, *codes], dtype=np.float32)


class ColumnSummary(NamedTuple):
    """What the cells of one column say about its kind. Summaries add up in any order."""

    name: str
    width_counts: Counter[int]  # of the non-null cells; 0 stands for a scalar
    text_counts: Counter[str] | None  # None beyond MAX_CATEGORIES
    number_count: int
    other_examples: list[str]  # at most one scalar that is no number

    @classmethod
    def from_cells(cls, name: str, cells: pa.Array) -> ColumnSummary:
        column_cells = _select_cells(cells, name).drop_null()
        widths = _get_array_widths(column_cells)
        texts = column_cells.filter(widths == 0).cast(pa.string())
        distinct, counts = (part.to_pylist() for part in pc.value_counts(texts).flatten())
        others = texts.filter(pc.invert(_match_numbers(texts)))
        return cls(
            name,
            Counter(widths.tolist()),
            Counter(dict(zip(distinct, counts, strict=True))),
            len(texts) - len(others),
            [pc.min(others).as_py()] if len(others) else [],
        )

    @classmethod
    def merge_parts(cls, parts: Sequence[ColumnSummary]) -> ColumnSummary:
        width_counts, text_counts = Counter[int](), Counter[str]()
        for part in parts:
            width_counts.update(part.width_counts)
            text_counts.update(part.text_counts)
        is_complete = all(part.text_counts is not None for part in parts)
        return cls(
            parts[0].name,
            width_counts,
            text_counts if is_complete and len(text_counts) <= MAX_CATEGORIES else None,
            sum(part.number_count for part in parts),
            sorted(example for part in parts for example in part.other_examples)[:1],
        )

    def infer_column(self, source: str) -> FeatureColumn:
        def build_error(problem: str) -> TextclsError:
            return TextclsError(
                f"The column {self.name!r} of {source} {problem}. Correct it, or leave it out of "
                "--feature-cols."
            )

        if len(widths := sorted(self.width_counts)) != 1:
            lengths = " and ".join(str(width or 1) for width in widths[:5])
            raise build_error(f"has cells of {lengths} values" if widths else "has no value")
        if widths[0] > MAX_ARRAY_WIDTH:
            raise build_error(f"has arrays of {widths[0]:,}; the limit is {MAX_ARRAY_WIDTH:,}")
        if widths[0]:
            return FeatureColumn(self.name, widths[0], False, ())
        counts = self.text_counts
        # A value in a single row teaches nothing, and could be private.
        categories = tuple(sorted(text for text, count in (counts or {}).items() if count > 1))
        has_few_values = counts is not None and len(counts) <= _MAX_NUMERIC_CATEGORIES
        if not self.other_examples:
            are_codes = has_few_values and not any("." in text for text in counts or ())
            return FeatureColumn(self.name, 0, True, categories if are_codes else ())
        if self.number_count > _MIN_NUMBER_SHARE * self.width_counts[0] and not has_few_values:
            raise build_error(f"has numbers, and also {self.other_examples[0][:40]!r}")
        if not categories:
            raise build_error(f"has no value twice, or over {MAX_CATEGORIES:,} distinct values")
        return FeatureColumn(self.name, 0, False, categories)


def _build_mismatch_error(column: FeatureColumn, found: str) -> TextclsError:
    expected = "a number" if column.is_number else "a category"
    expected = f"an array of {column.array_width}" if column.array_width else expected
    return TextclsError(
        f"The feature column {column.name!r} has {found} where the model expects {expected}. "
        "Correct the input, or train again."
    )


def _normalize_cells(name: str, column: pa.Array) -> pa.Array:
    try:
        if is_vector_type(column.type):
            return _pack_vectors(column)
        if pa.types.is_nested(column.type):
            return _pack_lists(column.cast(pa.list_(pa.float32()), safe=False))
        return _normalize_scalars(column.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, ValueError, TypeError) as error:
        raise TextclsError(
            f"The feature column {name!r} must hold numbers, categories or arrays of numbers "
            f"({error!s:.100}). Convert it, or leave it out of --feature-cols."
        ) from None


def _normalize_scalars(texts: pa.Array) -> pa.Array:
    """A number or an array reads the same from a CSV file as from a typed one."""
    texts = pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), r"^(-?[0-9]+)\.0+$", r"\1")
    is_boolean = pc.match_substring_regex(texts, "(?i)^(true|false)$")
    texts = pc.if_else(is_boolean, pc.utf8_lower(texts), texts)
    texts = pc.if_else(pc.match_substring_regex(texts, _NULL_PATTERN), None, texts)
    is_array = pc.match_substring_regex(texts, r"^\[[-+.,\seE0-9]*\]$").fill_null(False)
    if not is_array.true_count:
        return texts.cast(pa.binary())
    lists = [text and _parse_array(text) for text in pc.if_else(is_array, texts, None).to_pylist()]
    arrays = _pack_lists(pa.array(lists, pa.list_(pa.float32())))
    return pc.if_else(is_array, arrays, texts.cast(pa.binary()))


def _parse_array(text: str) -> list[float]:
    return list(map(float, text[1:-1].replace(",", " ").split()))


def _pack_lists(lists: pa.Array) -> pa.Array:
    values = np.array(lists.flatten(), np.float32)
    ends = np.cumsum(lists.value_lengths().fill_null(0).to_numpy()).tolist()
    cells = (values[start:stop].tobytes() for start, stop in pairwise([0, *ends]))
    return pa.array([_ARRAY_TAG + cell if cell else None for cell in cells], pa.binary())


def _pack_vectors(column: pa.Array) -> pa.Array:
    if not len(vectors := column.drop_null()):
        return pa.nulls(len(column), pa.binary())
    first = vectors[0].as_py()
    if (width := first["size"] or len(first["values"])) > MAX_ARRAY_WIDTH:
        raise ValueError(f"a vector has {width:,} values; the limit is {MAX_ARRAY_WIDTH:,}")
    rows = zip(parse_vectors(column, width).to_scipy().toarray(), column.is_valid(), strict=True)
    cells = [_ARRAY_TAG + row.tobytes() if is_valid.as_py() else None for row, is_valid in rows]
    return pa.array(cells, pa.binary())


def _select_cells(cells: pa.Array, name: str) -> pa.Array:
    """Return each row's cell of the column `name`; null if the row lacks that column."""
    items, indices = cells.flatten(), np.full(len(cells), -1)
    names = items.take(np.arange(0, len(items), 2))
    (pairs,) = np.nonzero(np.array(pc.equal(names, name.encode()), np.bool_))
    ends = np.cumsum(cells.value_lengths().fill_null(0).to_numpy())
    indices[ends.searchsorted(2 * pairs, "right")] = 2 * pairs + 1
    return items.take(pa.array(indices, mask=indices < 0))


def _get_array_widths(cells: pa.Array) -> Array:
    """Return each array's length, 0 for a scalar and -1 for null."""
    is_array = pc.equal(pc.binary_slice(cells, 0, 1), _ARRAY_TAG)
    return np.array(pc.if_else(is_array, pc.divide(pc.binary_length(cells), 4), 0).fill_null(-1))


def _match_numbers(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(texts, NUMBER_PATTERN)
