"""The one-vs-one model: a margin per class pair, reduced to a prediction by a DAG or voting.

    margin(i, j) = s_i - s_j + (the pair's SVM, or f_i - f_j where the pair has none)

A positive margin favours i. The scores s blend one-vs-rest SVMs, naive Bayes and class sizes; f are
centroid scores.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.jit import compile_inline, compile_kernel

_MIN_MARGIN = 1e-4  # Even a class with a positive margin over the prediction scores below it.


class Margins(NamedTuple):
    svms: Array  # [rows, pairs]
    blend: Array  # [rows, classes] s
    fallback: Array  # [rows, classes] f
    columns: Array  # [classes, classes] each pair's column in `svms`, or -1


@dataclass(frozen=True, eq=False)
class PairwiseModel:
    pairs: Array  # [pairs, 2] classes i < j
    svms: LinearModel
    class_model: LinearModel | None
    class_model_weight: float
    biases: Array  # [classes]
    fallback: LinearModel | None
    order: Array  # the DAG's list of candidates
    branch_margin: float
    uses_voting: bool

    @cached_property
    def pair_columns(self) -> Array:
        columns = np.full((len(self.order),) * 2, -1, np.int32)
        first, second = self.pairs.T
        columns[first, second] = columns[second, first] = np.arange(len(self.pairs))
        return columns

    def compute_margins(self, x: CsrMatrix) -> Margins:
        blend = np.empty((x.row_count, len(self.order)), np.float32)
        blend[:] = self.biases
        if self.class_model:
            blend += self.class_model_weight * self.class_model.compute_scores(x)
        fallback = self.fallback.compute_scores(x) if self.fallback else blend
        return Margins(self.svms.compute_scores(x), blend, fallback, self.pair_columns)

    def compute_scores(self, x: CsrMatrix) -> Array:
        """Return 0 for the predicted class, and minus its margin over each other class."""
        margins, predictions = self.compute_margins(x), np.empty(x.row_count, np.int64)
        if self.uses_voting:
            _predict_by_voting(margins, predictions)
        elif self.branch_margin:
            _traverse_dag_with_branching(
                margins, self.order, self.branch_margin, np.empty_like(self.order), predictions
            )
        else:
            _traverse_dag(margins, self.order, predictions)
        scores = np.empty(margins.blend.shape, np.float32)
        _compute_scores(margins, predictions, scores)
        return scores

    def compute_contributions(
        self, x: CsrMatrix, first_classes: Array, second_classes: Array
    ) -> tuple[Array, Array]:
        columns = self.pair_columns[first_classes, second_classes]
        signs, columns = (
            np.sign(second_classes - first_classes) * (columns >= 0),
            np.maximum(columns, 0),
        )
        contributions = self.svms.compute_products(x, columns) * signs[x.row_indices]
        if self.fallback:
            contributions += (
                self.fallback.compute_contributions(x, first_classes, second_classes)[0]
                * (signs == 0)[x.row_indices]
            )
        biases = self.biases[first_classes] - self.biases[second_classes]
        if self.class_model:
            terms, constants = self.class_model.compute_contributions(
                x, first_classes, second_classes
            )
            contributions += self.class_model_weight * terms
            biases += self.class_model_weight * constants
        return contributions, self.svms.intercepts[columns] * signs + biases

    def trace_path(self, x: CsrMatrix) -> tuple[Array, Array]:
        """Return the DAG's (winner, loser) pairs [rows, classes - 1, 2], and their margins."""
        comparisons = np.empty((x.row_count, len(self.order) - 1, 2), np.int64)
        path_margins = np.empty(comparisons.shape[:2], np.float32)
        _trace_dag(self.compute_margins(x), self.order, comparisons, path_margins)
        return comparisons, path_margins


@compile_inline
def _compute_margin(margins: Margins, row: int, i: int, j: int) -> float:
    column = margins.columns[i, j]
    if column < 0:
        pair_margin = margins.fallback[row, i] - margins.fallback[row, j]
    else:
        pair_margin = margins.svms[row, column] if i < j else -margins.svms[row, column]
    return float(pair_margin + (margins.blend[row, i] - margins.blend[row, j]))


@compile_kernel
def _traverse_dag(margins: Margins, order: Array, predictions: Array) -> None:
    for row in range(len(predictions)):
        first, last = 0, len(order) - 1
        while first < last:
            first_wins = _compute_margin(margins, row, order[first], order[last]) >= 0
            first, last = first + (not first_wins), last - first_wins
        predictions[row] = order[first]


@compile_kernel
def _trace_dag(margins: Margins, order: Array, comparisons: Array, path_margins: Array) -> None:
    for row in range(len(comparisons)):
        first = 0
        for level in range(len(order) - 1):
            i, j = order[first], order[len(order) - 1 - level + first]
            margin = _compute_margin(margins, row, i, j)
            comparisons[row, level, 0], comparisons[row, level, 1] = (
                (i, j) if margin >= 0 else (j, i)
            )
            path_margins[row, level] = abs(margin)
            first += margin < 0


@compile_kernel
def _traverse_dag_with_branching(
    margins: Margins, order: Array, branch_margin: float, reached: Array, predictions: Array
) -> None:
    """Follow both branches where a margin's magnitude is below `branch_margin`.

    Predict the reached leaf with the largest minimum margin over the other reached leaves. At each
    level, reached[f] is whether the node whose candidate list starts at f is reached.
    """
    for row in range(len(predictions)):
        for first in range(len(order)):
            reached[first] = first == 0
        for level in range(len(order) - 1):
            for first in range(level, -1, -1):
                if reached[first]:
                    last = len(order) - 1 - level + first
                    margin = _compute_margin(margins, row, order[first], order[last])
                    reached[first] = margin > -branch_margin
                    reached[first + 1] |= margin < branch_margin
        best_margin = -np.inf
        for leaf in range(len(order)):
            min_margin = (
                _compute_min_margin(margins, row, order, reached, leaf)
                if reached[leaf]
                else -np.inf
            )
            if min_margin > best_margin:
                best_margin, predictions[row] = min_margin, order[leaf]


@compile_inline
def _compute_min_margin(
    margins: Margins, row: int, order: Array, reached: Array, leaf: int
) -> float:
    min_margin = np.inf
    for other_leaf in range(len(order)):
        if reached[other_leaf] and other_leaf != leaf:
            min_margin = min(
                min_margin, _compute_margin(margins, row, order[leaf], order[other_leaf])
            )
    return min_margin


@compile_kernel
def _predict_by_voting(margins: Margins, predictions: Array) -> None:
    """Predict the class with the most votes. Ties go to the larger sum of margins."""
    for row in range(len(predictions)):
        best_vote_count, best_sum = -1, 0.0
        for i in range(len(margins.columns)):
            vote_count, margin_sum = 0, 0.0
            for j in range(len(margins.columns)):
                margin = _compute_margin(margins, row, i, j)
                vote_count, margin_sum = vote_count + (margin > 0), margin_sum + margin
            if vote_count > best_vote_count or (
                vote_count == best_vote_count and margin_sum > best_sum
            ):
                best_vote_count, best_sum, predictions[row] = vote_count, margin_sum, i


@compile_kernel
def _compute_scores(margins: Margins, predictions: Array, scores: Array) -> None:
    for row in range(len(predictions)):
        for class_index in range(scores.shape[1]):
            scores[row, class_index] = -max(
                _compute_margin(margins, row, predictions[row], class_index), _MIN_MARGIN
            )
        scores[row, predictions[row]] = 0
