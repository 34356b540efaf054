"""The unpruned weights of many SVMs in one flat array, which is cheap to ship and to add.

A pair's weights are those of its first class's terms, then of its second's, then the intercept;
a term of both classes is stored twice. Where that saves nothing, all terms are stored once.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.features.examples import TrainingSet
from textcls_spark.jit import compile_kernel


class WeightLayout(NamedTuple):
    term_offsets: Array  # [classes + 1] into `class_terms`
    class_terms: Array
    class_pairs: Array  # [problems, 2]
    sizes: Array  # [problems] the number of stored weights
    feature_count: int

    @classmethod
    def from_class_pairs(cls, class_pairs: Array, data: TrainingSet) -> WeightLayout:
        by_class = data.profile.centroids.compute_transpose()
        sizes = np.minimum(by_class.row_nnz[class_pairs].sum(axis=1), data.feature_count)
        # Only counted terms guarantee that a class's centroid has each feature of its rows.
        sizes[(class_pairs[:, 1] < 0) | (data.terms is None)] = data.feature_count
        return cls(by_class.offsets, by_class.indices, class_pairs, sizes + 1, data.feature_count)

    def split_weights(self, weights: Array, indices: Array) -> list[Array]:
        """Return a view of `weights` for each of the problems `indices`, which it concatenates."""
        return np.split(weights, compute_offsets(self.sizes[indices])[1:-1])

    def expand_weights(self, index: int, stored: Array, w: Array) -> Array:
        """Return `stored` indexed by feature: itself, or the buffer `w` with stale other items."""
        if len(stored) == len(w):
            return stored
        _scatter_weights(*self._get_terms(index), stored, w)
        return w

    def store_weights(self, index: int, w: Array, stored: Array) -> None:
        """Copy the result of `expand_weights`, after it was changed, back into `stored`."""
        if w is not stored:
            _gather_weights(*self._get_terms(index), w, stored)

    def _get_terms(self, index: int) -> tuple[Array, Array]:
        first, second = (
            self.class_terms[self.term_offsets[class_index] : self.term_offsets[class_index + 1]]
            for class_index in self.class_pairs[index].tolist()
        )
        return first, second


@compile_kernel
def _scatter_weights(first_terms: Array, second_terms: Array, stored: Array, w: Array) -> None:
    for position in range(len(first_terms)):
        w[first_terms[position]] = stored[position]
    for position in range(len(second_terms)):
        w[second_terms[position]] = stored[len(first_terms) + position]
    w[-1] = stored[-1]


@compile_kernel
def _gather_weights(first_terms: Array, second_terms: Array, w: Array, stored: Array) -> None:
    for position in range(len(first_terms)):
        stored[position] = w[first_terms[position]]
    for position in range(len(second_terms)):
        stored[len(first_terms) + position] = w[second_terms[position]]
    stored[-1] = w[-1]
