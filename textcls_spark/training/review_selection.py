"""The documents that are worth labelling next: a mix of random, uncertain and diverse ones.

The least confident documents alone resemble each other and teach less than random ones. So the
non-random rows maximise the coverage of terms that are common in the pool and rare in training.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from textcls_spark.arrays import Array, expand_row_indices
from textcls_spark.features import minhash
from textcls_spark.features.documents import Documents
from textcls_spark.text.counts import CountMatrix
from textcls_spark.training.components import find_components
from textcls_spark.training.near_duplicates import find_similar_rows

RANDOM, UNCERTAIN, DIVERSE = range(3)
_CYCLE = (RANDOM, DIVERSE, UNCERTAIN)  # Any prefix of the sheet has this mix.
_UNCERTAINTY_POWERS = {DIVERSE: 0.5, UNCERTAIN: 4.0}
_COVERAGE_DECAY = 0.5  # of a term's weight, for each labelled document that has it
_SHORT_ROW_NNZ = 120


def select_documents(
    pool: Documents, margins: Array, training_df: Array, max_count: int
) -> list[tuple[int, int]]:
    """Return (row, kind) pairs with no near-duplicates. `pool` must be in random order."""
    counts, row_count = pool.counts, pool.rows.row_count
    df = np.bincount(counts.terms, minlength=pool.terms.term_count)
    # Long documents would use up the common terms, and leave only outliers to choose.
    decay = _COVERAGE_DECAY ** min(1, _SHORT_ROW_NNZ * row_count / max(len(counts.terms), 1))
    weights = (df - 1) * np.log((row_count + 1) / df) * decay**training_df
    uncertainties = 1 - np.argsort(np.argsort(margins, kind="stable")) / row_count
    selection = _Selection(pool, weights, decay)
    kinds = list(islice(cycle(_CYCLE), min(max_count, row_count)))
    # Random rows are drawn first, so that the other kinds cannot bias them.
    random_rows = list(islice(filter(selection.add_row, range(row_count)), kinds.count(RANDOM)))
    streams = {
        kind: filter(selection.add_row, _rank_by_coverage(counts, weights, uncertainties**power))
        for kind, power in _UNCERTAINTY_POWERS.items()
    } | {RANDOM: iter(random_rows)}
    return [(row, kind) for kind in kinds for row in islice(streams[kind], 1)]


class _Selection:
    def __init__(self, pool: Documents, weights: Array, decay: float) -> None:
        self._decay = decay
        self._counts, self._weights, row_count = pool.counts, weights, pool.rows.row_count
        self._signatures = minhash.compute_signatures(
            pool, minhash.count_hashed_df(pool), row_count
        )
        self._components = find_components(row_count, *find_similar_rows(self._signatures).T)
        self._rows_by_component: dict[int, list[int]] = defaultdict(list)

    def add_row(self, row: int) -> bool:
        """Add `row` and discount its terms' weights, unless it nearly repeats an added row."""
        added_rows = self._rows_by_component[self._components[row]]
        if minhash.are_near_duplicates(self._signatures[added_rows], self._signatures[row]).any():
            return False
        added_rows.append(row)
        self._weights[_get_terms(self._counts, row)] *= self._decay
        return True


def _rank_by_coverage(counts: CountMatrix, weights: Array, priorities: Array) -> Iterator[int]:
    """Yield rows in lazy greedy order, while the consumer lowers `weights`."""
    scales = priorities / np.sqrt(np.maximum(counts.row_nnz, 1))
    sums = np.bincount(expand_row_indices(counts.offsets), weights[counts.terms], len(scales))
    heap = list(
        zip((-sums * scales).tolist(), (-priorities).tolist(), range(len(scales)), strict=True)
    )
    heapq.heapify(heap)
    while heap:
        _, tie_breaker, row = heapq.heappop(heap)
        key = -float(weights[_get_terms(counts, row)].sum() * scales[row])
        if heap and key > heap[0][0]:
            heapq.heappush(heap, (key, tie_breaker, row))
        else:
            yield row


def _get_terms(counts: CountMatrix, row: int) -> Array:
    return counts.terms[counts.offsets[row] : counts.offsets[row + 1]]
