"""The rows that a solver's task holds, and their assignment to the binary problems."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.svm.dual import DualProblem
from textcls_spark.classifiers.svm.negatives import NegativeSampler
from textcls_spark.classifiers.svm.problems import REST, SAMPLED_REST, BinaryProblems
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import RowMetadata
from textcls_spark.features.examples import Examples


class SolverBlock(NamedTuple):
    x: CsrMatrix
    rows: RowMetadata
    negatives: CsrMatrix | None = None  # [rows, classes] weights in the SAMPLED_REST problems

    @classmethod
    def from_examples(cls, sampler: NegativeSampler | None, block: Examples) -> SolverBlock:
        return cls(block.x, block.rows, sampler.sample_negatives(block) if sampler else None)

    @classmethod
    def concatenate_parts(cls, parts: list[SolverBlock]) -> SolverBlock:
        """Concatenate `parts` and empty the list."""
        examples = [Examples(part.x, part.rows) for part in parts]
        negatives = [part.negatives for part in parts if part.negatives]
        parts.clear()
        x, rows = Examples.concatenate_parts(examples)
        return cls(x, rows, CsrMatrix.concatenate_parts(negatives) if negatives else None)

    def take_rows(self, row_indices: Array) -> SolverBlock:
        negatives = self.negatives.take_rows(row_indices) if self.negatives else None
        return SolverBlock(
            self.x.take_rows(row_indices), self.rows.take_rows(row_indices), negatives
        )

    def count_negative_nnz(self) -> tuple[Array]:
        """Return, for each class, the non-zeros in its sampled negatives."""
        assert self.negatives
        row_nnz = self.x.row_nnz[self.negatives.row_indices]
        return (np.bincount(self.negatives.indices, row_nnz, self.negatives.column_count),)


class RowSelector:
    """Builds each binary problem over a block, in a row order that depends only on content."""

    def __init__(self, block: SolverBlock, problems: BinaryProblems) -> None:
        self._rows, self._problems, self._is_dense = block.rows, problems, block.x.is_dense
        self._order = block.rows.compute_canonical_order()
        self._squared_norms = block.x.compute_squared_norms()
        self._label_row_indices = block.rows.label_row_indices
        if REST not in problems.class_pairs:
            classes = np.arange(problems.class_pairs.max() + 2)
            self._class_offsets = block.rows.labels[self._order].searchsorted(classes).tolist()
        if block.negatives:
            self._negatives = block.negatives.take_rows(self._order).compute_transpose()

    def build_problem(self, index: int, c: float = 1.0) -> DualProblem:
        positive, negative = self._problems.class_pairs[index].tolist()
        positive_cost, negative_cost = c * self._problems.costs[index]
        if negative == REST:
            rows = self._order
            is_positive = np.isin(rows, self._label_row_indices[self._rows.labels == positive])
            costs = np.where(is_positive, positive_cost, negative_cost)
        else:
            positive_rows = self._get_class_rows(positive)
            if negative == SAMPLED_REST:
                sampled = slice(*self._negatives.offsets[positive : positive + 2])
                negative_rows = self._order[self._negatives.indices[sampled]]
                negative_cost = negative_cost * self._negatives.values[sampled].astype(float)
            else:
                negative_rows = self._get_class_rows(negative)
            rows = np.concatenate([positive_rows, negative_rows])
            is_positive, costs = np.arange(len(rows)) < len(positive_rows), np.empty(len(rows))
            costs[: len(positive_rows)], costs[len(positive_rows) :] = positive_cost, negative_cost
        signs, costs = np.where(is_positive, 1.0, -1.0), costs * self._rows.weights[rows]
        return DualProblem(rows, signs, costs, self._squared_norms[rows], self._is_dense)

    def _get_class_rows(self, class_index: int) -> Array:
        return self._order[self._class_offsets[class_index] : self._class_offsets[class_index + 1]]
