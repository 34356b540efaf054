"""Per-class scores that supplement the pairwise SVMs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textcls_spark.arrays import Array, compute_offsets, find_largest_values
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.classifiers.svm.problems import Solution, stack_solutions
from textcls_spark.features.contingency import MAX_MODEL_CELLS, ClassStatistics
from textcls_spark.features.csr_matrix import CsrMatrix

_SMOOTHING = 0.2  # relative to a term's frequency under the uniform distribution


def prune_centroids(centroids: CsrMatrix) -> CsrMatrix:
    if len(centroids.values) <= MAX_MODEL_CELLS:
        return centroids
    is_kept = find_largest_values(np.abs(centroids.values), MAX_MODEL_CELLS)
    return CsrMatrix(
        compute_offsets(is_kept)[centroids.offsets],
        centroids.indices[is_kept],
        centroids.values[is_kept],
        centroids.column_count,
    )


def compute_biases(statistics: ClassStatistics, prior: float) -> Array:
    log_sizes = np.log(np.maximum(statistics.class_weight_sums, statistics.weight_sum / 1e9))
    # A class with no rows in this fold must lose every pairwise comparison.
    return np.where(statistics.class_sizes > 0, prior * log_sizes, -100).astype(np.float32)


def blend_models(
    weighted_models: Sequence[tuple[float, LinearModel | None]], is_shared: bool
) -> LinearModel | None:
    """Return the weighted sum. If `is_shared`, it only scores, through the members' caches."""
    members = [(weight, model) for weight, model in weighted_models if weight and model]
    if not members:
        return None
    first = members[0][1]
    if is_shared:
        return _ScoreSum(first.weights, first.intercepts, members)
    by_class = [model.weights.compute_transpose() for _, model in members]
    intercepts = np.sum([weight * model.intercepts for weight, model in members], axis=0)
    w, solutions = np.zeros(first.weights.row_count, np.float32), []
    for class_index, intercept in enumerate(intercepts):
        for (weight, _), matrix in zip(members, by_class, strict=True):
            row = matrix.slice_rows(class_index, class_index + 1)
            w[row.indices] += np.float32(weight) * row.values
        terms = np.flatnonzero(w != 0)
        solutions.append(Solution(terms.astype(np.uint32), w[terms], intercept, True))
        w[terms] = 0
    return stack_solutions(solutions, len(w))


@dataclass(frozen=True, eq=False)
class _ScoreSum(LinearModel):
    members: Sequence[tuple[float, LinearModel]]

    def compute_scores(self, x: CsrMatrix) -> Array:
        first, *others = (weight * model.compute_scores(x) for weight, model in self.members)
        return sum(others, first)


def compute_similarities(centroids: CsrMatrix) -> Array:
    """Return the cosine similarities of `centroids`, [classes, classes]."""
    normalized = normalize_columns(centroids)
    return normalized.compute_transpose().multiply_sparse(normalized)


def build_cosine_model(centroids: CsrMatrix) -> LinearModel:
    return _scale_to_unit_margin(normalize_columns(centroids), centroids)


def build_bayes_model(centroids: CsrMatrix) -> LinearModel | None:
    """Build multinomial naive Bayes with equal class weight sums, minus what all classes share."""
    if (centroids.values < 0).any():
        return None
    class_totals = np.maximum(
        np.bincount(centroids.indices, centroids.values, centroids.column_count), 1e-12
    )
    frequencies = centroids.values / class_totals[centroids.indices]
    log_weights = np.log1p(frequencies * centroids.row_count / _SMOOTHING).astype(np.float32)
    return _scale_to_unit_margin(centroids._replace(values=log_weights), centroids)


def normalize_columns(centroids: CsrMatrix) -> CsrMatrix:
    squared_norms = np.bincount(
        centroids.indices, np.square(centroids.values), centroids.column_count
    )
    norms = np.sqrt(np.maximum(squared_norms, 1e-24)).astype(np.float32)
    return centroids._replace(values=centroids.values / norms[centroids.indices])


def _scale_to_unit_margin(weights: CsrMatrix, centroids: CsrMatrix) -> LinearModel:
    """Scale `weights` so that a centroid's mean margin over the other classes is 1."""
    class_count, terms = weights.column_count, weights.row_indices
    diagonal_sum = float(np.sum(weights.values * centroids.values, dtype=np.float64))
    total_sum = np.sum(np.bincount(terms, weights.values) * np.bincount(terms, centroids.values))
    mean_margin = max(
        float(diagonal_sum - (total_sum - diagonal_sum) / (class_count - 1)) / class_count, 1e-6
    )
    return LinearModel.from_weights(weights._replace(values=weights.values / mean_margin))
