"""The linear model: one weight vector and one intercept per output."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.jit import compile_inline, compile_kernel, prefetch_item

_DENSE_FILL_DIVISOR = 8  # A term's weights are stored densely if over 1/8 of them are non-zero.
_MAX_DENSE_WEIGHTS = 8_000_000
_PREFETCH_DISTANCE = 8  # terms


@dataclass(frozen=True, eq=False)
class LinearModel:
    weights: CsrMatrix  # [features, outputs], so that a document reads only its terms' rows
    intercepts: Array

    @classmethod
    def from_weights(cls, weights: CsrMatrix, intercepts: Array | None = None) -> LinearModel:
        intercepts = np.zeros(weights.column_count) if intercepts is None else intercepts
        return cls(weights, intercepts.astype(np.float32))

    def compute_scores(self, x: CsrMatrix) -> Array:
        scores = np.empty((x.row_count, len(self.intercepts)), np.float32)
        _compute_scores(x, self.weights, *self._dense_weights, self.intercepts, scores)
        return scores

    @cached_property
    def _dense_weights(self) -> tuple[Array, Array]:
        """Return each term's row index in a dense weight table (or -1), and that table.

        Frequent terms account for most of the weights that scoring reads, and adding a dense row
        with SIMD instructions is faster than scattering a sparse one.
        """
        row_nnz, output_count = self.weights.row_nnz, self.weights.column_count
        terms = np.flatnonzero(row_nnz > output_count / _DENSE_FILL_DIVISOR)
        terms = terms[np.argsort(-row_nnz[terms])[: _MAX_DENSE_WEIGHTS // output_count]]
        dense_indices = np.full(self.weights.row_count, -1, np.int32)
        dense_table = np.zeros((len(terms), self.weights.column_count), np.float32)
        _fill_dense_table(self.weights, terms, dense_indices, dense_table)
        return dense_indices, dense_table

    def compute_products(self, x: CsrMatrix, outputs: Array) -> Array:
        """Return each non-zero of `x` times its weight for the output `outputs[row]`."""
        return x.values * self.weights.get_values(x.indices, outputs[x.row_indices])

    def compute_contributions(
        self, x: CsrMatrix, first_classes: Array, second_classes: Array
    ) -> tuple[Array, Array]:
        constants = self.intercepts[first_classes] - self.intercepts[second_classes]
        return self.compute_products(x, first_classes) - self.compute_products(
            x, second_classes
        ), constants

    def with_score_cache(self) -> LinearModel:
        """Return a model that caches the scores of its last input.

        It serves candidates that share these weights and score the same rows consecutively.
        """
        return _CachingLinearModel(self.weights, self.intercepts)


@dataclass(frozen=True, eq=False)
class _CachingLinearModel(LinearModel):
    cache: list[tuple[CsrMatrix, Array]] = field(default_factory=list)

    def compute_scores(self, x: CsrMatrix) -> Array:
        if not self.cache or self.cache[0][0] is not x:
            self.cache[:] = [(x, super().compute_scores(x))]
        return self.cache[0][1]

    @cached_property
    def _dense_weights(self) -> tuple[Array, Array]:
        """One fold's rows are too few to repay building the table."""
        empty_table = np.zeros((0, self.weights.column_count), np.float32)
        return np.full(self.weights.row_count, -1, np.int32), empty_table


@compile_kernel
def _fill_dense_table(
    weights: CsrMatrix, terms: Array, dense_indices: Array, dense_table: Array
) -> None:
    for dense_index, term in enumerate(terms):
        dense_indices[term] = dense_index
        for weight_index in range(weights.offsets[term], weights.offsets[term + 1]):
            dense_table[dense_index, weights.indices[weight_index]] = weights.values[weight_index]


@compile_kernel
def _compute_scores(
    x: CsrMatrix,
    weights: CsrMatrix,
    dense_indices: Array,
    dense_table: Array,
    intercepts: Array,
    scores: Array,
) -> None:
    for row in range(len(scores)):
        row_scores = scores[row]
        for output in range(len(row_scores)):
            row_scores[output] = intercepts[output]
        for nz_index in range(x.offsets[row], x.offsets[row + 1]):
            if nz_index + 2 * _PREFETCH_DISTANCE < len(x.indices):
                _prefetch_weights(x.indices, nz_index, weights, dense_indices, dense_table)
            term, value = x.indices[nz_index], x.values[nz_index]
            if dense_indices[term] >= 0:
                dense_row = dense_table[dense_indices[term]]
                for output in range(len(row_scores)):
                    row_scores[output] += value * dense_row[output]
            else:
                for weight_index in range(weights.offsets[term], weights.offsets[term + 1]):
                    row_scores[weights.indices[weight_index]] += (
                        value * weights.values[weight_index]
                    )


@compile_inline
def _prefetch_weights(
    terms: Array, nz_index: int, weights: CsrMatrix, dense_indices: Array, dense_table: Array
) -> None:
    prefetch_item(dense_indices, terms[nz_index + 2 * _PREFETCH_DISTANCE])
    prefetch_item(weights.offsets, terms[nz_index + 2 * _PREFETCH_DISTANCE])
    term = terms[nz_index + _PREFETCH_DISTANCE]
    if dense_indices[term] >= 0:
        for output in range(0, min(dense_table.shape[1], 256), 16):
            prefetch_item(dense_table, dense_indices[term] * dense_table.shape[1] + output)
    else:
        prefetch_item(weights.indices, weights.offsets[term])
        prefetch_item(weights.values, weights.offsets[term])
