"""Document counts by term and class, from which the A/B/C/D contingency tables are derived."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import (
    Array,
    compute_gather_indices,
    compute_offsets,
    expand_row_indices,
    find_largest_values,
)
from textcls_spark.features.documents import Documents, RowMetadata
from textcls_spark.jit import compile_kernel
from textcls_spark.text.counts import CountMatrix
from textcls_spark.text.terms import TermList

MAX_MODEL_CELLS = 4_000_000


class ClassStatistics(NamedTuple):
    """Document counts and weight sums of a corpus, in total and by class."""

    document_count: int
    class_sizes: Array  # If `is_multilabel`, the sum can exceed `document_count`.
    class_weight_sums: Array  # the sums of row weights
    weight_sum: float
    is_multilabel: bool

    @classmethod
    def from_rows(cls, rows: RowMetadata, class_count: int, is_multilabel: bool) -> ClassStatistics:
        class_sizes = np.bincount(rows.labels, minlength=class_count)
        weight_sums = np.bincount(rows.labels, rows.weights[rows.label_row_indices], class_count)
        return cls(
            rows.row_count, class_sizes, weight_sums, float(rows.weights.sum()), is_multilabel
        )

    @property
    def class_count(self) -> int:
        return len(self.class_sizes)

    @property
    def unlabelled_count(self) -> int:
        """The unlabelled document count; 0 if `is_multilabel`, where they are negative examples."""
        return 0 if self.is_multilabel else self.document_count - int(self.class_sizes.sum())


class Cells(NamedTuple):
    """Parallel arrays with one item for each (term, class) pair that occurs."""

    classes: Array
    document_counts: Array  # A
    occurrences: Array
    max_frequencies: Array  # the maximum over documents of occurrences / document length

    def take_cells(self, cell_indices: Array) -> Cells:
        return Cells(*(column[cell_indices] for column in self))


class TermCounts(NamedTuple):
    """Term t has the cells offsets[t]:offsets[t + 1]. Sums are exact in any order."""

    terms: TermList
    df: Array
    offsets: Array
    cells: Cells

    @classmethod
    def from_documents(cls, block: Documents) -> TermCounts:
        counts, term_count = block.counts, block.terms.term_count
        class_order = np.argsort(block.rows.labels, kind="stable")
        row_indices, classes = (
            block.rows.label_row_indices[class_order],
            block.rows.labels[class_order].astype(np.int32),
        )
        max_cell_count = int(np.diff(counts.offsets)[row_indices].sum())
        term_indices = np.empty(max_cell_count, np.int32)
        cells = Cells(
            *(
                np.zeros(max_cell_count, dtype)
                for dtype in (np.int32, np.int64, np.int64, np.float32)
            )
        )
        cell_count = _accumulate_cells(
            counts, row_indices, classes, np.full(term_count, -1, np.int64), term_indices, cells
        )
        df = np.bincount(counts.terms, minlength=term_count)
        return cls._from_unsorted_cells(block.terms, df, term_indices[:cell_count], cells)

    @classmethod
    def merge_parts(cls, parts: Sequence[TermCounts]) -> TermCounts:
        if len(parts) == 1:
            return parts[0]
        terms, index_maps = TermList.merge_distinct([part.terms for part in parts])
        df = np.bincount(np.concatenate(index_maps), np.concatenate([part.df for part in parts]))
        term_indices = [
            index_map[part.term_indices] for part, index_map in zip(parts, index_maps, strict=True)
        ]
        cells = Cells(*map(np.concatenate, zip(*(part.cells for part in parts), strict=True)))
        return cls._from_unsorted_cells(
            terms, df.astype(np.int64), np.concatenate(term_indices), cells
        )

    @classmethod
    def _from_unsorted_cells(
        cls, terms: TermList, df: Array, term_indices: Array, cells: Cells
    ) -> TermCounts:
        """Sort `cells` by term and class, and merge duplicates."""
        cell_keys = term_indices.astype(np.int64) << 24 | cells.classes[: len(term_indices)]
        order = np.argsort(cell_keys)
        run_starts = np.flatnonzero(np.diff(cell_keys[order], prepend=-1))
        cells = cells.take_cells(order)
        if len(run_starts) < len(order):
            cells = Cells(
                cells.classes[run_starts],
                np.add.reduceat(cells.document_counts, run_starts),
                np.add.reduceat(cells.occurrences, run_starts),
                np.maximum.reduceat(cells.max_frequencies, run_starts),
            )
        offsets = compute_offsets(
            np.bincount(term_indices[order[run_starts]], minlength=terms.term_count)
        )
        return cls(terms, df, offsets, cells)

    @property
    def term_count(self) -> int:
        return self.terms.term_count

    @property
    def term_indices(self) -> Array:
        """The term index of each cell."""
        return expand_row_indices(self.offsets)

    def take_terms(self, indices: Array) -> TermCounts:
        offsets, cell_indices = compute_gather_indices(
            self.offsets[indices], np.diff(self.offsets)[indices]
        )
        return TermCounts(
            self.terms.take_terms(indices),
            self.df[indices],
            offsets,
            self.cells.take_cells(cell_indices),
        )

    def prune_cells(self, statistics: ClassStatistics) -> TermCounts:
        """Keep the MAX_MODEL_CELLS cells with the largest share of their class's documents."""
        if len(self.cells.classes) <= MAX_MODEL_CELLS:
            return self
        tie_breakers = (self.df / (statistics.document_count + 1)).repeat(np.diff(self.offsets))
        class_sizes = statistics.class_sizes[self.cells.classes]
        shares = (self.cells.document_counts + tie_breakers) / class_sizes
        is_kept = find_largest_values(shares, MAX_MODEL_CELLS)
        offsets = compute_offsets(is_kept)[self.offsets]
        return self._replace(offsets=offsets, cells=self.cells.take_cells(is_kept))

    def to_dense(self, values: Array, class_count: int) -> Array:
        """Return a [terms, classes] matrix from `values`, which has one item per cell."""
        matrix = np.zeros((self.term_count, class_count))
        matrix[self.term_indices, self.cells.classes] = values
        return matrix


@compile_kernel
def _accumulate_cells(
    counts: CountMatrix,
    row_indices: Array,
    classes: Array,
    last_cells: Array,
    term_indices: Array,
    cells: Cells,
) -> int:
    """Fill `term_indices` and `cells`, and return the cell count.

    `row_indices` is ordered by class, so only a term's last cell can match the current class.
    """
    cell_count = class_start = 0
    for index in range(len(row_indices)):
        row = row_indices[index]
        if index and classes[index] != classes[index - 1]:
            class_start = cell_count
        for position in range(counts.offsets[row], counts.offsets[row + 1]):
            term, occurrences = counts.terms[position], counts.occurrences[position]
            if last_cells[term] < class_start:
                last_cells[term], term_indices[cell_count], cells.classes[cell_count] = (
                    cell_count,
                    term,
                    classes[index],
                )
                cell_count += 1
            cell = last_cells[term]
            cells.document_counts[cell] += 1
            cells.occurrences[cell] += occurrences
            cells.max_frequencies[cell] = max(
                cells.max_frequencies[cell], occurrences / counts.lengths[row]
            )
    return cell_count
