"""Computation of metrics.json from `MetricCounts`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.evaluation.measures import ClassCounts, ThresholdCurve, divide_safely
from textcls_spark.evaluation.metric_counts import CONFIDENCE_STEPS, MetricCounts

CALIBRATION_BINS = 15


def compute_metrics(
    metric_counts: MetricCounts, class_names: Sequence[str], focus_index: int | None = None
) -> dict[str, Any]:
    """Return the metrics. A missing prediction lowers accuracy and its class's recall."""
    labels, counts = compute_class_counts(metric_counts, class_names)
    document_count, accepted_count = metric_counts.statuses.total(), metric_counts.statuses["ok"]
    metrics: dict[str, Any] = {
        "documents": document_count,
        "accuracy": metric_counts.totals["right"] / max(document_count, 1),
        "macro_f1": counts.macro_f1,
        "micro_f1": counts.micro_f1,
        "statuses": dict(metric_counts.statuses),
        "set_aside_rate": metric_counts.statuses["review"] / max(document_count, 1),
        "answered_precision": metric_counts.totals["answered_right"] / max(accepted_count, 1),
        "unseen_labels": {
            label: metric_counts.actual[label] for label in labels[len(class_names) :]
        },
        "per_class": {
            label: {"precision": precision, "recall": recall, "f1": f1, "support": int(support)}
            for label, precision, recall, f1, support in zip(
                labels,
                *(
                    column.tolist()
                    for column in (counts.precision, counts.recall, counts.f1, counts.actual)
                ),
                strict=True,
            )
        },
    }
    if metric_counts.confusion:
        matrix = build_confusion_matrix(metric_counts, labels)
        metrics["confusion"] = {
            "labels": labels,
            "matrix": matrix[:, :-1].tolist(),
            "no_prediction": matrix[:, -1].tolist(),
        }
        total_counts, correct_counts, confidence_sums = compute_calibration_bins(metric_counts)
        metrics["calibration_error"] = float(
            divide_safely(np.abs(correct_counts - confidence_sums).sum(), total_counts.sum())
        )
    if focus_index is not None:
        pr_auc = build_curve(metric_counts.focus).average_precision
        metrics["focus"] = {
            "label": class_names[focus_index],
            "pr_auc": pr_auc,
            **metrics["per_class"][class_names[focus_index]],
        }
    if metric_counts.levels:
        depths = sorted({depth for depth, _ in metric_counts.levels})
        correct, incorrect = (
            np.array([metric_counts.levels[depth, is_correct] for depth in depths])
            for is_correct in (True, False)
        )
        metrics["level_accuracy"] = (correct / (correct + incorrect)).tolist()
    return metrics


def compute_class_counts(
    metric_counts: MetricCounts, class_names: Sequence[str]
) -> tuple[list[str], ClassCounts]:
    """Return the labels (`class_names`, then those unseen in training) and their counts."""
    labels = [*class_names, *sorted(metric_counts.actual.keys() - set(class_names))]
    rows = [
        (
            metric_counts.true_positives[index],
            metric_counts.predicted[index],
            metric_counts.actual[label],
        )
        for index, label in enumerate(labels)
    ]
    return labels, ClassCounts(*np.array(rows).T)


def build_confusion_matrix(metric_counts: MetricCounts, labels: Sequence[str]) -> Array:
    """Return the [true, predicted] matrix, whose last column counts missing predictions."""
    row_by_label = {label: row for row, label in enumerate(labels)}
    matrix = np.zeros((len(labels), len(labels) + 1), np.int64)
    for (label, predicted_class), count in metric_counts.confusion.items():
        matrix[row_by_label[label], predicted_class] = count
    return matrix


def compute_calibration_bins(metric_counts: MetricCounts) -> tuple[Array, Array, Array]:
    """Return the document count, correct count and confidence sum of each equal-width bin."""
    steps, correct_counts, total_counts = _unpack_histogram(metric_counts.confidence)
    bins = steps * CALIBRATION_BINS // CONFIDENCE_STEPS
    confidence = (steps + 0.5) / CONFIDENCE_STEPS
    sum_by_bin = partial(np.bincount, bins, minlength=CALIBRATION_BINS)
    return (
        sum_by_bin(total_counts),
        sum_by_bin(correct_counts),
        sum_by_bin(confidence * total_counts),
    )


def build_curve(histogram: Counter[tuple[int, bool]]) -> ThresholdCurve:
    return ThresholdCurve.from_scores(*_unpack_histogram(histogram))


def _unpack_histogram(histogram: Counter[tuple[int, bool]]) -> tuple[Array, Array, Array]:
    steps, flags, total_counts = np.array(
        [(*key, count) for key, count in sorted(histogram.items())] or [(0, False, 0)]
    ).T
    return steps, flags * total_counts, total_counts
