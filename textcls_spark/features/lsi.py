"""Latent semantic indexing by randomised SVD (Halko, Martinsson and Tropp, 2011).

With X = U S V', each power iteration sums X'X Q over the blocks, so that Q converges to V.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet, sum_tuples

_POWER_ITERATIONS = 4
_OVERSAMPLING = 20  # extra directions, which improve the accuracy of the leading `dimensions`


@dataclass(frozen=True, eq=False)
class Projection:
    basis: Array  # [features, dimensions], in decreasing order of importance

    def __call__(self, x: CsrMatrix) -> CsrMatrix:
        projected = x.multiply_dense(self.basis)
        return CsrMatrix.from_dense(
            projected / np.maximum(np.linalg.norm(projected, axis=1)[:, None], 1e-12)
        )


def compute_basis(data: TrainingSet, dimensions: int, class_aware: bool, seed: int) -> Array:
    """Return the LSI basis, [features, at most `dimensions`].

    If `class_aware`, the basis starts with the span of the centroids, and small classes are
    upweighted. The square root moves halfway to equal class weights, which would cost the large
    classes more than the small classes gain.
    """
    weight_sums = np.maximum(data.statistics.class_weight_sums, 1e-12)
    class_weights = np.sqrt(weight_sums.mean() / weight_sums) if class_aware else None
    subspace_size = min(dimensions + _OVERSAMPLING, data.feature_count)
    product = np.random.default_rng(seed).standard_normal(
        (data.feature_count, subspace_size), np.float32
    )
    for iteration in range(_POWER_ITERATIONS):
        q = _orthonormalize_columns(product) if iteration else product
        (product,) = data.blocks.map(partial(_multiply_by_gram, class_weights, q)).tree_reduce(
            sum_tuples
        )
    eigenvalues, eigenvectors = np.linalg.eigh(q.T @ product)
    basis = q @ eigenvectors[:, ::-1][:, eigenvalues[::-1] > 1e-6 * eigenvalues[-1]]
    if class_aware:
        centroids = data.profile.centroids.to_scipy().toarray()[:, data.statistics.class_sizes > 0]
        basis = np.linalg.qr(np.hstack([centroids, basis])[:, :dimensions].astype(np.float32))[0]
    basis = basis[:, :dimensions]
    signs = np.sign(basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])])
    return np.ascontiguousarray(basis * signs, np.float32)


def _orthonormalize_columns(columns: Array) -> Array:
    """Orthonormalise `columns` via the small Gram matrix, which is several times faster than QR."""
    columns = columns.astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
    is_significant = eigenvalues > 1e-12 * eigenvalues[-1]
    return (
        columns @ (eigenvectors[:, is_significant] / np.sqrt(eigenvalues[is_significant]))
    ).astype(np.float32)


def _multiply_by_gram(class_weights: Array | None, q: Array, block: Examples) -> tuple[Any, ...]:
    x, rows = block
    weights = rows.weights
    if class_weights is not None:
        weights = weights * np.bincount(
            rows.label_row_indices, class_weights[rows.labels], rows.row_count
        )
    return (
        x.compute_transpose().multiply_dense(
            (x.multiply_dense(q) * weights[:, None]).astype(np.float32)
        ),
    )
