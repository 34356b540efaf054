"""Labelled rows with an auditor's verdicts, as an output table or as a review sheet's rows."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.engine.table import Table
from textcls_spark.io.batches import set_columns
from textcls_spark.io.counts import COUNTS, build_counts_column
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.labelled import CorpusRules, select_used_rows
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.io.review_sheet import ERROR_PROBABILITY, MAX_CELL_LENGTH
from textcls_spark.io.texts import format_text_id, hash_texts
from textcls_spark.model.columns import get_label_type
from textcls_spark.operations.corpus import build_row_metadata
from textcls_spark.text.strings import StringArray
from textcls_spark.training.auditing import Auditor

SORT_KEYS = ("priority", "hash", "tie")


def judge_labels(
    auditor: Auditor, labelled: LabelledInput, rules: CorpusRules, decoder: Decoder, has_text: bool
) -> Table:
    """Return a row for each used row. `text` is null unless `has_text`."""
    label_type = get_label_type(auditor.labels)
    label_type = label_type if auditor.noise_model else pa.list_(label_type)
    id_type = labelled.id_field.type if labelled.id_field else pa.string()
    schema = pa.schema(
        {
            "id": id_type if pa.types.is_integer(id_type) else pa.string(),
            "label": label_type,
            "suggestion": label_type,
            ERROR_PROBABILITY: pa.float64(),
            "text": pa.string(),
            "top_labels": pa.list_(pa.string()),
            **dict(zip(SORT_KEYS, (pa.float64(), pa.int64(), pa.int64()), strict=True)),
        }
    )
    judge = partial(_judge_batches, auditor, rules, decoder, schema, has_text)
    return labelled.build_rows("full").map_batches(judge, list(schema))


def add_verdict_counts(rows: Table) -> Table:
    return rows.map_batches(_append_counts, [*rows.columns, pa.field(COUNTS, pa.string())])


def count_verdicts(batch: pa.RecordBatch) -> Counter[str]:
    errors = np.array(batch[ERROR_PROBABILITY], float)
    return Counter(
        rows=len(batch), suspected=int((errors >= 0.5).sum()), unscored=int(np.isnan(errors).sum())
    )


def list_sheet_rows(verdicts: Table, max_count: int) -> list[dict[str, Any]]:
    batches = verdicts.sort_rows(SORT_KEYS, max_count).to_blocks().collect()
    rows = (row for batch in batches for row in batch.to_pylist())
    return [row for row in rows if row[ERROR_PROBABILITY] is not None]


def _append_counts(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        yield set_columns(batch, {COUNTS: build_counts_column(count_verdicts(batch), len(batch))})


def _judge_batches(
    auditor: Auditor,
    rules: CorpusRules,
    decoder: Decoder,
    schema: pa.Schema,
    has_text: bool,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    names = pa.array(auditor.labels.names)
    for batch in select_used_rows(rules, batches):
        rows = build_row_metadata(batch, auditor.labels, decoder.name)
        texts = decoder.decode_column(batch["text"])
        errors, predicted, top_classes = auditor.judge_rows(StringArray.from_arrow(texts), rows)
        is_unscored, ids = np.isnan(errors), batch["id"]
        if ids.null_count and pa.types.is_string(schema.field("id").type):
            ids = pc.coalesce(ids, pa.array(map(format_text_id, rows.hashes.tolist()), pa.string()))
        top_offsets = pa.array(np.arange(len(batch) + 1) * top_classes.shape[1], pa.int32())
        columns = [
            ids.cast(schema.field("id").type),
            _build_labels(
                auditor, rows.to_indicator_matrix(len(names)), np.zeros_like(is_unscored)
            ),
            _build_labels(auditor, predicted, is_unscored),
            pa.array(errors, mask=is_unscored),
            pc.utf8_slice_codeunits(texts, 0, MAX_CELL_LENGTH).cast(pa.string())
            if has_text
            else pa.nulls(len(batch), pa.string()),
            pa.ListArray.from_arrays(top_offsets, names.take(top_classes.ravel())),
            pa.array(np.where(is_unscored, 1, -errors)),
            batch["hash"],
            pa.array(hash_texts(ids)),
        ]
        yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _build_labels(auditor: Auditor, indicators: Array, null_mask: Array) -> pa.Array:
    values = pa.array(auditor.labels.values, get_label_type(auditor.labels))
    if auditor.noise_model:
        return values.take(pa.array(indicators.argmax(axis=1), mask=null_mask))
    offsets = compute_offsets(indicators.sum(axis=1))
    return pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32(), mask=np.append(null_mask, False)),
        values.take(np.nonzero(indicators)[1]),
    )
