"""Later rows correct the labels of the earlier rows that have their ids."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.engine.table import Table
from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import set_columns
from textcls_spark.io.labelled import CORRECTION, SCHEMA, UNMATCHED_CORRECTION
from textcls_spark.io.texts import hash_texts

_KEY, _IS_CORRECTION = "key", "is_correction"
_TIE_BREAKERS = (_IS_CORRECTION, "hash", "id", "labels", "weight", "split_key", "is_targeted")


def apply_corrections(earlier: Table, later: Table, later_name: str) -> Table:
    """Known ids take the later label and keep their text. Other rows of `later` are added."""
    fields = [*SCHEMA, pa.field(_KEY, pa.int64()), pa.field(_IS_CORRECTION, pa.bool_())]
    keyed = earlier.map_batches(partial(_add_keys, False), fields)
    keyed = keyed.append_rows(later.map_batches(partial(_add_keys, True), fields))
    grouped = keyed.group_rows(_KEY, _TIE_BREAKERS)
    return grouped.map_batches(partial(map, partial(_correct_batch, later_name)), list(SCHEMA))


def _add_keys(is_correction: bool, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A row with no id goes by its text's hash, so that such rows do not form one group."""
    for batch in batches:
        keys = pc.if_else(batch["id"].is_valid(), hash_texts(batch["id"]), batch["hash"])
        yield set_columns(batch, {_KEY: keys, _IS_CORRECTION: pa.repeat(is_correction, len(batch))})


def _correct_batch(later_name: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    """`batch` holds all the rows of each of its ids."""
    is_correction = np.array(batch[_IS_CORRECTION], np.bool_)
    has_id, has_labels, has_text, is_skipped = (
        np.array(batch[name].is_valid(), np.bool_) for name in ("id", "labels", "text", "skipped")
    )
    id_indices = np.array(batch["id"].dictionary_encode().indices.fill_null(0))
    is_filled, is_earlier = is_correction & has_id & has_labels, ~is_correction & has_id
    is_corrected = is_earlier & np.isin(id_indices, id_indices[is_filled])
    is_document = is_corrected & has_text & ~is_skipped
    _check_unique_documents(batch.filter(is_document), id_indices[is_document])
    is_applied = is_filled & np.isin(id_indices, id_indices[is_corrected])
    _check_unique_labels(batch.filter(is_applied), later_name)

    correction_rows = np.zeros(len(batch), np.int64)  # by index of id
    correction_rows[id_indices[is_applied]] = np.flatnonzero(is_applied)
    label_rows = np.where(is_corrected, correction_rows[id_indices], np.arange(len(batch)))
    is_matched = is_filled & np.isin(id_indices, id_indices[is_document])
    reasons = pc.if_else(is_filled & ~has_text, UNMATCHED_CORRECTION, batch["skipped"])
    changes = {
        name: batch[name].take(label_rows)
        for name in ("labels", "list_length", "null_marker", "is_later")
    }
    # A row that was labelled before its correction is still part of the first input's sample.
    changes["is_targeted"] = pc.if_else(
        has_labels, batch["is_targeted"], batch["is_targeted"].take(label_rows)
    )
    changes["skipped"] = pc.if_else(is_matched, CORRECTION, reasons)
    return set_columns(batch.select(SCHEMA.names), changes)


def _check_unique_documents(documents: pa.RecordBatch, id_indices: Array) -> None:
    """Refuse an id that different texts share, unless it is a digest of the text."""
    hashes = np.array(documents["hash"])
    _, first_rows, inverse = np.unique(id_indices, return_index=True, return_inverse=True)
    shared_ids = documents["id"].filter(hashes != hashes[first_rows][inverse]).to_pylist()
    if shared_ids := [name for name in shared_ids if not name.startswith("text ")]:
        raise TextclsError(
            f"A correction names the id {shared_ids[0]}, which different documents share. Give "
            "--id-col unique ids; Excel rounds long ones unless their column is formatted as text."
        )


def _check_unique_labels(corrections: pa.RecordBatch, later_name: str) -> None:
    labels_by_id: dict[str, set[str]] = {}
    for row in corrections.select(["id", "labels"]).to_pylist():
        if labels_by_id.setdefault(row["id"], labels := set(row["labels"])) != labels:
            raise TextclsError(
                f"{later_name} has two different labels for this id; keep one: {row['id']}"
            )
