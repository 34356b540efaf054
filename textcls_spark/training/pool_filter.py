"""Which unlabelled documents are like the labelled ones.

A document's score is the mean, over its terms, of the log ratio of their frequency among the
labelled documents to that among the unlabelled. Off-topic text has terms that are common in the
pool and absent from the labels. The cutoff lies below nearly all labelled documents, each of which
is scored as if it were in the pool.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, expand_row_indices
from textcls_spark.features.documents import Documents
from textcls_spark.text.terms import TermIndex

_PRIOR_COUNT = 1.0
_MIN_LABELLED_COUNT = 10
_CUTOFF_QUANTILE = 0.05


class PoolFilter(NamedTuple):
    term_index: TermIndex
    log_ratios: Array  # [terms + 1] The last is for an unknown term.
    cutoff: float
    labelled_hashes: Array  # A copy of a labelled text adds nothing.

    @classmethod
    def fit(cls, sample: Documents) -> PoolFilter:
        terms, is_labelled = sample.counts.terms, sample.rows.is_labelled
        is_labelled_item = is_labelled[expand_row_indices(sample.counts.offsets)]
        labelled_df, pool_df = (
            np.bincount(terms[mask], minlength=sample.terms.term_count)
            for mask in (is_labelled_item, ~is_labelled_item)
        )
        scale = labelled_df.sum() / max(pool_df.sum(), 1)

        def compute_log_ratios(labelled_df: Array, pool_df: Array) -> Array:
            return np.log((labelled_df + _PRIOR_COUNT) / (scale * pool_df + _PRIOR_COUNT))

        cutoff = -np.inf
        if is_labelled.sum() >= _MIN_LABELLED_COUNT:
            labelled = sample.counts.take_rows(
                np.flatnonzero(is_labelled), np.arange(len(pool_df), dtype=np.int32)
            )
            held_out = compute_log_ratios(np.maximum(labelled_df - 1, 0), pool_df + 1)
            scores = _average_by_row(held_out[labelled.terms], labelled.offsets)
            cutoff = np.quantile(scores, _CUTOFF_QUANTILE)
        log_ratios = np.append(compute_log_ratios(labelled_df, pool_df), 0).astype(np.float32)
        hashes = np.unique(sample.rows.hashes[is_labelled])
        return cls(TermIndex(sample.terms.keys), log_ratios, float(cutoff), hashes)

    def accept_rows(self, block: Documents) -> Array:
        log_ratios = self.log_ratios[np.maximum(self.term_index.find_indices(block.terms.keys), -1)]
        scores = _average_by_row(log_ratios[block.counts.terms], block.counts.offsets)
        is_new = ~np.isin(block.rows.hashes, self.labelled_hashes)
        return (scores >= self.cutoff) & is_new & (block.counts.row_nnz > 0)


def _average_by_row(values: Array, offsets: Array) -> Array:
    sums = np.bincount(expand_row_indices(offsets), values, len(offsets) - 1)
    return sums / np.maximum(np.diff(offsets), 1)
