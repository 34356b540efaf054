"""Thresholds that validation supports, refusals of others, and what a threshold should give."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.errors import TextclsError
from textcls_spark.evaluation.bounds import (
    Outcomes,
    Proportions,
    compute_lower_bound,
    compute_min_sample_size,
)


def require_threshold(
    proportions: Proportions, target: float, level: float, flag: str, document_count: int
) -> float:
    if (threshold := proportions.find_threshold(target, level)) is None:
        raise _build_refusal([proportions], target, level, flag, document_count)
    return threshold


def require_class_thresholds(
    class_outcomes: Sequence[Outcomes], target: float, level: float, document_count: int
) -> Array:
    """Return each class's threshold: infinity for a class whose sample supports none."""
    curves = [outcomes.compute_precisions() for outcomes in class_outcomes]
    thresholds = [curve.find_threshold(target, level) for curve in curves]
    if all(threshold is None for threshold in thresholds):
        raise _build_refusal(curves, target, level, "--min-class-precision", document_count)
    return np.array([np.inf if threshold is None else threshold for threshold in thresholds])


def describe_accepted(accepted: Outcomes, threshold: float | None, level: float) -> dict[str, Any]:
    """Return the validation results of the decisions that `threshold` accepts."""
    description: dict[str, Any] = {
        "threshold": None if threshold == np.inf else threshold,
        "documents": len(accepted.scores),
    }
    if sample_size := accepted.sample_size:
        bound = float(compute_lower_bound(accepted.precision, sample_size, level or 0.95))
        description |= {"precision": accepted.precision, "precision_lower_bound": bound}
    return description


def format_thresholds(description: dict[str, Any]) -> Iterator[str]:
    """Yield the lines that report `DecisionRule.describe_thresholds`."""
    if overall := description.get("overall"):
        name = "Thresholds by class"
        if overall["threshold"] is not None:
            name = f"Threshold {overall['threshold']:.4f}"
        yield f"{name}: expected coverage {overall['coverage']:.1%}, {_format_precision(overall)}"
        for label, result in description["classes"].items():
            if result["threshold"] is None:
                yield f"  {label}: always set aside, as validation cannot support its precision"
            else:
                prefix = f"threshold {result['threshold']:.4f}, " * (overall["threshold"] is None)
                yield f"  {label}: {prefix}{_format_precision(result)}"
    if focus := description.get("focus"):
        yield (
            f"Threshold {focus['threshold']:.4f} for {focus['label']}: expected recall "
            f"{focus['recall']:.3f}, {_format_precision(focus)}"
        )


def _format_precision(result: dict[str, Any]) -> str:
    if "precision" not in result:
        return "no validation document is accepted"
    return (
        f"precision {result['precision']:.3f} (at least {result['precision_lower_bound']:.3f}) "
        f"on {result['documents']:,} validation documents"
    )


def _build_refusal(
    curves: Sequence[Proportions], target: float, level: float, flag: str, document_count: int
) -> TextclsError:
    bounds = [curve.compute_max_bound(level) for curve in curves]
    message = (
        f"{flag} {target} is unreachable: the {document_count:,} validation documents support at "
        f"most {math.floor(max(bounds) * 1000) / 1000}. "
    )
    if target == 1 or not level:
        return TextclsError(f"{message}No sample can support {target}. Lower {flag}.")
    if factor := curves[int(np.argmax(bounds))].estimate_sample_factor(target, level):
        label_count = float(f"{factor * document_count:.2g}")
        message += f"It would take roughly {label_count:,.0f} labels to validate on, "
        message += f"{factor:.1f} times as many. "
    else:
        message += (
            f"It takes at least {compute_min_sample_size(target, level):,} labels above the "
            "threshold with no error, and this model errs even where it is most confident. "
        )
    return TextclsError(f"{message}Lower {flag}, or train on more, and correct, labels.")
