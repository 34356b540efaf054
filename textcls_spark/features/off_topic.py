"""The probability that a document is like the training set, and so belongs to any class.

A document's familiarity is the mean, over its tokens, of ln(1 + 2A), where A counts the documents
of its most probable class that have the term. An unknown term has A = 0.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, expand_row_indices
from textcls_spark.features.contingency import TermCounts
from textcls_spark.jit import compile_kernel
from textcls_spark.text.counts import CountMatrix

_FALSE_ALARM_RATE = 0.01  # the share of validation documents below the cutoff
_MIN_DOCUMENTS = 20
_SCORE_STEPS = 16
_MAX_TABLE_BYTES = 32 << 20
_PRIOR_DOCUMENTS = 5  # the weight of the prior on each class's mean
_SLOPE_ABOVE, _SLOPE_BELOW = 8.0, 1.0  # log odds per unit of deviation from the cutoff
_MIN_LOG_ODDS, _MAX_LOG_ODDS = -12.0, 6.0  # Above the maximum, the probability is exactly 1.


class OffTopicDetector(NamedTuple):
    count_scales: Array  # [classes] from the model's A to that of a fold, on which this was fitted
    class_means: Array  # [classes] of familiarity
    spread: float  # The mean relative deviation is spread + length_spread / sqrt(token count).
    length_spread: float
    cutoff: float  # the standardised deviation at which the probability is 0.5

    @classmethod
    def fit(
        cls,
        familiarities: Array,
        classes: Array,
        lengths: Array,
        weights: Array,
        fold_class_sizes: Array,
        class_sizes: Array,
    ) -> OffTopicDetector | None:
        """Fit on validation documents that have known terms. Return None if there are too few."""
        if np.count_nonzero(weights) < _MIN_DOCUMENTS or not familiarities.any():
            return None
        class_means = _estimate_class_means(familiarities, classes, fold_class_sizes)
        errors = np.abs(familiarities / class_means[classes] - 1)
        mean_error, noise = max(float(errors.mean()), 0.01), lengths**-0.5
        slope = _fit_slope(noise / noise.mean(), errors / mean_error, prior=0.5, prior_weight=0.01)
        slope = min(max(slope, 0), 0.9)
        detector = cls(
            fold_class_sizes / np.maximum(class_sizes, 1),
            class_means,
            (1 - slope) * mean_error,
            slope * mean_error / float(noise.mean()),
            0.0,
        )
        deviations = detector._standardize(familiarities, classes, lengths)
        order = np.argsort(deviations, kind="stable")
        shares = np.cumsum(weights[order]) / weights.sum()
        # A sample too small to show that quantile gets a cutoff below all its documents.
        rank = int(shares.searchsorted(_FALSE_ALARM_RATE, "right")) - 1
        return detector._replace(cutoff=float(deviations[order[max(rank, 0)]] - 0.5 * (rank < 0)))

    def compute_probabilities(self, familiarities: Array, classes: Array, lengths: Array) -> Array:
        margins = self._standardize(familiarities, classes, lengths) - self.cutoff
        log_odds = margins * np.where(margins > 0, _SLOPE_ABOVE, _SLOPE_BELOW)
        probabilities = 1 / (1 + np.exp(-np.maximum(log_odds, _MIN_LOG_ODDS)))
        return np.where(log_odds > _MAX_LOG_ODDS, 1.0, probabilities)

    def _standardize(self, familiarities: Array, classes: Array, lengths: Array) -> Array:
        spreads = self.spread + self.length_spread / np.sqrt(np.maximum(lengths, 1))
        return (familiarities / self.class_means[classes] - 1) / spreads


class TermScores(NamedTuple):
    """ln(1 + 2A) for each term and class, in steps of 1 / _SCORE_STEPS."""

    cell_offsets: Array
    cell_classes: Array
    cell_scores: Array
    table: Array  # [classes, terms] the same scores, for faster lookups; or empty

    @classmethod
    def from_counts(cls, vocabulary: TermCounts, scales: Array) -> TermScores:
        """`scales` multiplies A, and has an item for each cell."""
        counts = np.multiply(vocabulary.cells.document_counts, 2 * scales, dtype=np.float32)
        scores = np.minimum(np.log1p(counts) * _SCORE_STEPS + 0.5, 255).astype(np.uint8)
        return cls(vocabulary.offsets, vocabulary.cells.classes, scores, np.zeros((0, 0), np.uint8))

    def add_table(self, class_count: int) -> TermScores:
        if class_count * (term_count := len(self.cell_offsets) - 1) > _MAX_TABLE_BYTES:
            return self
        table = np.zeros((class_count, term_count), np.uint8)
        table[self.cell_classes, expand_row_indices(self.cell_offsets)] = self.cell_scores
        return self._replace(table=table)

    def compute_familiarities(self, counts: CountMatrix, classes: Array) -> Array:
        sums = np.zeros(counts.row_count)
        _sum_scores(counts, classes, self, sums)
        return sums / (_SCORE_STEPS * np.maximum(counts.lengths, 1.0))


def _estimate_class_means(familiarities: Array, classes: Array, class_sizes: Array) -> Array:
    """Shrink each class's mean towards a regression on the logarithm of its size."""
    log_sizes, mean = np.log1p(class_sizes), float(familiarities.mean())
    slope = max(_fit_slope(log_sizes[classes], familiarities, prior=0.0, prior_weight=0.05), 0)
    priors = np.maximum(mean + slope * (log_sizes - log_sizes[classes].mean()), mean / 20)
    sums = np.bincount(classes, familiarities, len(class_sizes)) + _PRIOR_DOCUMENTS * priors
    return sums / (np.bincount(classes, minlength=len(class_sizes)) + _PRIOR_DOCUMENTS)


def _fit_slope(x: Array, y: Array, prior: float, prior_weight: float) -> float:
    """Return the ridge regression slope, which is `prior` where `x` is constant."""
    covariance = np.mean((x - x.mean()) * y)
    return float((covariance + prior_weight * prior) / (x.var() + prior_weight))


@compile_kernel
def _sum_scores(counts: CountMatrix, classes: Array, scores: TermScores, sums: Array) -> None:
    for row in range(len(sums)):
        class_index, total = classes[row], 0
        for position in range(counts.offsets[row], counts.offsets[row + 1]):
            term, occurrences = counts.terms[position], np.int64(counts.occurrences[position])
            if len(scores.table):
                total += occurrences * scores.table[class_index, term]
                continue
            cell = scores.cell_offsets[term]
            size = scores.cell_offsets[term + 1] - cell
            while size > 1:  # a branch-free binary search
                half = size >> 1
                cell += half * (scores.cell_classes[cell + half] <= class_index)
                size -= half
            if size and scores.cell_classes[cell] == class_index:
                total += occurrences * scores.cell_scores[cell]
        sums[row] = total
