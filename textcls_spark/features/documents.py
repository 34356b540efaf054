"""Blocks of segmented documents."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import (
    Array,
    compute_gather_indices,
    concatenate_offsets,
    expand_row_indices,
)
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.counts import CountMatrix
from textcls_spark.text.strings import StringArray
from textcls_spark.text.terms import TermIndex, TermList

WEIGHT_GRID = 2.0**20  # Multiples of 1 / WEIGHT_GRID sum exactly, in any order.
_BLOCK_NNZ = 4_000_000


class RowMetadata(NamedTuple):
    """Per-document data other than terms."""

    label_offsets: Array  # [documents + 1] the start of each document's classes in `labels`
    labels: Array
    weights: Array
    hashes: Array  # of the text
    split_keys: Array  # a timestamp, a group hash or the text hash
    is_targeted: Array  # whether a review sheet chose the row other than at random
    features: Array  # [documents, n] the raw input of a `DenseTransformer`; n is 0 without one

    @classmethod
    def concatenate_parts(cls, parts: Sequence[RowMetadata]) -> RowMetadata:
        offsets, *columns = zip(*parts, strict=True)
        return cls(concatenate_offsets(offsets), *map(np.concatenate, columns))

    @classmethod
    def build_unlabelled(cls, hashes: Array, split_keys: Array) -> RowMetadata:
        row_count = len(hashes)
        offsets, labels = np.zeros(row_count + 1, np.int64), np.empty(0, np.int64)
        is_targeted, features = np.zeros(row_count, np.bool_), np.empty((row_count, 0), np.float32)
        return cls(offsets, labels, np.ones(row_count), hashes, split_keys, is_targeted, features)

    @property
    def row_count(self) -> int:
        return len(self.weights)

    @property
    def is_labelled(self) -> Array:
        return np.diff(self.label_offsets) > 0

    @property
    def label_row_indices(self) -> Array:
        """The row index of each item of `labels`."""
        return expand_row_indices(self.label_offsets)

    def to_indicator_matrix(self, class_count: int) -> Array:
        """Return a boolean [documents, classes] matrix of class membership."""
        matrix = np.zeros((self.row_count, class_count), np.bool_)
        matrix[self.label_row_indices, self.labels] = True
        return matrix

    def take_rows(self, row_indices: Array) -> RowMetadata:
        offsets, label_indices = compute_gather_indices(
            self.label_offsets[row_indices], np.diff(self.label_offsets)[row_indices]
        )
        return RowMetadata(
            offsets, self.labels[label_indices], *(column[row_indices] for column in self[2:])
        )

    def with_labels(self, labels: Array) -> RowMetadata:
        """Return a copy in which row i has the single class `labels[i]`."""
        return self._replace(label_offsets=np.arange(self.row_count + 1), labels=labels)

    def compute_feature_checksums(self) -> Array:
        return self.features.view(np.int32).sum(axis=1, dtype=np.int32)

    def digest_features(self) -> RowMetadata:
        """Replace `features` by their checksums, which is all that the canonical order needs."""
        if not self.features.size:
            return self._replace(features=self.features[:, :1])
        return self._replace(features=self.compute_feature_checksums().view(np.float32)[:, None])

    def compute_canonical_order(self) -> Array:
        """Return a row order that depends only on content; by class for single-label rows."""
        label_sums = np.bincount(
            self.label_row_indices, self.labels.astype(float) ** 2, self.row_count
        )
        keys = self.is_targeted, self.split_keys, self.weights, self.hashes, label_sums
        return np.lexsort((self.compute_feature_checksums(), *keys) if self.features.size else keys)


class Documents(NamedTuple):
    """A block of documents. `counts.terms` holds indices into the block's own `terms`."""

    counts: CountMatrix
    terms: TermList
    rows: RowMetadata

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Documents]) -> Documents:
        terms, index_maps = TermList.merge_distinct([part.terms for part in parts])
        counts = [
            part.counts._replace(terms=index_map[part.counts.terms])
            for part, index_map in zip(parts, index_maps, strict=True)
        ]
        return cls(
            CountMatrix.concatenate_parts(counts),
            terms,
            RowMetadata.concatenate_parts([part.rows for part in parts]),
        )

    def take_rows(self, row_indices: Array) -> Documents:
        """Return the documents at `row_indices`, with only the terms that occur in them."""
        counts = self.counts.take_rows(
            row_indices, np.arange(self.terms.term_count, dtype=np.int32)
        )
        is_used = np.zeros(self.terms.term_count, np.bool_)
        is_used[counts.terms] = True
        counts = counts._replace(terms=(is_used.cumsum(dtype=np.int32) - 1)[counts.terms])
        return Documents(
            counts, self.terms.take_terms(np.flatnonzero(is_used)), self.rows.take_rows(row_indices)
        )

    def filter_rows(self, mask: Array) -> Documents:
        return self if mask.all() else self.take_rows(np.flatnonzero(mask))

    def reindex_counts(self, index: TermIndex) -> CountMatrix:
        """Return the counts of the terms in `index`, using its term indices."""
        return self.counts.take_rows(
            np.arange(self.rows.row_count), index.find_indices(self.terms.keys)
        )


def segment_batches(
    analyzer: Analyzer, batches: Iterable[tuple[StringArray, RowMetadata]]
) -> Iterator[Documents]:
    """Segment `batches` into blocks, merging small ones because each block stores a term list."""
    batch_iterator = iter(batches)
    while True:
        index, parts, nnz = analyzer.build_index(), [], 0
        for texts, rows in batch_iterator:
            parts.append((*analyzer.count_all_terms(texts, index), rows))
            nnz += len(parts[-1][0].terms) + rows.features.size
            if nnz >= _BLOCK_NNZ:
                break
        if not parts:
            return
        counts, terms, row_metadata = zip(*parts, strict=True)
        yield Documents(
            CountMatrix.concatenate_parts(counts),
            TermList.concatenate_parts(terms),
            RowMetadata.concatenate_parts(row_metadata),
        )
