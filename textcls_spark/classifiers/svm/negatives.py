"""Negative sampling, which makes the cost of k one-vs-rest SVMs logarithmic in k.

A row ranks the other classes by the cosine of their centroids. It is a negative example for the
class of rank r with probability p = min(1, hard_count / r) and weight 1 / p, so the expected
objective is that of the full problem, and the negatives near the margin are all there.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets, hash_to_uniform
from textcls_spark.classifiers.base import get_scoring_batch_size
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet

_MAX_NEGATIVE_NNZ = 50_000_000  # for an average class, unless its own rows have more
_MAX_RANKING_NNZ = 300  # A long document is ranked by its opening.
_CLASS_BITS = 24


class NegativeSampler(NamedTuple):
    cosines: LinearModel
    probabilities: Array  # [classes - 1] by rank
    seed: int

    @classmethod
    def from_cosines(cls, cosines: LinearModel, data: TrainingSet, seed: int) -> NegativeSampler:
        log_count, class_nnz = math.log(data.class_count), data.profile.nnz / data.class_count
        max_negatives_per_row = max(_MAX_NEGATIVE_NNZ / max(class_nnz, 1), 1)
        hard_count = min(max(2, log_count - 1), max_negatives_per_row / (1 + log_count))
        return cls(cosines, np.minimum(hard_count / np.arange(1, data.class_count), 1), seed)

    def sample_negatives(self, block: Examples) -> CsrMatrix:
        """Return the weight [rows, classes] with which each single-label row is a negative.

        Systematic sampling, from an offset that the row's hash fixes, gives every row about the
        same number of classes.
        """
        cumulative, rank_count = np.cumsum(self.probabilities), len(self.probabilities)
        points = hash_to_uniform(block.rows.hashes, self.seed + 7)[:, None]
        ranks = cumulative.searchsorted(points + np.arange(math.ceil(cumulative[-1])), "right")
        classes, batch_size = np.empty_like(ranks), get_scoring_batch_size(rank_count)
        for start in range(0, block.x.row_count, batch_size):
            rows = slice(start, start + batch_size)
            ranking = self._rank_classes(
                block.x.slice_rows(rows.start, rows.stop), block.rows.labels[rows]
            )
            classes[rows] = np.take_along_axis(ranking, ranks[rows], axis=1)
        is_sampled = ranks < rank_count
        return CsrMatrix(
            compute_offsets(is_sampled.sum(axis=1)),
            classes[is_sampled].astype(np.uint32),
            (1 / self.probabilities[ranks[is_sampled]]).astype(np.float32),
            rank_count + 1,
        )

    def _rank_classes(self, x: CsrMatrix, labels: Array) -> Array:
        """Return each row's classes by descending cosine and then by index, its own class last."""
        scores = np.clip(
            self.cosines.compute_scores(x.truncate_rows(_MAX_RANKING_NNZ)), -(2.0**16), 2.0**16
        )
        scores[np.arange(len(labels)), labels] = -(2.0**17)
        keys = (scores * -(2.0**20)).astype(np.int64) << _CLASS_BITS | np.arange(scores.shape[1])
        return np.sort(keys) & (1 << _CLASS_BITS) - 1
