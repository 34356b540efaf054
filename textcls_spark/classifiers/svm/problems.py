"""The binary problems that make up a multi-class SVM, and their solutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.classifiers.svm import pruning
from textcls_spark.classifiers.svm.dual import SolverOptions
from textcls_spark.errors import UsageError
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import TrainingSet
from textcls_spark.settings.learning import SvmSettings

REST = -1  # as a negative class: every other row
SAMPLED_REST = -2  # likewise, but only the rows that `negatives` samples


class BinaryProblems(NamedTuple):
    """In problem n, class_pairs[n, 0] is the positive class and class_pairs[n, 1] the negative."""

    class_pairs: Array  # [problems, 2]
    costs: Array  # [problems, 2] factors on C
    nnz: Array  # [problems]
    max_weights: Array  # [problems] the number of weights that each solution may keep

    @classmethod
    def from_class_pairs(
        cls, class_pairs: Array, data: TrainingSet, svm: SvmSettings, negative_nnz: Array
    ) -> BinaryProblems:
        """`negative_nnz` counts the non-zeros in each class's sampled negatives."""
        is_rest, is_sampled = class_pairs[:, 1] < 0, class_pairs[:, 1] == SAMPLED_REST
        weight_sums = data.statistics.class_weight_sums[class_pairs]
        weight_sums[is_rest, 1] = data.statistics.weight_sum - weight_sums[is_rest, 0]
        balance_factors = weight_sums.mean(axis=1, keepdims=True) / np.maximum(weight_sums, 1e-12)
        balance_factors[is_sampled] = 1  # Only unbalanced SVMs have comparable scores.
        cost_factors = get_class_weights(data.labels, svm)[class_pairs]
        cost_factors[is_rest, 1] = 1
        nnz = data.profile.class_nnz[class_pairs]
        nnz[is_rest, 1] = data.profile.nnz
        nnz[is_sampled, 1] = negative_nnz[class_pairs[is_sampled, 0]]
        return cls(
            class_pairs,
            cost_factors * balance_factors**svm.balance,
            np.minimum(nnz.sum(axis=1), data.profile.nnz),
            _allocate_weights(class_pairs, data.profile.centroids, svm.most_weights),
        )

    def take_problems(self, indices: Array) -> BinaryProblems:
        return BinaryProblems(*(array[indices] for array in self))


def _allocate_weights(class_pairs: Array, centroids: CsrMatrix, max_total: int) -> Array:
    """Divide `max_total` between the kinds of problem, and in each by the classes' term counts."""
    term_counts = np.bincount(centroids.indices, minlength=centroids.column_count) + 1
    sizes = np.where(class_pairs < 0, term_counts.mean(), term_counts[class_pairs]).sum(axis=1)
    _, kinds = np.unique(class_pairs[:, 1] < 0, return_inverse=True)
    shares = sizes / np.bincount(kinds, sizes)[kinds] / (kinds.max() + 1)
    return np.maximum(shares * max_total, 1).astype(np.int64)


class Solution(NamedTuple):
    terms: Array
    weights: Array
    intercept: float
    converged: bool
    accuracy: float = 1.0
    pruned_share: float = 0.0  # of the sum of squared weights


class SolverConfig(NamedTuple):
    problems: BinaryProblems
    svm: SvmSettings
    c_path: Sequence[float]  # values of C, ascending
    seed: int

    def build_options(self, index: int) -> SolverOptions:
        svm, is_sampled = self.svm, bool(self.problems.class_pairs[index, 1] == SAMPLED_REST)
        return SolverOptions(
            is_squared=svm.loss != "hinge",
            min_alpha=-np.inf if svm.loss == "squared" else 0.0,
            intercept=svm.intercept or is_sampled,
            tolerance=svm.tolerance,
            max_passes=svm.most_passes,
            seed=self.seed,
        )

    def build_solution(
        self, index: int, w: Array, terms: Array, converged: bool, accuracy: float = 1.0
    ) -> Solution:
        kept_terms, pruned_share = pruning.select_largest_weights(
            w, terms, self.svm.prune, int(self.problems.max_weights[index])
        )
        return Solution(
            kept_terms, w.take(kept_terms), float(w[-1]), converged, accuracy, pruned_share
        )


def get_class_weights(labels: tuple[str, ...], svm: SvmSettings) -> Array:
    if unknown_labels := sorted(set(svm.class_weights) - set(labels)):
        known_labels = ", ".join(labels[:20])
        raise UsageError(
            f"svm.class_weights names {unknown_labels[0]!r}, but the classes are {known_labels}."
        )
    return np.array([svm.class_weights.get(label, 1.0) for label in labels])


def stack_solutions(solutions: list[Solution], feature_count: int) -> LinearModel:
    terms, weights, intercepts, *_ = zip(*solutions, strict=True)
    offsets = compute_offsets([len(part) for part in terms])
    by_problem = CsrMatrix(offsets, np.concatenate(terms), np.concatenate(weights), feature_count)
    return LinearModel.from_weights(by_problem.compute_transpose(), np.array(intercepts))
