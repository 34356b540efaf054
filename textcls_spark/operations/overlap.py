"""Texts that occur, or nearly occur, in two inputs, and texts that have two labels."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import attrgetter

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.engine.table import Table
from textcls_spark.features.documents import Documents, RowMetadata, segment_batches
from textcls_spark.io.batches import set_columns
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.labelled import SCHEMA
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.io.texts import hash_texts
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.training.components import link_keys
from textcls_spark.training.near_duplicates import find_near_duplicates

IN_TRAINING = "in_training"
_MARKED_FIELDS = [*SCHEMA, pa.field(IN_TRAINING, pa.bool_())]
_KEYED_TEXT_FIELDS = ["text", "hash", "split_key"]
_TRAINING_KEY = -(2**63)  # All training rows are one node, which is the smallest of its component.
_LABEL_KEY_FIELDS = [pa.field("hash", pa.int64()), pa.field("label_key", pa.int64())]


def mark_training_texts(test_rows: Table, training: LabelledInput) -> Table:
    """Return `test_rows` with the column IN_TRAINING: whether `training` has the same text."""
    test_rows = test_rows.map_batches(partial(map, _flag_test_rows), _MARKED_FIELDS)
    hash_rows = training.build_rows("digest").map_batches(
        partial(map, _keep_hashes), _MARKED_FIELDS
    )
    grouped = test_rows.append_rows(hash_rows).group_rows("hash")
    return grouped.map_batches(partial(map, _mark_test_rows), _MARKED_FIELDS)


def count_conflicts(inputs: Sequence[LabelledInput]) -> int:
    """Return the number of texts that appear with more than one set of labels."""
    tables = [
        labelled.build_rows("digest").map_batches(_compute_label_keys, _LABEL_KEY_FIELDS)
        for labelled in inputs
    ]
    grouped = reduce(lambda first, second: first.append_rows(second), tables).group_rows("hash")
    return grouped.to_blocks().map(_count_conflicting_hashes).tree_reduce(sum)


def _flag_test_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    return set_columns(batch, {IN_TRAINING: pa.repeat(False, len(batch))})


def _keep_hashes(batch: pa.RecordBatch) -> pa.RecordBatch:
    hashes = batch["hash"].unique()
    columns = {field.name: pa.nulls(len(hashes), field.type) for field in SCHEMA}
    flags = pa.repeat(True, len(hashes))
    return pa.RecordBatch.from_pydict(columns | {"hash": hashes, IN_TRAINING: flags})


def _mark_test_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    hashes, is_training = np.array(batch["hash"]), np.array(batch[IN_TRAINING], np.bool_)
    in_training = pa.array(np.isin(hashes, hashes[is_training]))
    return set_columns(batch, {IN_TRAINING: in_training}).filter(~is_training)


def _compute_label_keys(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A key is the sum of the labels' hashes, so their order does not matter."""
    for batch in batches:
        label_counts = np.array(batch["labels"].value_lengths().fill_null(0))
        sums = compute_offsets(hash_texts(batch["labels"].flatten()))
        label_keys = np.diff(sums[compute_offsets(label_counts)])
        is_used = (label_counts > 0) & (np.array(batch["size"].fill_null(0)) > 0)
        is_used &= np.array(batch["skipped"].is_null(), np.bool_)
        columns = {"hash": batch["hash"], "label_key": label_keys}
        yield pa.RecordBatch.from_pydict(columns).filter(is_used)


def _count_conflicting_hashes(batch: pa.RecordBatch) -> int:
    hashes, label_keys = np.array(batch["hash"]), np.array(batch["label_key"])
    _, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return len(np.unique(hashes[label_keys != label_keys[first_rows][inverse]]))


def find_near_training_hashes(
    test_rows: Table, training: LabelledInput, analyzer: Analyzer, decoder: Decoder
) -> Array:
    """Return the hashes of the test texts that nearly repeat a training text."""
    rows = test_rows.map_batches(partial(_key_texts, False), _KEYED_TEXT_FIELDS).append_rows(
        training.build_rows("full").map_batches(partial(_key_texts, True), _KEYED_TEXT_FIELDS)
    )
    blocks = rows.to_blocks().map_partitions(partial(_segment_texts, analyzer, decoder))
    documents, row_counts = blocks.cache_and_summarize(attrgetter("rows.row_count"))
    if not sum(row_counts):
        return np.empty(0, np.int64)
    components = link_keys(find_near_duplicates(documents, sum(row_counts), _describe_rows)[..., 0])
    return components.keys[components.values == _TRAINING_KEY]


def _key_texts(is_training: bool, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        keys = pa.repeat(_TRAINING_KEY, len(batch)) if is_training else batch["hash"]
        keyed = set_columns(batch.select(["text", "hash"]), {"split_key": keys})
        yield keyed.filter(np.array(batch["size"].fill_null(0)) > 0)


def _segment_texts(
    analyzer: Analyzer, decoder: Decoder, batches: Iterator[pa.RecordBatch]
) -> Iterator[Documents]:
    parts = (
        (
            decoder.decode_strings(batch["text"]),
            RowMetadata.build_unlabelled(np.array(batch["hash"]), np.array(batch["split_key"])),
        )
        for batch in filter(len, batches)
    )
    return segment_batches(analyzer, parts)


def _describe_rows(rows: RowMetadata) -> Array:
    return np.stack([rows.split_keys, rows.hashes], axis=1)
