"""A model's predictions on labelled rows, summed where the rows are."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.classifiers.base import get_scoring_batch_size
from textcls_spark.errors import TextclsError
from textcls_spark.evaluation.metric_counts import MetricCounts, OutputSpec, TrueLabels
from textcls_spark.evaluation.metrics import compute_metrics
from textcls_spark.evaluation.misclassifications import Misclassification, Misclassifications
from textcls_spark.evaluation.predictions import Predictions
from textcls_spark.io.accounting import check_row_count
from textcls_spark.io.batches import encode_distinct, set_columns
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.label_statistics import LabelStatistics
from textcls_spark.io.labelled import EMPTY_TEXT, CorpusRules, apply_corpus_rules
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.io.texts import format_text_id
from textcls_spark.model.explanation import get_dag
from textcls_spark.model.labels import MAX_LABEL_LENGTH, Labels
from textcls_spark.model.model import Model, ScoredBatch
from textcls_spark.operations.classes import compute_label_statistics
from textcls_spark.operations.overlap import (
    IN_TRAINING,
    find_near_training_hashes,
    mark_training_texts,
)
from textcls_spark.settings import Settings
from textcls_spark.text.strings import StringArray

HEADLINE_METRICS = ("documents", "accuracy", "macro_f1", "micro_f1")
_THRESHOLD_METRICS = ("set_aside_rate", "answered_precision")
_MAX_SLICES = 1000
_MAX_EXCERPT_LENGTH = 100  # characters
_DISTINCT, _NEAR_DUPLICATE, _COPY = _OVERLAPS = range(3)  # relative to the training input
_OVERLAP_METRICS = (
    ("also_in_training", "not_in_training", _COPY),
    ("near_training", "not_near_training", _NEAR_DUPLICATE),
)


class EvaluationCounts(NamedTuple):
    by_overlap: tuple[MetricCounts, ...]  # indexed by _DISTINCT, _NEAR_DUPLICATE and _COPY
    misclassifications: Misclassifications
    by_slice: dict[str, MetricCounts]

    @classmethod
    def merge_parts(cls, parts: list[EvaluationCounts]) -> EvaluationCounts:
        slice_names = sorted({name for part in parts for name in part.by_slice})
        _check_slice_count(len(slice_names))
        return cls(
            tuple(
                MetricCounts.merge_parts([part.by_overlap[kind] for part in parts])
                for kind in _OVERLAPS
            ),
            Misclassifications.merge_parts([part.misclassifications for part in parts]),
            {
                name: MetricCounts.merge_parts(
                    [p.by_slice[name] for p in parts if name in p.by_slice]
                )
                for name in slice_names
            },
        )

    @property
    def all_rows(self) -> MetricCounts:
        return MetricCounts.merge_parts(self.by_overlap)


class Evaluation(NamedTuple):
    metrics: dict[str, Any]  # the content of metrics.json
    counts: EvaluationCounts
    label_statistics: LabelStatistics


def evaluate_model(
    model: Model, test: LabelledInput, settings: Settings, training: LabelledInput | None = None
) -> Evaluation:
    """An empty text counts as an error. Of a review sheet, only the random rows count."""
    statistics, rules = count_test_labels(test, settings)
    check_test_labels(model.is_multilabel, statistics, test.name)
    rows, near_hashes = test.build_rows("full"), np.empty(0, np.int64)
    if training:
        decoder = Decoder(f"{test.name} or {training.name}", settings.input.encoding)
        near_hashes = find_near_training_hashes(rows, training, model.analyzer, decoder)
        rows = mark_training_texts(rows, training)
    decoder = Decoder(test.name, settings.input.encoding)
    evaluate = partial(
        _evaluate_batches, model, rules, decoder, settings.output.excerpts, near_hashes
    )
    counts = rows.to_blocks().map_partitions(evaluate).tree_reduce(EvaluationCounts.merge_parts)
    check_row_count(test.name, statistics.document_count, counts.all_rows.statuses.total())
    metrics = compute_metrics(counts.all_rows, model.labels.names, _build_output_spec(model).focus)
    for count_name, rest_name, overlap in _OVERLAP_METRICS if training else ():
        rest = compute_metrics(
            MetricCounts.merge_parts(counts.by_overlap[:overlap]), model.labels.names
        )
        metrics[count_name] = metrics["documents"] - rest["documents"]
        metrics[rest_name] = {name: rest[name] for name in HEADLINE_METRICS}
    if counts.by_slice:
        metrics["slices"] = {
            name: summarize_metrics(compute_metrics(part, model.labels.names))
            for name, part in counts.by_slice.items()
        }
    return Evaluation(metrics, counts, statistics)


def summarize_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: metrics[name] for name in (*HEADLINE_METRICS, *_THRESHOLD_METRICS)}


def count_test_labels(
    test: LabelledInput, settings: Settings
) -> tuple[LabelStatistics, CorpusRules]:
    batches = test.build_rows("none").to_blocks().map(_skip_targeted_rows).map(_mark_non_blank)
    return compute_label_statistics(batches, test, settings.input)[:2]


def score_test_rows(
    model: Model, rules: CorpusRules, decoder: Decoder, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[pa.RecordBatch, StringArray, ScoredBatch]]:
    """Yield the rows that count, in runs, with their texts and their predictions."""
    for batch in (apply_corpus_rules(rules, _skip_targeted_rows(batch)) for batch in batches):
        is_used = pc.equal(batch["skipped"], EMPTY_TEXT).fill_null(True)
        batch = batch if is_used.false_count == 0 else batch.filter(is_used)
        texts = decoder.decode_strings(batch["text"])
        for scored in model.score_strings(texts, batch["cells"]):
            yield batch[scored.rows], texts.slice_rows(scored.rows.start, scored.rows.stop), scored


def _check_slice_count(count: int) -> None:
    if count > _MAX_SLICES:
        raise TextclsError(
            f"--slice-col has more than the limit of {_MAX_SLICES:,} values. Name a coarser column."
        )


def _skip_targeted_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_targeted = pc.and_(batch["is_targeted"].fill_null(False), batch["labels"].is_valid())
    reasons = pc.coalesce(batch["skipped"], pc.if_else(is_targeted, "not chosen at random", None))
    return set_columns(batch, {"skipped": reasons})


def _mark_non_blank(batch: pa.RecordBatch) -> pa.RecordBatch:
    return set_columns(
        batch, {"text": pa.repeat("x", len(batch)), "size": pa.repeat(1, len(batch))}
    )


def check_test_labels(is_multilabel: bool, statistics: LabelStatistics, source: str) -> None:
    if not statistics.document_count:
        raise TextclsError(
            f"{source} is empty: no row has a label. Check the path, --label-col and --where."
        )
    if not is_multilabel and statistics.max_label_count > 1:
        raise TextclsError(
            f"{source} has lists of labels, but the model gives one. Check --label-col."
        )
    if not is_multilabel and statistics.list_lengths[0]:
        raise TextclsError(f"{source} has empty lists of labels. Leave --literal-labels out.")


def _build_output_spec(model: Model) -> OutputSpec:
    focus, hierarchy = model.decision_rule.focus, model.decision_rule.hierarchy
    return OutputSpec(
        len(model.labels.names),
        model.is_multilabel,
        focus.label if focus else None,
        hierarchy.paths if hierarchy else None,
    )


def _evaluate_batches(
    model: Model,
    rules: CorpusRules,
    decoder: Decoder,
    has_excerpts: bool,
    near_hashes: Array,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[EvaluationCounts]:
    for rows, texts, scored in score_test_rows(model, rules, decoder, batches):
        is_near = np.isin(np.array(rows["hash"]), near_hashes)
        overlaps = np.where(is_near, _NEAR_DUPLICATE, _DISTINCT)
        if IN_TRAINING in rows.schema.names:
            overlaps[np.array(rows[IN_TRAINING], np.bool_)] = _COPY
        slice_names, slice_indices = encode_distinct(rows["slice"])
        _check_slice_count(len(slice_names))
        count_rows = partial(_count_predictions, model, scored.predictions, rows["labels"])
        yield EvaluationCounts(
            tuple(count_rows(np.flatnonzero(overlaps == kind)) for kind in _OVERLAPS),
            _find_misclassifications(model, scored, rows, texts if has_excerpts else None),
            {
                name: count_rows(np.flatnonzero(slice_indices == index))
                for index, name in enumerate(slice_names)
                if name is not None
            },
        )


def encode_labels(labels: Labels, label_lists: pa.Array) -> TrueLabels:
    cells = label_lists.flatten().to_pylist()
    classes = labels.find_indices(cells)
    names = [
        labels.names[index] if index >= 0 else cell
        for index, cell in zip(classes, cells, strict=True)
    ]
    row_indices = np.repeat(np.arange(len(label_lists)), label_lists.value_lengths().to_numpy())
    return TrueLabels(row_indices, np.array(classes, int), names)


def _count_predictions(
    model: Model, predictions: Predictions, label_lists: pa.Array, rows: Array
) -> MetricCounts:
    if not len(rows):
        return MetricCounts()
    return MetricCounts.from_predictions(
        Predictions(*(part[rows] for part in predictions)),
        encode_labels(model.labels, label_lists.take(rows)),
        _build_output_spec(model),
    )


def _find_misclassifications(
    model: Model, scored: ScoredBatch, batch: pa.RecordBatch, texts: StringArray | None
) -> Misclassifications:
    """Return the documents whose most probable class is none of their labels."""
    predictions, names = scored.predictions, model.labels.names
    truth, best_classes = encode_labels(model.labels, batch["labels"]), predictions.best_classes
    is_match = truth.classes == best_classes[truth.row_indices]
    match_counts = np.bincount(truth.row_indices, is_match, len(batch))
    error_rows = np.flatnonzero(predictions.is_scored & (match_counts == 0))
    offsets = truth.row_indices.searchsorted(np.arange(len(batch) + 1))
    ids, hashes = (batch[name].take(error_rows).to_pylist() for name in ("id", "hash"))
    examples = [
        Misclassification(
            float(1 - predictions.probabilities[row, best_classes[row]]),
            (document_id or format_text_id(text_hash))[:_MAX_EXCERPT_LENGTH],
            ", ".join(truth.names[offsets[row] : offsets[row + 1]])[:MAX_LABEL_LENGTH],
            names[best_classes[row]],
            _format_excerpt(texts, row) if texts else "",
        )
        for row, document_id, text_hash in zip(error_rows.tolist(), ids, hashes, strict=True)
    ]
    eliminations = []
    if (dag := get_dag(model)) and len(error_rows):
        batch_size = get_scoring_batch_size(len(names))
        for rows in np.split(error_rows, range(batch_size, len(error_rows), batch_size)):
            pairs, _ = dag.trace_path(scored.x.take_rows(rows))
            eliminations += pairs[pairs[..., 1] == truth.classes[rows, None]].tolist()
    return Misclassifications.from_examples(
        examples, [(names[loser], names[winner]) for winner, loser in eliminations]
    )


def _format_excerpt(texts: StringArray, row: int) -> str:
    prefix = texts.data[texts.offsets[row] : texts.offsets[row + 1]][: 8 * _MAX_EXCERPT_LENGTH]
    return " ".join(prefix.tobytes().decode(errors="ignore").split())[:_MAX_EXCERPT_LENGTH]
