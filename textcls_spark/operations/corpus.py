"""Labelled rows become cached blocks of term counts. Text is segmented here, once a run."""

import math
from collections.abc import Iterator
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.classifiers.learners import apply_learner_defaults, check_learner_options
from textcls_spark.engine.blocks import Blocks
from textcls_spark.errors import TextclsError
from textcls_spark.features.dense import DenseTransformer
from textcls_spark.features.documents import Documents, RowMetadata, segment_batches
from textcls_spark.io.accounting import check_row_count
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.engine import Engine
from textcls_spark.io.labelled import select_used_rows
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.model.labels import Labels
from textcls_spark.model.model import Model
from textcls_spark.model.training_hashes import select_hashes
from textcls_spark.operations.classes import ClassSummary, summarize_classes
from textcls_spark.operations.dense import build_dense_transformer
from textcls_spark.operations.text_rules import build_analyzer, load_keywords
from textcls_spark.progress import StageTimer
from textcls_spark.settings import Settings
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.strings import StringArray
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.pipeline import train_pipeline

_ENCODED_ROWS_PER_TASK = 10_000
_MAX_SHORT_BYTES = 3000  # Above this mean document size, character n-grams only cost time.


def train_on_input(engine: Engine, labelled: LabelledInput, settings: Settings) -> Model:
    """Run all of `train` but its reading and saving, for the estimators."""
    settings = apply_learner_defaults(load_keywords(engine, settings))
    check_learner_options(settings, labelled.description.has_pool)
    classes = summarize_classes(labelled, settings.input, None, list(settings.keywords.words))
    return train_pipeline(load_corpus(engine, labelled, classes, settings), settings, StageTimer())


def load_corpus(
    engine: Engine, labelled: LabelledInput, classes: ClassSummary, settings: Settings
) -> Corpus:
    counts, document_count = classes.label_statistics, classes.statistics.document_count
    text_bytes = counts.text_bytes
    mean_bytes = text_bytes / document_count
    if counts.pool_count < document_count:  # The pool must not change the model without it.
        mean_bytes = (text_bytes - counts.pool_bytes) / (document_count - counts.pool_count)
    analyzer = build_analyzer(engine, settings, mean_bytes < _MAX_SHORT_BYTES)
    dense = build_dense_transformer(labelled, settings)
    decoder = Decoder(labelled.name, settings.input.encoding)
    batches = labelled.build_rows("full").to_blocks()
    batches = batches.map_partitions(partial(select_used_rows, classes.rules))
    if dense and dense.encoder:
        batches = _spread_rows(batches, document_count)
    documents, summaries = batches.map_partitions(
        partial(_segment_rows, analyzer, dense, classes.labels, decoder)
    ).cache_and_summarize(partial(_summarize_block, document_count))
    row_counts, nnz, hashes = zip((0, 0, np.empty(0, np.uint32)), *summaries, strict=True)
    check_row_count(labelled.name, document_count, sum(row_counts))
    return Corpus(
        documents,
        analyzer,
        classes.labels,
        classes.statistics,
        text_bytes,
        sum(nnz),
        engine.get_max_task_nnz(settings.run.task_memory),
        np.unique(np.concatenate(hashes)),
        dense and dense.fit_scales(documents, document_count),
    )


def build_row_metadata(batch: pa.RecordBatch, labels: Labels, source: str) -> RowMetadata:
    label_lists, hashes = batch["labels"], batch["hash"]
    names = label_lists.flatten().dictionary_encode()
    class_indices = np.array(labels.find_indices(names.dictionary.to_pylist()), np.int64)
    if (class_indices < 0).any():
        raise TextclsError(f"{source} gained a label during the run. Run the job again.")
    return RowMetadata(
        compute_offsets(label_lists.value_lengths().fill_null(0).to_numpy()),
        class_indices[names.indices.to_numpy()],
        np.array(batch["weight"]),
        np.array(hashes),
        np.array(batch["split_key"].fill_null(hashes)),
        np.array(batch["is_targeted"].fill_null(True), np.bool_),
        np.empty((len(batch), 0), np.float32),
    )


def _spread_rows(batches: Blocks[pa.RecordBatch], row_count: int) -> Blocks[pa.RecordBatch]:
    """Encoding costs far more than a shuffle, so even one small file should use every core."""
    task_count = batches.parallelism * math.ceil(
        row_count / _ENCODED_ROWS_PER_TASK / batches.parallelism
    )
    routed = batches.map_partitions(partial(_route_rows, task_count))
    return routed.shuffle_by_task(task_count).map(itemgetter(1))


def _route_rows(
    task_count: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        tasks = np.array(batch["hash"]) % task_count
        yield from ((task, batch.filter(tasks == task)) for task in np.unique(tasks).tolist())


def _summarize_block(document_count: int, block: Documents) -> tuple[int, int, Array]:
    hashes = select_hashes(block.rows.hashes[block.rows.label_row_indices], document_count)
    return block.rows.row_count, len(block.counts.terms), hashes


def _segment_rows(
    analyzer: Analyzer,
    dense: DenseTransformer | None,
    labels: Labels,
    decoder: Decoder,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[Documents]:
    def read_batch(batch: pa.RecordBatch) -> tuple[StringArray, RowMetadata]:
        texts = decoder.decode_strings(batch["text"])
        rows = build_row_metadata(batch, labels, decoder.name)
        if dense:
            rows = rows._replace(features=dense.compute_features(texts, batch["cells"]))
        return texts, rows

    return segment_batches(analyzer, map(read_batch, batches))
