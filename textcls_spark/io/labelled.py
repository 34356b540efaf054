"""The row rules of a labelled input: from the user's columns to one schema."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.engine.table import TEXT_HASH, TEXT_SIZE
from textcls_spark.features.columns import CELLS_TYPE, NUMBER_PATTERN
from textcls_spark.features.documents import WEIGHT_GRID
from textcls_spark.io.batches import is_text, match_pattern, set_columns
from textcls_spark.io.columns import PADDING
from textcls_spark.io.dates import compute_time_keys
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.feature_columns import read_cells
from textcls_spark.io.labels import LabelRules, clean_labels
from textcls_spark.io.review_sheet import RANDOM
from textcls_spark.io.texts import convert_to_strings, hash_texts, join_texts

CARRIED = "_textcls_carried"  # a column that passes through unchanged
NO_LABEL, EMPTY_TEXT = "no label", "empty text"
CORRECTION, UNMATCHED_CORRECTION = "applied as a correction", "correction for an unknown id"
MAX_BLANK_BYTES = 1000  # A longer blank text passes as a document with no terms.
MAX_WEIGHT = 1e12

SCHEMA = pa.schema(
    {
        "text": pa.string(),  # It may be invalid UTF-8.
        "size": pa.int64(),  # of the text, in bytes
        "hash": pa.int64(),  # of the text
        "labels": pa.list_(pa.string()),  # null if unlabelled
        "list_length": pa.int32(),  # null unless the cell is a list
        "null_marker": pa.string(),
        "weight": pa.float64(),  # null if invalid
        "split_key": pa.int64(),
        "id": pa.string(),
        "is_later": pa.bool_(),  # whether the label is from an input after the first
        "is_targeted": pa.bool_(),  # by a review sheet; null if the sheet marks no random rows
        "slice": pa.string(),
        "cells": CELLS_TYPE,  # of the feature columns
        "skipped": pa.string(),  # the reason
    }
)

_ISO_DATE = r"^([0-9]{4}-[0-9]{2})-[0-9]{2}([ T][0-9]{2}:.*)?$"
_TEXT_KEY_LENGTH = 30_000  # characters; a workbook's cell holds 32,767


class SourceColumns(NamedTuple):
    """The source's names for the columns that have a role."""

    text: tuple[str, ...] = ()
    label: str | None = None
    weight: str | None = None
    time: str | None = None
    group: str | None = None
    id: str | None = None
    selection: str | None = None  # of a review sheet
    slice: str | None = None
    features: tuple[tuple[str, str], ...] = ()  # pairs of a model's name and the source's

    def list_other_names(self) -> list[str]:
        """Return the names of all but the text columns."""
        return [*filter(None, self[1:-1]), *(name for _, name in self.features)]

    def list_names(self) -> list[str]:
        return list(dict.fromkeys([*self.text, *self.list_other_names()]))


class RowRules(NamedTuple):
    source: str
    encoding: str
    labels: LabelRules
    columns: SourceColumns
    is_later: bool = False
    is_keyed_by_text: bool = False  # The id is a digest of the text.
    is_review_sheet: bool = False


class CorpusRules(NamedTuple):
    """Rules that are derived from the entire input."""

    skips_empty_lists: bool = False
    weight_scale: float = 1.0


def normalize_rows(rules: RowRules, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Convert the source's columns to SCHEMA. With no label column, rows are used with no class."""
    decoder, names = Decoder(rules.source, rules.encoding), rules.columns
    for batch in filter(len, batches):
        nulls = pa.nulls(len(batch), pa.string())
        texts = join_texts(batch, names.text) if names.text else nulls
        is_digested = TEXT_HASH in batch.schema.names
        label_cells = batch[names.label] if names.label else nulls
        labels, list_lengths, null_markers = clean_labels(label_cells, rules.labels, decoder)
        ids = batch[names.id] if names.id else nulls
        columns = [
            texts,
            batch[TEXT_SIZE] if is_digested else pc.binary_length(texts).cast(pa.int64()),
            batch[TEXT_HASH] if is_digested else pa.array(hash_texts(texts)),
            labels if names.label else pa.repeat(pa.scalar([], pa.list_(pa.string())), len(batch)),
            list_lengths,
            null_markers,
            parse_weights(batch[names.weight]) if names.weight else pa.repeat(1.0, len(batch)),
            _compute_split_keys(batch, rules),
            clean_ids(
                compute_text_keys(texts, decoder) if rules.is_keyed_by_text else ids, decoder
            ),
            pa.repeat(rules.is_later, len(batch)),
            _find_targeted_rows(batch, rules),
            _format_slices(batch[names.slice], decoder) if names.slice else nulls,
            read_cells(batch, dict(names.features), decoder),
            nulls,
        ]
        carried = {name: batch[name] for name in batch.schema.names if name == CARRIED}
        yield set_columns(pa.RecordBatch.from_arrays(columns, schema=SCHEMA), carried)


def _find_targeted_rows(batch: pa.RecordBatch, rules: RowRules) -> pa.Array:
    if name := rules.columns.selection:
        return pa.array(~match_pattern(convert_to_strings(batch[name]), f"^{RANDOM}$"))
    return pa.repeat(pa.scalar(None if rules.is_review_sheet else False, pa.bool_()), len(batch))


def _format_slices(column: pa.Array, decoder: Decoder) -> pa.Array:
    """A date or a timestamp stands for its month."""
    names = pc.utf8_trim(decoder.decode_column(convert_to_strings(column)), PADDING).fill_null("")
    names = pc.replace_substring_regex(names, _ISO_DATE, r"\1")
    return pc.if_else(pc.equal(names, ""), "(none)", pc.utf8_slice_codeunits(names, 0, 200))


def _compute_split_keys(batch: pa.RecordBatch, rules: RowRules) -> pa.Array:
    if name := rules.columns.time:
        return compute_time_keys(batch[name], name, rules.source)
    if name := rules.columns.group:
        groups = convert_to_strings(batch[name])
        return pa.array(hash_texts(groups), mask=np.array(groups.is_null(), np.bool_))
    return pa.nulls(len(batch), pa.int64())


def apply_corpus_rules(rules: CorpusRules, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Give each unusable row its reason, and put the weights on WEIGHT_GRID."""
    is_unlabelled = np.array(batch["labels"].is_null(), np.bool_)
    if rules.skips_empty_lists:
        is_unlabelled |= np.array(batch["list_length"].fill_null(-1)) == 0
    reasons = pc.if_else(
        is_unlabelled, NO_LABEL, pc.if_else(_find_blank_texts(batch), EMPTY_TEXT, None)
    )
    weights = np.array(batch["weight"], float) * rules.weight_scale
    steps = np.where(weights > 0, np.maximum(np.rint(weights * WEIGHT_GRID), 1), weights)
    return set_columns(
        batch,
        {
            "skipped": pc.coalesce(batch["skipped"], reasons),
            "weight": pa.array(steps / WEIGHT_GRID),
        },
    )


def select_used_rows(
    rules: CorpusRules, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        batch = apply_corpus_rules(rules, batch)
        if used_count := batch["skipped"].null_count:
            yield batch if used_count == len(batch) else batch.filter(batch["skipped"].is_null())


def clean_ids(column: pa.Array, decoder: Decoder) -> pa.Array:
    """Return strings without what protects an id from Excel, or a fraction of zero."""
    if pa.types.is_floating(column.type):
        values = column.to_pylist()
        return pa.array([None if v is None or v != v else f"{v:.17g}" for v in values], pa.string())
    if not is_text(column.type):
        return convert_to_strings(column)
    ids = pc.utf8_trim(decoder.decode_column(column), PADDING)
    for pattern in (r'^="(.*)"$', r"^['`]([-=+@0-9].*)$", r"^(-?[0-9]+)\.0+$"):
        ids = pc.replace_substring_regex(ids, pattern, r"\1")
    return pc.if_else(pc.equal(ids, ""), None, ids)


def compute_text_keys(column: pa.Array, decoder: Decoder) -> pa.Array:
    """Return a digest of each text that survives its passage through a workbook."""

    def compute_key(text: str) -> str:
        visible = "".join(filter(str.isprintable, text[:_TEXT_KEY_LENGTH].replace("_x000D_", "")))
        return "text " + hashlib.sha256(visible.replace(" ", "")[:20_000].encode()).hexdigest()[:32]

    texts = decoder.decode_column(column).to_pylist()
    return pa.array([text and compute_key(text) for text in texts], pa.string())


def parse_weights(column: pa.Array) -> pa.Array:
    if is_text(column.type):
        column = pc.utf8_trim(column.cast(pa.string()), PADDING)
        column = pc.if_else(match_pattern(column, NUMBER_PATTERN), column, None)
    weights = np.array(column.cast(pa.float64(), safe=False), float)
    return pa.array(weights, mask=~((weights >= 0) & (weights < MAX_WEIGHT)))


def _find_blank_texts(batch: pa.RecordBatch) -> Array:
    sizes = np.array(batch["size"].fill_null(0))
    is_blank = match_pattern(batch["text"], f"^[{PADDING}]*$") & (sizes < MAX_BLANK_BYTES)
    return is_blank | (sizes == 0)
