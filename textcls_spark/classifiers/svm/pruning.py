"""Pruning of an SVM's weights, in time that depends on its rows, not on the vocabulary size."""

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.jit import compile_kernel

_BIN_SHIFT = 19  # A float32's higher bits order it by magnitude, in steps of about 5%.
_SCAN_SPEEDUP = 3  # of a sequential scan of the columns over random access


def find_used_columns(x: CsrMatrix, rows: Array, is_seen: Array) -> Array:
    """Return a superset of the columns that `rows` use. `is_seen` is an all-False buffer."""
    nnz = int((x.offsets[rows + 1] - x.offsets[rows]).sum())
    if _SCAN_SPEEDUP * nnz >= x.column_count:
        return np.arange(x.column_count, dtype=np.uint32)
    terms = np.empty(nnz + 1, np.uint32)
    terms = terms[: _collect_distinct_columns(x, rows, is_seen, terms)]
    is_seen[terms] = False
    return terms


def select_largest_weights(
    w: Array, terms: Array, prune_fraction: float, max_weights: int
) -> tuple[Array, float]:
    """Drop the smallest weights, up to `prune_fraction` of the sum of squares.

    Drop more if over `max_weights` remain. Return the kept terms and the dropped fraction.
    """
    bin_count, kept_terms = 1 << (31 - _BIN_SHIFT), np.empty(len(terms) + 1, np.uint32)
    bin_counts, bin_squares = np.zeros(bin_count, np.int64), np.zeros(bin_count)
    kept_count, pruned_share = _prune_by_histogram(
        w,
        w.view(np.uint32),
        terms,
        prune_fraction,
        max_weights,
        bin_counts,
        bin_squares,
        kept_terms,
    )
    return kept_terms[:kept_count].copy(), pruned_share


@compile_kernel
def _collect_distinct_columns(x: CsrMatrix, rows: Array, is_seen: Array, terms: Array) -> int:
    term_count = 0
    for row in rows:
        for nz_index in range(x.offsets[row], x.offsets[row + 1]):
            terms[term_count] = x.indices[nz_index]
            term_count += not is_seen[x.indices[nz_index]]
            is_seen[x.indices[nz_index]] = True
    return term_count


@compile_kernel
def _prune_by_histogram(
    w: Array,
    bits: Array,
    terms: Array,
    prune_fraction: float,
    max_weights: int,
    bin_counts: Array,
    bin_squares: Array,
    kept_terms: Array,
) -> tuple[int, float]:
    nonzero_count, squared_norm = 0, 0.0
    for term in terms:
        kept_terms[nonzero_count] = term
        nonzero_count += w[term] != 0
    for term in kept_terms[:nonzero_count]:
        bin_counts[(bits[term] & 0x7FFFFFFF) >> _BIN_SHIFT] += 1
        bin_squares[(bits[term] & 0x7FFFFFFF) >> _BIN_SHIFT] += w[term] * w[term]
        squared_norm += w[term] * w[term]
    min_bin, kept_count, budget = 0, nonzero_count, prune_fraction * squared_norm
    while bin_counts[min_bin] < kept_count and (
        bin_squares[min_bin] <= budget or kept_count > max_weights
    ):
        min_bin, kept_count, budget = (
            min_bin + 1,
            kept_count - bin_counts[min_bin],
            budget - bin_squares[min_bin],
        )
    kept_count = 0
    for term in kept_terms[:nonzero_count]:
        kept_terms[kept_count] = term
        kept_count += (bits[term] & 0x7FFFFFFF) >> _BIN_SHIFT >= min_bin
    return kept_count, prune_fraction - budget / squared_norm if squared_norm else 0.0
