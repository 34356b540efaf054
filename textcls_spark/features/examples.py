"""Learner input: blocks of labelled vectors and their aggregate statistics."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.engine.blocks import Blocks
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import RowMetadata
from textcls_spark.text.terms import TermList

_QUANTIZATION_STEP = 2.0**-24  # Multiples of this sum exactly, in any row order.


class Examples(NamedTuple):
    x: CsrMatrix
    rows: RowMetadata

    @classmethod
    def concatenate_parts(cls, parts: list[Examples]) -> Examples:
        """Concatenate `parts` and empty the list."""
        vectors, rows = (
            [part.x for part in parts],
            RowMetadata.concatenate_parts([part.rows for part in parts]),
        )
        parts.clear()
        return cls(CsrMatrix.concatenate_parts(vectors), rows)

    def take_rows(self, row_indices: Array) -> Examples:
        return Examples(self.x.take_rows(row_indices), self.rows.take_rows(row_indices))


class ClassProfile(NamedTuple):
    """The centroid and non-zero count of each class."""

    centroids: CsrMatrix  # [features, classes]
    class_nnz: Array  # the number of non-zeros in the rows of each class
    nnz: int

    @classmethod
    def from_counts(
        cls, vocabulary: TermCounts, statistics: ClassStatistics, term_weights: Array
    ) -> ClassProfile:
        """Estimate the profile from document counts, as effective as a pass over the vectors."""
        classes, document_counts = vocabulary.cells.classes, vocabulary.cells.document_counts
        weights, class_sizes = (
            term_weights[vocabulary.term_indices],
            np.maximum(statistics.class_sizes, 1),
        )
        norms = np.sqrt(
            np.bincount(classes, document_counts * weights**2, statistics.class_count) / class_sizes
        )
        means = document_counts * weights / np.maximum(class_sizes * norms, 1e-12)[classes]
        centroids = CsrMatrix(
            vocabulary.offsets,
            classes.astype(np.uint32),
            means.astype(np.float32),
            statistics.class_count,
        )
        class_nnz = np.bincount(classes, document_counts, statistics.class_count)
        return cls(centroids, class_nnz, int(vocabulary.df.sum()))

    def append_features(
        self, feature_count: int, row_nnz: int, statistics: ClassStatistics
    ) -> ClassProfile:
        """Add dense features. The centroids, which assume non-negative values, are 0 in them."""
        offsets = np.pad(self.centroids.offsets, (0, feature_count), "edge")
        return ClassProfile(
            self.centroids._replace(offsets=offsets),
            self.class_nnz + row_nnz * statistics.class_sizes,
            self.nnz + row_nnz * statistics.document_count,
        )

    @classmethod
    def from_vectors(cls, blocks: Blocks[Examples], statistics: ClassStatistics) -> ClassProfile:
        sums, class_nnz, nnz = blocks.map(
            partial(_compute_profile_sums, statistics.class_count)
        ).tree_reduce(sum_tuples)
        sums.sort_indices()
        sums.data /= np.maximum(statistics.class_weight_sums, 1e-12)[sums.indices]
        return cls(CsrMatrix.from_matrix(sums), class_nnz, nnz)


@dataclass(frozen=True)
class TrainingSet:
    blocks: Blocks[Examples]
    labels: tuple[str, ...]
    statistics: ClassStatistics
    profile: ClassProfile
    max_task_nnz: int  # the target maximum of non-zeros per task; does not affect results
    terms: TermList | None = None  # the term of each feature, if features are terms

    @property
    def class_count(self) -> int:
        return len(self.labels)

    @property
    def feature_count(self) -> int:
        return self.profile.centroids.row_count


def sum_tuples(parts: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Return the element-wise sum of tuples of numbers, arrays or sparse matrices."""
    return tuple(sum(items[1:], items[0]) for items in zip(*parts, strict=True))


def sum_by_class(block: Examples, class_count: int, values: Array) -> Any:
    """Return sparse [features, classes] weighted sums of `values` (one item per non-zero)."""
    from scipy.sparse import csr_matrix

    x, rows = block
    quantized = (
        np.round(values * np.repeat(rows.weights, x.row_nnz) / _QUANTIZATION_STEP)
        * _QUANTIZATION_STEP
    )
    membership = csr_matrix(
        (np.ones(len(rows.labels)), rows.labels, rows.label_offsets), (x.row_count, class_count)
    )
    return (membership.T.tocsr() @ x._replace(values=quantized).to_scipy()).T.tocsr()


def _compute_profile_sums(class_count: int, block: Examples) -> tuple[Any, ...]:
    class_nnz = np.bincount(
        block.rows.labels, block.x.row_nnz[block.rows.label_row_indices], class_count
    )
    return sum_by_class(block, class_count, block.x.values), class_nnz, len(block.x.values)
