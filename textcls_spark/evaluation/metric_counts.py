"""Counts aggregated over evaluated documents. Their size depends on the class count only."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.evaluation.predictions import OK, STATUSES, Predictions

NO_PREDICTION = -1
CONFIDENCE_STEPS = 600
_LOG_ODDS_STEPS = 500  # per unit of log odds


class TrueLabels(NamedTuple):
    """The true labels of a batch, with one item per (document, label) pair."""

    row_indices: Array
    classes: Array  # -1 for a label that is not a class of the model
    names: list[str]


@dataclass
class MetricCounts:
    statuses: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    actual: Counter[str] = field(default_factory=Counter)  # by label
    predicted: Counter[int] = field(default_factory=Counter)  # by class
    true_positives: Counter[int] = field(default_factory=Counter)
    confusion: Counter[tuple[str, int]] = field(default_factory=Counter)
    confidence: Counter[tuple[int, bool]] = field(default_factory=Counter)  # by (step, is_correct)
    focus: Counter[tuple[int, bool]] = field(default_factory=Counter)  # by (log odds, is_positive)
    levels: Counter[tuple[int, bool]] = field(default_factory=Counter)  # by (depth, is_correct)

    @classmethod
    def merge_parts(cls, parts: Sequence[MetricCounts]) -> MetricCounts:
        merged = cls()
        for part in parts:
            for counter_field in fields(cls):
                getattr(merged, counter_field.name).update(getattr(part, counter_field.name))
        return merged

    @classmethod
    def from_predictions(
        cls, predictions: Predictions, truth: TrueLabels, output_spec: OutputSpec
    ) -> MetricCounts:
        """Count a batch. The main metrics use the top class even if its status is `review`."""
        row_indices, is_scored, k = (
            np.arange(len(predictions.best_classes)),
            predictions.is_scored,
            output_spec.class_count,
        )
        actual = np.zeros(
            (len(row_indices), k + 1), np.bool_
        )  # The last column is for unseen labels.
        actual[truth.row_indices, truth.classes] = True
        predicted = np.zeros_like(actual)
        if output_spec.is_multilabel:
            predicted[:, :k] = predictions.predicted[:, :k]
        else:
            predicted[row_indices, predictions.best_classes] = is_scored
        is_correct = (predicted == actual).all(axis=1) & is_scored
        metric_counts = cls(
            Counter(STATUSES[status] for status in predictions.status), actual=Counter(truth.names)
        )
        metric_counts.predicted.update(np.nonzero(predicted)[1].tolist())
        metric_counts.true_positives.update(np.nonzero(predicted & actual)[1].tolist())
        is_consistent = (
            is_correct
            if output_spec.is_multilabel
            else _is_class_or_ancestor(predictions.predicted, actual, output_spec)
        )
        is_accepted = predictions.status == OK
        metric_counts.totals.update(
            right=int(is_correct.sum()), answered_right=int((is_consistent & is_accepted).sum())
        )
        if not output_spec.is_multilabel:
            best_classes = np.where(is_scored, predictions.best_classes, NO_PREDICTION)
            metric_counts.confusion.update(zip(truth.names, best_classes.tolist(), strict=True))
            steps = np.minimum(predictions.confidence * CONFIDENCE_STEPS, CONFIDENCE_STEPS - 1)
            is_acceptable = is_consistent if output_spec.paths is not None else is_correct
            metric_counts.confidence.update(
                _build_histogram_keys(steps[is_scored], (is_acceptable | is_correct)[is_scored])
            )
            metric_counts._add_level_counts(best_classes, truth.classes, output_spec)
        if output_spec.focus is not None:
            p = np.clip(
                np.where(is_scored, predictions.probabilities[:, output_spec.focus], 0),
                1e-17,
                1 - 1e-15,
            )
            metric_counts.focus.update(
                _build_histogram_keys(
                    np.log(p / (1 - p)) * _LOG_ODDS_STEPS, actual[:, output_spec.focus]
                )
            )
        return metric_counts

    def _add_level_counts(
        self, best_classes: Array, true_classes: Array, output_spec: OutputSpec
    ) -> None:
        for depth, nodes in enumerate(() if output_spec.paths is None else output_spec.paths.T):
            is_evaluated = (true_classes < 0) | (nodes[true_classes] >= 0)
            is_correct = (
                (best_classes >= 0)
                & (true_classes >= 0)
                & (nodes[best_classes] == nodes[true_classes])
            )
            self.levels.update((depth, is_match) for is_match in is_correct[is_evaluated].tolist())


class OutputSpec(NamedTuple):
    """The properties of a model's output that `MetricCounts` needs."""

    class_count: int
    is_multilabel: bool
    focus: int | None = None
    paths: Array | None = None  # [classes, levels] in a hierarchy


def _is_class_or_ancestor(predicted: Array, actual: Array, output_spec: OutputSpec) -> Array:
    """Return whether each prediction is the true class or, in a hierarchy, an ancestor of it."""
    predicted_outputs, true_classes = predicted.argmax(axis=1), actual.argmax(axis=1)
    paths = (
        np.arange(output_spec.class_count)[:, None]
        if output_spec.paths is None
        else output_spec.paths
    )
    is_on_path = (
        paths[np.minimum(true_classes, output_spec.class_count - 1)] == predicted_outputs[:, None]
    ).any(axis=1)
    return is_on_path & (true_classes < output_spec.class_count) & predicted.any(axis=1)


def _build_histogram_keys(steps: Array, flags: Array) -> list[tuple[int, bool]]:
    return list(zip(np.floor(steps).astype(int).tolist(), flags.tolist(), strict=True))
