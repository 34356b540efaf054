"""Self-contained HTML reports. Every list is truncated, so that page size is bounded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.evaluation import metrics as metric_functions
from textcls_spark.evaluation.bounds import NORMAL_QUANTILE, compute_wilson_interval
from textcls_spark.evaluation.measures import ClassCounts, divide_safely
from textcls_spark.evaluation.metric_counts import CONFIDENCE_STEPS, MetricCounts
from textcls_spark.evaluation.misclassifications import Misclassifications
from textcls_spark.evaluation.rendering import render_template
from textcls_spark.evaluation.report import charts

_MAX_CLASSES = 200
_MAX_MATRIX_CLASSES = 25
_MAX_PAIRS = 15
_MIN_CLASS_SIZE = 10  # Classes with fewer training documents cause a warning.


class ReportData(NamedTuple):
    source: str
    metrics: dict[str, Any]
    metric_counts: MetricCounts
    misclassifications: Misclassifications
    model: dict[str, Any]  # the result of `Model.describe`
    dag_order: Sequence[str]
    conflicting_texts: int


def render_evaluation(report_data: ReportData) -> str:
    metrics, metric_counts, model = (
        report_data.metrics,
        report_data.metric_counts,
        report_data.model,
    )
    labels, counts = metric_functions.compute_class_counts(
        metric_counts, list(model["class_sizes"])
    )
    error_counts = counts.actual + counts.predicted - 2 * counts.true_positives
    shown_indices = np.sort(np.argsort(-error_counts, kind="stable")[:_MAX_CLASSES])
    misclassifications = report_data.misclassifications
    return render_template(
        "evaluation.html",
        **report_data._asdict(),
        intervals=compute_intervals(counts, metrics["accuracy"], metrics["documents"]),
        warnings=_build_warnings(report_data),
        classes=[(index + 1, labels[index]) for index in shown_indices],
        class_count=len(labels),
        confusion=_build_confusion_section(metric_counts, labels, error_counts)
        if metric_counts.confusion
        else None,
        pairs=[
            (*pair, count, misclassifications.by_pair.get(pair, []))
            for pair, count in _list_most_common(misclassifications.pairs)
        ],
        dag_eliminations=_list_most_common(misclassifications.dag_eliminations),
        confidence=_build_confidence_section(metric_counts) if metric_counts.confidence else None,
    )


def render_comparison(ranked: Sequence[dict[str, Any]], method: str) -> str:
    series: dict[str, list[tuple[int, float]]] = {}
    for row in ranked:
        other_settings = dict(row["settings"])
        if term_count := other_settings.pop("selection.terms", None):
            name = ", ".join(
                f"{key.partition('.')[2]} {value}" for key, value in other_settings.items()
            )
            series.setdefault(name or "accuracy", []).append((term_count, row["accuracy"]))
    chart = charts.plot_accuracy_by_term_count(dict(list(series.items())[:10])) if series else None
    return render_template("comparison.html", ranked=ranked, method=method, chart=chart)


def compute_intervals(
    counts: ClassCounts, accuracy: float, document_count: int
) -> dict[str, tuple[float, float]]:
    """Return 95% confidence intervals: Wilson for accuracy, Poisson bootstrap for F1."""
    rng = np.random.default_rng(0)
    outcome_counts = [
        counts.true_positives,
        counts.predicted - counts.true_positives,
        counts.actual - counts.true_positives,
    ]
    resamples = [
        ClassCounts(
            true_positives, true_positives + false_positives, true_positives + false_negatives
        )
        for true_positives, false_positives, false_negatives in rng.poisson(
            outcome_counts, (400, *np.shape(outcome_counts))
        )
    ]
    intervals = {"accuracy": compute_wilson_interval(accuracy, document_count)}
    for name in ("macro_f1", "micro_f1"):
        margin = NORMAL_QUANTILE * float(
            np.std([getattr(resample, name) for resample in resamples])
        )
        value = getattr(counts, name)
        intervals[name] = max(value - margin, 0), min(value + margin, 1)
    return intervals


def _list_most_common(counter: Any) -> list[Any]:
    return sorted(counter.items(), key=lambda item: (-item[1], item[0]))[:_MAX_PAIRS]


def _build_warnings(report_data: ReportData) -> list[str]:
    metrics, warnings = report_data.metrics, list(report_data.model["warnings"])

    def format_names(names: Sequence[str]) -> str:
        return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")

    if "also_in_training" not in metrics:
        warnings.append(
            "Copies shared with the training set were not looked for: give --train-input."
        )
    elif metrics["also_in_training"]:
        warnings.append(
            f"{metrics['also_in_training']:,} test documents are also in the training set. Without "
            f"them, accuracy is {metrics['not_in_training']['accuracy']:.1%}."
        )
    if metrics.get("near_training", 0) > metrics.get("also_in_training", 0):
        warnings.append(
            f"{metrics['near_training']:,} test documents repeat or nearly repeat the training "
            f"set. Without them, accuracy is {metrics['not_near_training']['accuracy']:.1%}."
        )
    if report_data.conflicting_texts:
        warnings.append(
            f"{report_data.conflicting_texts:,} texts appear under more than one label."
        )
    if small_classes := [
        name for name, size in report_data.model["class_sizes"].items() if size < _MIN_CLASS_SIZE
    ]:
        warnings.append(
            f"Classes with fewer than {_MIN_CLASS_SIZE} training documents: "
            f"{format_names(small_classes)}."
        )
    if unseen_labels := list(metrics["unseen_labels"]):
        warnings.append(
            f"Labels that the model has never seen count as errors: {format_names(unseen_labels)}."
        )
    statuses = metrics["statuses"]
    if unscored_count := metrics["documents"] - statuses.get("ok", 0) - statuses.get("review", 0):
        warnings.append(
            f"{unscored_count:,} documents are empty, too long or of unknown terms, "
            "and count as errors."
        )
    return warnings


def _build_confusion_section(
    metric_counts: MetricCounts, labels: list[str], error_counts: Array
) -> dict[str, Any]:
    matrix = metric_functions.build_confusion_matrix(metric_counts, labels)
    row_fractions = divide_safely(matrix[:, :-1], matrix.sum(axis=1, keepdims=True))
    shown_indices, overview_indices = (
        np.sort(np.argsort(-error_counts, kind="stable")[:limit])
        for limit in (_MAX_MATRIX_CLASSES, _MAX_CLASSES)
    )
    return {
        "columns": [(index + 1, labels[index]) for index in shown_indices],
        "rows": [
            [(matrix[i, j], row_fractions[i, j], i == j) for j in shown_indices]
            for i in shown_indices
        ],
        "other_counts": (
            matrix[shown_indices].sum(axis=1)
            - matrix[np.ix_(shown_indices, shown_indices)].sum(axis=1)
        ).tolist(),
        "overview": charts.plot_heat_map(row_fractions[np.ix_(overview_indices, overview_indices)])
        if _MAX_MATRIX_CLASSES < len(labels) <= _MAX_CLASSES
        else None,
    }


def _build_confidence_section(metric_counts: MetricCounts) -> dict[str, Any]:
    curve, thresholds = metric_functions.build_curve(metric_counts.confidence), []
    for min_confidence in (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99):
        if len(
            accepted_indices := np.flatnonzero(
                curve.thresholds >= round(min_confidence * CONFIDENCE_STEPS)
            )
        ):
            review_rate = 1 - curve.accepted[accepted_indices[-1]] / curve.accepted[-1]
            thresholds.append((min_confidence, review_rate, curve.precision[accepted_indices[-1]]))
    return {
        "calibration": charts.plot_calibration(
            *metric_functions.compute_calibration_bins(metric_counts)
        ),
        "coverage": charts.plot_precision_by_review_rate(curve),
        "thresholds": thresholds,
    }
