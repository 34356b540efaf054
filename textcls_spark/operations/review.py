"""The rows that go into a review sheet. The driver receives a bounded sample of excerpts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.evaluation.calibration import MultilabelCalibration
from textcls_spark.evaluation.predictions import EMPTY, TOO_LONG, Predictions
from textcls_spark.features.documents import Documents, RowMetadata, segment_batches
from textcls_spark.io.cells import format_plain_cells
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.feature_columns import find_feature_columns, read_cells
from textcls_spark.io.review_sheet import MAX_CELL_LENGTH, SELECTION_KINDS
from textcls_spark.io.sources import Source
from textcls_spark.io.texts import hash_texts, join_texts
from textcls_spark.model.model import Model
from textcls_spark.text.strings import StringArray
from textcls_spark.training.review_selection import select_documents

_MIN_POOL_SIZE, _MAX_POOL_SIZE = 10_000, 200_000
_POOL_ROWS_PER_SHEET_ROW = 10
_EXCERPT_LENGTH = 500  # characters

_Pool = dict[int, tuple[float, str]]  # the margin and an excerpt, by the text's hash
_Cells = dict[int, list[str]]  # by the text's hash


def select_review_rows(
    source: Source, row_count: int, model: Model, shown: Sequence[str], max_count: int
) -> list[list[str]]:
    """Return the `shown` cells of each selected row of `source`, and then its kind of selection."""
    text_cols, decoder = (
        source.require_text_columns(),
        Decoder(source.name, source.settings.encoding),
    )
    seed = model.metadata["documents"]  # A retrained model draws other rows from the same input.
    pool_size = min(max(_MIN_POOL_SIZE, _POOL_ROWS_PER_SHEET_ROW * max_count), _MAX_POOL_SIZE)
    model = model.text_model  # No document is encoded for the selection.
    feature_cols = find_feature_columns(source.columns, model.feature_cols, source.name)
    read_cols = list(dict.fromkeys([*text_cols, *feature_cols.values()]))
    batches, rate = source.rows.select_columns(read_cols).to_blocks(), pool_size / max(row_count, 1)
    while True:  # Repeated and empty texts can leave too few distinct ones in a sample.
        sample_batch = partial(_sample_pool, model, text_cols, feature_cols, decoder, seed, rate)
        pool = batches.map(sample_batch).tree_reduce(_merge_by_minimum)
        if rate >= 1 or len(pool) >= pool_size / 2:
            break
        rate *= pool_size / max(len(pool), 1)
    if not pool:
        return []
    hashes = np.array(sorted(pool))
    hashes = hashes[np.argsort(hash_to_uniform(hashes, seed), kind="stable")]
    margins, excerpts = zip(*map(pool.__getitem__, hashes.tolist()), strict=True)
    documents = _segment_pool(model, hashes, excerpts)
    training_df = model.get_document_frequencies(documents.terms)
    selected = select_documents(documents, np.array(margins), training_df, max_count)
    hashes = hashes[[row for row, _ in selected]]
    rows = source.rows.select_columns(list(dict.fromkeys(shown))).prefilter_texts(text_cols, hashes)
    collect_cells = partial(_collect_cells, text_cols, shown, decoder, hashes)
    cells = rows.to_blocks().map(collect_cells).tree_reduce(_merge_by_minimum)
    return [
        [*cells[text_hash], SELECTION_KINDS[kind]]
        for text_hash, (_, kind) in zip(hashes.tolist(), selected, strict=True)
        if text_hash in cells  # A table can change between two passes.
    ]


def _segment_pool(model: Model, hashes: Array, excerpts: Sequence[str]) -> Documents:
    batch = StringArray.from_texts(excerpts), RowMetadata.build_unlabelled(hashes, hashes)
    return next(segment_batches(model.analyzer, [batch]))


def _sample_pool(
    model: Model,
    text_cols: list[str],
    feature_cols: dict[str, str],
    decoder: Decoder,
    seed: int,
    rate: float,
    batch: pa.RecordBatch,
) -> _Pool:
    texts = join_texts(batch, text_cols)
    hashes, rows = np.unique(hash_texts(texts), return_index=True)
    is_sampled = hash_to_uniform(hashes, seed) < rate
    hashes, texts = hashes[is_sampled], decoder.decode_column(texts.take(rows[is_sampled]))
    excerpts, pool = pc.utf8_slice_codeunits(texts, 0, _EXCERPT_LENGTH).to_pylist(), _Pool()
    cells = read_cells(batch, feature_cols, decoder).take(rows[is_sampled])
    for scored in model.score_strings(StringArray.from_arrow(texts), cells):
        margins, start = _compute_margins(model, scored.predictions).tolist(), scored.rows.start
        for row in np.flatnonzero(~np.isin(scored.predictions.status, (EMPTY, TOO_LONG))):
            pool[int(hashes[start + row])] = margins[row], excerpts[start + row]
    return pool


def _compute_margins(model: Model, predictions: Predictions) -> Array:
    """Return each row's distance from another prediction, which is 0 if it has no known term."""
    probabilities = predictions.conditional_probabilities[:, : len(model.labels.names)]
    if isinstance(model.calibration, MultilabelCalibration):
        margins = np.abs(probabilities - model.calibration.threshold).min(axis=1)
    else:
        margins = np.diff(np.sort(probabilities, axis=1)[:, -2:])[:, 0]
    return np.where(predictions.is_scored, margins, 0)


def _collect_cells(
    text_cols: list[str],
    shown: Sequence[str],
    decoder: Decoder,
    selected: Array,
    batch: pa.RecordBatch,
) -> _Cells:
    hashes = hash_texts(join_texts(batch, text_cols))
    rows = np.flatnonzero(np.isin(hashes, selected))
    columns = [
        format_plain_cells(batch[name].take(rows), decoder, MAX_CELL_LENGTH) for name in shown
    ]
    items = zip(hashes[rows].tolist(), *columns, strict=True)
    return _merge_by_minimum([{key: [cell or "" for cell in cells]} for key, *cells in items])


def _merge_by_minimum(parts: list[dict[int, Any]]) -> dict[int, Any]:
    """Of the rows that have one text, keep the same one in any order."""
    merged: dict[int, Any] = {}
    for key, value in (item for part in parts for item in part.items()):
        merged[key] = min(merged.get(key, value), value)
    return merged
