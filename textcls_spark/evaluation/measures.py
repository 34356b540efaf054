"""Metrics computed from counts. A denominator of 0 gives 0, as in scikit-learn."""

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array


def divide_safely(numerator: Array | float, denominator: Array | float) -> Array:
    return np.asarray(numerator / np.where(denominator > 0, denominator, 1))


class ClassCounts(NamedTuple):
    """Per-class counts; each array has shape [classes]."""

    true_positives: Array
    predicted: Array
    actual: Array

    @classmethod
    def from_predictions(
        cls, truth: Array, predictions: Array, weights: Array, class_count: int
    ) -> "ClassCounts":
        return cls(
            np.bincount(truth, weights * (truth == predictions), class_count),
            np.bincount(predictions, weights, class_count),
            np.bincount(truth, weights, class_count),
        )

    @property
    def precision(self) -> Array:
        return divide_safely(self.true_positives, self.predicted)

    @property
    def recall(self) -> Array:
        return divide_safely(self.true_positives, self.actual)

    @property
    def f1(self) -> Array:
        return divide_safely(2 * self.true_positives, self.predicted + self.actual)

    @property
    def accuracy(self) -> float:
        return float(divide_safely(self.true_positives.sum(), self.actual.sum()))

    @property
    def macro_f1(self) -> float:
        """The mean F1 over the classes that occur or are predicted."""
        return float(
            divide_safely(self.f1.sum(), int(np.count_nonzero(self.predicted + self.actual)))
        )

    @property
    def micro_f1(self) -> float:
        return float(
            divide_safely(2 * self.true_positives.sum(), self.predicted.sum() + self.actual.sum())
        )


class ThresholdCurve(NamedTuple):
    """Cumulative counts of the scores at or above each threshold, in descending order."""

    thresholds: Array
    true_positives: Array
    accepted: Array

    @classmethod
    def from_scores(
        cls, scores: Array, positive_counts: Array, total_counts: Array
    ) -> "ThresholdCurve":
        """Build the curve. Score i has `total_counts[i]` items, `positive_counts[i]` positive."""
        order = np.argsort(-scores, kind="stable")
        run_ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        return cls(
            scores[order][run_ends],
            positive_counts[order].cumsum()[run_ends],
            total_counts[order].cumsum()[run_ends],
        )

    @property
    def precision(self) -> Array:
        return divide_safely(self.true_positives, self.accepted)

    @property
    def recall(self) -> Array:
        return divide_safely(self.true_positives, self.true_positives[-1])

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def find_best_f1(self, positive_count: float) -> tuple[float, float]:
        """Return the maximum F1, and a threshold midway between its score and the next."""
        f1 = divide_safely(2 * self.true_positives, self.accepted + positive_count)
        best_index = int(np.argmax(f1))
        return float(f1[best_index]), float(self.thresholds[best_index : best_index + 2].mean())
