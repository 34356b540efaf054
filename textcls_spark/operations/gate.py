"""The test that a new model must pass, on documents that neither it nor its rival has seen."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array
from textcls_spark.errors import TextclsError
from textcls_spark.evaluation.metric_counts import MetricCounts, OutputSpec
from textcls_spark.evaluation.metrics import compute_metrics
from textcls_spark.evaluation.predictions import OK, Predictions
from textcls_spark.io.batches import set_columns
from textcls_spark.io.committer import Record
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.label_map import LabelMap, find_unapplied_entries, map_names
from textcls_spark.io.labelled import CorpusRules
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.model.labels import Labels
from textcls_spark.model.model import Model
from textcls_spark.model.training_hashes import compute_digests
from textcls_spark.operations import evaluation
from textcls_spark.settings import Settings

_IN_TRAINING = "in a training set"
_MAX_OVERLAP = 0.5
_STANDARD_ERRORS = 2  # A smaller difference in precision or review rate is noise.


class Gate(NamedTuple):
    """One comparison. `rival` is the version in use, if there is one."""

    rows: LabelledInput
    rules: CorpusRules
    left_out_count: int
    labels: Labels  # of the new model
    rival: Model | None
    rival_classes: Array  # the index in `labels` of each of the rival's classes; -1 if dropped
    settings: Settings

    @classmethod
    def from_gate_set(
        cls,
        gate_set: LabelledInput,
        trained_digests: Array,
        labels: Labels,
        is_multilabel: bool,
        rival: Model | None,
        label_map: LabelMap,
        settings: Settings,
    ) -> Gate:
        """Refuse an unfair comparison. It needs no new model, so it can precede the fit."""
        rival_classes = np.empty(0, int)
        if rival:
            rival_classes = _match_classes(rival, labels, is_multilabel, label_map)
            if rival.training_hashes is not None:
                trained_digests = np.union1d(trained_digests, rival.training_hashes)
        rows = gate_set.map_rows(partial(_skip_trained_rows, trained_digests), needs_hashes=True)
        statistics, rules = evaluation.count_test_labels(rows, settings)
        left_out_count = statistics.skipped[_IN_TRAINING]
        if left_out_count > _MAX_OVERLAP * (total := left_out_count + statistics.document_count):
            raise TextclsError(
                f"{left_out_count:,} of the {total:,} documents of {gate_set.name} repeat or "
                "nearly repeat a training set. Give --gate documents that neither model has seen."
            )
        evaluation.check_test_labels(is_multilabel, statistics, gate_set.name)
        return cls(rows, rules, left_out_count, labels, rival, rival_classes, settings)

    def compare_models(self, new: Model) -> Record:
        """Return the scores, and under `failures` each reason for a rejection."""
        run, rival = self.settings.run, self.rival
        metric, scores = run.gate_metric, self._score_model(new, np.arange(len(new.labels.names)))
        result: Record = {"metric": metric, "new": scores[metric], "current": None}
        failures, decision = [], new.settings.decision
        if run.gate_minimum is not None and scores[metric] < run.gate_minimum:
            failures.append(f"{metric} is {scores[metric]:.4f}, under {run.gate_minimum}")
        rival_scores = None
        if rival:
            with suppress(TextclsError):  # It keeps its own, if it cannot take the new settings.
                adjusted = rival.deciding(**decision.model_dump())
                rival = adjusted if adjusted.decision_rule else rival
            rival_scores = self._score_model(rival, self.rival_classes)
            result |= {"current": rival_scores[metric], "current_version": rival.version}
            if scores[metric] < rival_scores[metric] - 1e-12:
                failures.append(
                    f"{metric} is {scores[metric]:.4f}, against {result['current']:.4f}"
                )
        if new.decision_rule.min_confidence is not None:
            has_threshold = rival and rival.decision_rule.min_confidence is not None
            target = decision.min_precision or decision.min_class_precision
            failures += _compare_thresholds(scores, rival_scores if has_threshold else None, target)
        return result | {
            "documents": scores["documents"],
            "left_out": self.left_out_count,
            "scores": {"new": scores, "current": rival_scores},
            "failures": failures,
            "passed": not failures,
        }

    def _score_model(self, model: Model, classes: Array) -> dict[str, Any]:
        decoder = Decoder(self.rows.name, self.settings.input.encoding)
        count = partial(_count_batches, model, classes, self.labels, self.rules, decoder)
        blocks = self.rows.build_rows("full").to_blocks().map_partitions(count)
        counts = blocks.tree_reduce(MetricCounts.merge_parts)
        return evaluation.summarize_metrics(compute_metrics(counts, self.labels.names))


def _match_classes(rival: Model, labels: Labels, is_multilabel: bool, label_map: LabelMap) -> Array:
    if rival.is_multilabel != is_multilabel:
        raise TextclsError(
            f"Only one of {rival.version} and the new model gives several labels, so --gate cannot "
            "compare them. Train with --candidate and without --gate, and then promote it."
        )
    names = map_names(find_unapplied_entries(label_map, rival), rival.labels.names)
    classes = np.array(labels.find_indices([name or "" for name in names]))
    explained = {*classes.tolist(), *labels.find_indices(filter(None, label_map.values()))}
    changes = {
        "lost": [name for name, index in zip(names, classes, strict=True) if name and index < 0],
        "gained": [name for index, name in enumerate(labels.names) if index not in explained],
    }
    if any(changes.values()):
        listed = "; ".join(f"{kind}: {_list_names(n)}" for kind, n in changes.items() if n)
        raise TextclsError(
            f"The classes differ from those of {rival.version} ({listed}), so --gate cannot "
            "compare the models. Check the data, or explain each in --label-map: `old: new` for a "
            "rename or a merge, `old: null` for a dropped class, `new: new` for an added one."
        )
    return classes


def _list_names(names: Sequence[str | None]) -> str:
    return ", ".join(map(str, names[:10])) + (", ..." if len(names) > 10 else "")


def _compare_thresholds(
    new: dict[str, Any], rival: dict[str, Any] | None, target: float | None
) -> Iterator[str]:
    """Precision must reach the target or the rival's. Only more precision excuses more review."""
    count, review_rate, precision = (
        new["documents"],
        new["set_aside_rate"],
        new["answered_precision"],
    )
    answered_count = count * (1 - review_rate)
    precisions = [p for p in (target, rival and rival["answered_precision"]) if p]
    if (
        answered_count
        and precisions
        and _is_clearly_below(precision, min(precisions), answered_count)
    ):
        yield f"precision is {precision:.4f}, against {min(precisions):.4f}"
    if not rival or _is_clearly_below(
        rival["answered_precision"], min(precision, target or 1), answered_count
    ):
        return
    if _is_clearly_below(rival["set_aside_rate"], review_rate, count):
        yield f"the review rate is {review_rate:.1%}, against {rival['set_aside_rate']:.1%}"


def _is_clearly_below(first: float, second: float, count: float) -> bool:
    variance = (first * (1 - first) + second * (1 - second)) / max(count, 1)
    return second - first > _STANDARD_ERRORS * math.sqrt(variance)


def _skip_trained_rows(digests: Array, batch: pa.RecordBatch) -> pa.RecordBatch:
    is_trained = np.isin(compute_digests(np.array(batch["hash"])), digests)
    reasons = pc.if_else(pc.and_(is_trained, batch["labels"].is_valid()), _IN_TRAINING, None)
    return set_columns(batch, {"skipped": pc.coalesce(batch["skipped"], reasons)})


def _count_batches(
    model: Model,
    classes: Array,
    labels: Labels,
    rules: CorpusRules,
    decoder: Decoder,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[MetricCounts]:
    spec = OutputSpec(len(labels.names), model.is_multilabel)
    for rows, _, scored in evaluation.score_test_rows(model, rules, decoder, batches):
        predictions = _map_predictions(scored.predictions, classes, spec)
        truth = evaluation.encode_labels(labels, rows["labels"])
        yield MetricCounts.from_predictions(predictions, truth, spec)


def _map_predictions(predictions: Predictions, classes: Array, spec: OutputSpec) -> Predictions:
    """Renumber the classes. In place of a dropped one, a row gets its likeliest remaining class."""
    remaining = np.where(classes >= 0, predictions.probabilities[:, : len(classes)], -1)
    best_classes = classes[predictions.best_classes]
    best_classes = np.where(best_classes < 0, classes[remaining.argmax(axis=1)], best_classes)
    predicted = np.zeros((len(best_classes), spec.class_count), np.bool_)
    if spec.is_multilabel:
        rows, columns = np.nonzero(predictions.predicted[:, : len(classes)] & (classes >= 0))
        predicted[rows, classes[columns]] = True
    else:
        predicted[np.arange(len(predicted)), best_classes] = predictions.status == OK
    return predictions._replace(best_classes=best_classes, predicted=predicted)
