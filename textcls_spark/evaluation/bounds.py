"""Confidence bounds on validation results, and the thresholds that they support."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.evaluation.measures import ClassCounts, ThresholdCurve, divide_safely

NORMAL_QUANTILE = 1.96  # of a two-sided 95% interval
_MAX_SEARCHED_THRESHOLDS = 2000
_SAMPLE_FACTORS = 2 ** (np.arange(1, 41) / 4)


class Proportions(NamedTuple):
    """An observed proportion at each threshold, in order of preference."""

    thresholds: Array
    values: Array
    sample_sizes: Array  # effective

    def find_threshold(self, target: float, level: float) -> float | None:
        """Return the first threshold whose lower bound at `level` reaches `target`, or None."""
        candidates = np.flatnonzero(self.values >= target - 1e-12)
        if level:
            values, sizes = self.values[candidates], self.sample_sizes[candidates]
            candidates = candidates[_is_supported(values, sizes, target, level)]
        return float(self.thresholds[candidates[0]]) if len(candidates) else None

    def compute_max_bound(self, level: float) -> float:
        _, values, sample_sizes = self._subsample_thresholds()
        return float(compute_lower_bound(values, sample_sizes, level).max(initial=0))

    def estimate_sample_factor(self, target: float, level: float) -> float | None:
        """Return by how much the sample must grow to support `target`, if its proportions hold."""
        _, values, sample_sizes = self._subsample_thresholds()
        factors = (
            float(factor)
            for factor in _SAMPLE_FACTORS
            if _is_supported(values, sample_sizes * factor, target, level).any()
        )
        return next(factors, None)

    def _subsample_thresholds(self) -> Proportions:
        stride = 1 + len(self.values) // _MAX_SEARCHED_THRESHOLDS
        return Proportions(*(column[::stride] for column in self))


class Outcomes(NamedTuple):
    """Validation decisions: whether `classes[i]`, of probability `scores[i]`, was right."""

    classes: Array
    scores: Array
    is_correct: Array
    weights: Array
    group_weights: Array  # as in ValidationScores

    def take_rows(self, rows: Array) -> Outcomes:
        return Outcomes(*(column[rows] for column in self))

    def split_by_class(self, class_count: int) -> list[Outcomes]:
        order = np.argsort(self.classes, kind="stable")
        starts = self.classes[order].searchsorted(np.arange(1, class_count))
        return [self.take_rows(rows) for rows in np.split(order, starts)]

    def build_curve(self) -> ThresholdCurve:
        return ThresholdCurve.from_scores(self.scores, self.is_correct * self.weights, self.weights)

    def compute_precisions(self) -> Proportions:
        """Lower thresholds come first, as they accept more."""
        curve = self.build_curve()
        squares = self.weights * self.group_weights
        sample_sizes = divide_safely(
            curve.accepted**2, ThresholdCurve.from_scores(self.scores, squares, squares).accepted
        )
        return Proportions(curve.thresholds[::-1], curve.precision[::-1], sample_sizes[::-1])

    def compute_recalls(self) -> Proportions:
        """Higher thresholds come first, as they are more precise."""
        curve = self.build_curve()
        sample_size = self.take_rows(self.is_correct).sample_size
        return Proportions(curve.thresholds, curve.recall, np.full(len(curve.recall), sample_size))

    @property
    def sample_size(self) -> float:
        return compute_effective_size(self.weights, self.group_weights)

    @property
    def precision(self) -> float:
        return float(divide_safely(self.weights[self.is_correct].sum(), self.weights.sum()))


def compute_effective_size(weights: Array, group_weights: Array) -> float:
    """Return Kish's effective sample size, with the rows of a group as one observation."""
    return float(divide_safely(weights.sum() ** 2, np.sum(weights * group_weights)))


def compute_lower_bound(values: Array | float, sample_sizes: Array | float, level: float) -> Array:
    """Return the one-sided Clopper-Pearson bound, or `values` if `level` is 0."""
    from scipy.special import betaincinv

    if not level:
        return np.asarray(values)
    successes = np.maximum(values * sample_sizes, 1e-9)
    return np.asarray(betaincinv(successes, sample_sizes - successes + 1, 1 - level))


def compute_min_sample_size(target: float, level: float) -> int:
    """Return the number of decisions that support `target` if all of them are right."""
    return math.ceil(math.log(1 - level) / math.log(target))


def compute_wilson_interval(value: float, sample_size: float) -> tuple[float, float]:
    z = NORMAL_QUANTILE
    centre = (value * sample_size + z * z / 2) / (sample_size + z * z)
    half_width = z * math.sqrt(sample_size * value * (1 - value) + z * z / 4)
    half_width /= sample_size + z * z
    return max(centre - half_width, 0), min(centre + half_width, 1)


def compute_score_interval(
    predicted: Array, truth: Array, weights: Array, group_weights: Array
) -> tuple[float, float]:
    """Return a 95% interval for the mean of micro-F1 and macro-F1, from indicator matrices.

    It is Wilson's, for the sample size that the delta method's variance implies.
    """
    rows, classes = np.nonzero(predicted | truth)
    indicators = [matrix[rows, classes] for matrix in (predicted, truth)]
    is_hit, memberships = indicators[0] & indicators[1], np.sum(indicators, axis=0)
    counts = ClassCounts(
        *(np.bincount(classes, weights[rows] * flags) for flags in (is_hit, *indicators))
    )
    totals, score = counts.predicted + counts.actual, (counts.micro_f1 + counts.macro_f1) / 2
    micro = divide_safely(2 * is_hit - counts.micro_f1 * memberships, totals.sum())
    macro = divide_safely(
        2 * is_hit - counts.f1[classes] * memberships, totals[classes] * np.count_nonzero(totals)
    )
    influences = np.bincount(rows, (micro + macro) / 2, len(weights))
    variance = float(np.sum(weights * group_weights * influences**2))
    sample_size = compute_effective_size(weights, group_weights)
    if variance > 0:
        sample_size = min(sample_size, score * (1 - score) / variance)
    return compute_wilson_interval(min(score, 1), sample_size)


def _is_supported(values: Array, sample_sizes: Array, target: float, level: float) -> Array:
    from scipy.special import betainc

    successes = np.maximum(values * sample_sizes, 1e-9)
    return np.asarray(betainc(successes, sample_sizes - successes + 1, target) <= 1 - level)
