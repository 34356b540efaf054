"""The information gain of each candidate split at a node.

A split tests whether a term is present with a value above a threshold. Rows are added to and
removed from one set of statistics, so the larger branch costs only the removal of the smaller.
"""

import math
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples
from textcls_spark.jit import compile_inline, compile_kernel


class _Cells(NamedTuple):
    """A cell is a (term, class) pair."""

    nz_cells: Array  # [nnz] the cell of each non-zero
    passed_counts: Array  # [nnz] the number of its term's thresholds that each exceeds
    terms: Array
    classes: Array


class _CellStatistics(NamedTuple):
    passing_weights: Array  # [cells, levels] the weight sum of the rows that pass the split
    negative_entropies: Array  # [cells, levels] of splitting the cell's class, in nats
    row_counts: Array  # [cells] rows with the term; unlike a weight sum, it returns to exactly 0
    active_cells: Array  # the cells with a non-zero row count


class SplitFinder:
    def __init__(self, shard: Examples, level_count: int) -> None:
        """The rows of `shard` must be grouped by class."""
        self._shard, self._by_term = shard, shard.x.compute_transpose()
        self.thresholds = _compute_thresholds(self._by_term, level_count)
        self._cells = _find_cells(shard, self.thresholds)
        cell_count, feature_count = len(self._cells.terms), shard.x.column_count
        passing_weights, negative_entropies = np.zeros((2, cell_count, level_count))
        self._statistics = _CellStatistics(
            passing_weights,
            negative_entropies,
            np.zeros(cell_count, np.int32),
            np.empty(cell_count, np.int32),
        )
        self._active_count, self._weight_sums = 0, np.zeros(0)
        # Per term: the sums of its cells' `passing_weights` and `negative_entropies`, and whether
        # it is in `_terms`.
        self._term_sums, self._terms = (
            np.zeros((feature_count, 3, level_count)),
            np.empty(feature_count, np.int64),
        )
        self._row_mask = np.zeros(shard.x.row_count, np.bool_)

    def reset_rows(self, row_indices: Array) -> None:
        active_cells = self._statistics.active_cells[: self._active_count]
        self._statistics.passing_weights[active_cells] = self._statistics.row_counts[
            active_cells
        ] = 0
        self._active_count, self._weight_sums = 0, np.zeros(1)
        self._update_rows(row_indices, 1)

    def remove_rows(self, row_indices: Array) -> None:
        self._update_rows(row_indices, -1)

    def compute_gains(
        self, weight_sums: Array, min_leaf_weight: float
    ) -> tuple[Array, Array, Array]:
        """Return the active terms, and the gain and split entropy of each of their thresholds.

        Both are 0 where a branch's weight sum is below `min_leaf_weight`.
        """
        is_changed, self._weight_sums = weight_sums != self._weight_sums, weight_sums
        self._active_count, term_count = _sum_by_term(
            self._cells,
            self._statistics,
            self._active_count,
            weight_sums,
            is_changed,
            self._term_sums,
            self._terms,
        )
        gains, entropies = np.zeros((2, term_count, self.thresholds.shape[1]))
        _compute_split_gains(
            self._terms[:term_count],
            weight_sums.sum(),
            min_leaf_weight,
            self._term_sums,
            gains,
            entropies,
        )
        return self._terms[:term_count], gains, entropies

    def evaluate_split(self, term: int, threshold: float, row_indices: Array) -> Array:
        term_column = self._by_term.slice_rows(term, term + 1)
        passing_rows = term_column.indices[term_column.values > threshold]
        self._row_mask[passing_rows] = True
        passes_split = self._row_mask[row_indices]
        self._row_mask[passing_rows] = False
        return passes_split

    def _update_rows(self, row_indices: Array, sign: int) -> None:
        x, rows = self._shard
        state = self._cells, self._statistics, self._active_count
        self._active_count = _add_rows(x.offsets, rows.weights, row_indices, sign, *state)


def _compute_thresholds(by_term: CsrMatrix, level_count: int) -> Array:
    """Return thresholds [features, levels]: presence, then quantiles of the term's values."""
    thresholds = np.full((by_term.row_count, level_count), -np.inf, np.float32)
    for term in np.flatnonzero(by_term.row_nnz) if level_count > 1 else ():
        values = np.sort(by_term.values[by_term.offsets[term] : by_term.offsets[term + 1]])
        thresholds[term, 1:] = values[len(values) * np.arange(1, level_count) // level_count]
    return thresholds


def _find_cells(shard: Examples, thresholds: Array) -> _Cells:
    x, nnz = shard.x, len(shard.x.values)
    cells = _Cells(*(np.zeros(nnz, dtype) for dtype in (np.uint32, np.uint8, np.uint32, np.uint32)))
    cell_count = _assign_cell_indices(
        x, shard.rows.labels, thresholds, np.full(x.column_count, -1), cells
    )
    return cells._replace(terms=cells.terms[:cell_count], classes=cells.classes[:cell_count])


@compile_kernel
def _assign_cell_indices(
    x: CsrMatrix, labels: Array, thresholds: Array, latest_cells: Array, cells: _Cells
) -> int:
    cell_count = 0
    for row in range(len(labels)):
        for nz_index in range(x.offsets[row], x.offsets[row + 1]):
            term = x.indices[nz_index]
            if latest_cells[term] < 0 or cells.classes[latest_cells[term]] != labels[row]:
                latest_cells[term], cells.terms[cell_count], cells.classes[cell_count] = (
                    cell_count,
                    term,
                    labels[row],
                )
                cell_count += 1
            cells.nz_cells[nz_index] = latest_cells[term]
            for threshold in thresholds[term]:
                cells.passed_counts[nz_index] += x.values[nz_index] > threshold
    return cell_count


@compile_kernel
def _add_rows(
    offsets: Array,
    weights: Array,
    row_indices: Array,
    sign: int,
    cells: _Cells,
    statistics: _CellStatistics,
    active_count: int,
) -> int:
    for row in row_indices:
        weight = sign * weights[row]
        for nz_index in range(offsets[row], offsets[row + 1]):
            cell = cells.nz_cells[nz_index]
            if not statistics.row_counts[cell]:
                statistics.active_cells[active_count] = cell
                active_count += 1
            statistics.row_counts[cell] += sign
            for level in range(statistics.passing_weights.shape[1]):
                statistics.passing_weights[cell, level] += weight * (
                    level < cells.passed_counts[nz_index]
                )
    return active_count


@compile_kernel
def _sum_by_term(
    cells: _Cells,
    statistics: _CellStatistics,
    active_count: int,
    weight_sums: Array,
    is_changed: Array,
    term_sums: Array,
    terms: Array,
) -> tuple[int, int]:
    """Fill `term_sums` and drop empty cells. Return the counts of active cells and terms."""
    kept_count = term_count = 0
    for cell in statistics.active_cells[:active_count]:
        term, label = cells.terms[cell], cells.classes[cell]
        if not statistics.row_counts[cell]:
            statistics.passing_weights[cell] = 0
            continue
        statistics.active_cells[kept_count] = cell
        kept_count += 1
        if not term_sums[term, 2, 0]:
            terms[term_count], term_sums[term, 2, 0] = term, 1
            term_count += 1
        for level in range(statistics.passing_weights.shape[1]):
            if is_changed[label]:
                statistics.negative_entropies[cell, level] = -_compute_split_entropy(
                    statistics.passing_weights[cell, level], weight_sums[label]
                )
            term_sums[term, 0, level] += statistics.passing_weights[cell, level]
            term_sums[term, 1, level] += statistics.negative_entropies[cell, level]
    return kept_count, term_count


@compile_kernel
def _compute_split_gains(
    terms: Array,
    total_weight: float,
    min_leaf_weight: float,
    term_sums: Array,
    gains: Array,
    entropies: Array,
) -> None:
    """Fill `gains` and `entropies`, and reset `term_sums` to 0."""
    for index, term in enumerate(terms):
        for level in range(gains.shape[1]):
            passing_weight = term_sums[term, 0, level]
            if min(passing_weight, total_weight - passing_weight) >= min_leaf_weight - 1e-9:
                entropies[index, level] = _compute_split_entropy(passing_weight, total_weight)
                gains[index, level] = entropies[index, level] + term_sums[term, 1, level]
        term_sums[term] = 0


@compile_inline
def _compute_split_entropy(branch_weight: float, total_weight: float) -> float:
    """Return the entropy of splitting off `branch_weight`, multiplied by `total_weight`."""
    if not 0 < branch_weight < total_weight:
        return 0.0
    return -branch_weight * math.log(branch_weight / total_weight) - (
        total_weight - branch_weight
    ) * math.log(1 - branch_weight / total_weight)
