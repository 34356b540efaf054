"""The k-nearest-neighbour learner and model. Each neighbour adds its cosine to its class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace
from textcls_spark.classifiers.shards import build_shards, compute_shard_keys, count_shards
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.settings import Settings
from textcls_spark.spool import SpooledArrays

_MAX_SHARD_NNZ = 4_000_000
_CELL_BATCH_SIZE = 2_000_000
_STORED_FIELDS = ("offsets", "indices", "values", "width")  # of a spooled CsrMatrix
# A neighbour is packed into an int64: the bits of its cosine, then _MAX_DOCUMENT_INDEX minus its
# index. These sort by cosine, and ties go to the lower index, regardless of the shard boundaries.
_MAX_DOCUMENT_INDEX = 2**32 - 1


class IndexShard(NamedTuple):
    by_term: CsrMatrix  # [features, documents], with unit-norm columns
    votes: CsrMatrix  # [documents, classes] each document's weight, in the columns of its labels

    def spool_arrays(self) -> SpooledArrays:
        return SpooledArrays.from_arrays(
            **_list_arrays("by_term", self.by_term), **_list_arrays("votes", self.votes)
        )

    @classmethod
    def from_spooled(cls, spooled: SpooledArrays) -> IndexShard:
        arrays = spooled.map_arrays()
        return cls(_restore_matrix("by_term", arrays), _restore_matrix("votes", arrays))


def _list_arrays(name: str, matrix: CsrMatrix) -> dict[str, Array]:
    arrays = zip(_STORED_FIELDS, map(np.asarray, matrix), strict=True)
    return {f"{name}.{field}": array for field, array in arrays}


def _restore_matrix(name: str, arrays: dict[str, Array]) -> CsrMatrix:
    offsets, indices, values, column_count = (arrays[f"{name}.{field}"] for field in _STORED_FIELDS)
    return CsrMatrix(offsets, indices, values, int(column_count))


@dataclass(frozen=True, eq=False)
class KnnModel:
    """One shard is in memory. `spooled_shards` are on disk, and are mapped one at a time."""

    by_term: CsrMatrix
    votes: CsrMatrix
    k: int
    spooled_shards: tuple[SpooledArrays, ...] = ()

    def compute_scores(self, x: CsrMatrix) -> Array:
        """Return each class's fraction of the sum of the neighbours' cosines."""
        batches = x.split_rows(_CELL_BATCH_SIZE // self.k)
        class_sums = np.concatenate(
            [self._sum_votes(self._find_neighbours(batch)) for batch in batches]
        )
        return class_sums / np.maximum(class_sums.sum(axis=1, keepdims=True), 1e-12)

    def _iterate_shards(self) -> Iterator[tuple[int, IndexShard]]:
        """Yield the index of each shard's first document, and the shard."""
        shard_offset = self.votes.row_count
        yield 0, IndexShard(self.by_term, self.votes)
        for shard in map(IndexShard.from_spooled, self.spooled_shards):
            yield shard_offset, shard
            shard_offset += shard.votes.row_count

    def _find_neighbours(self, x: CsrMatrix) -> Array:
        heaps = np.zeros((x.row_count, self.k), np.int64)
        for shard_offset, shard in self._iterate_shards():
            row = 0
            for batch in x.split_rows(_CELL_BATCH_SIZE // shard.votes.row_count):
                _update_heaps(
                    batch.multiply_sparse(shard.by_term).view(np.int32), shard_offset, heaps[row:]
                )
                row += batch.row_count
        return np.sort(heaps)

    def _sum_votes(self, neighbours: Array) -> Array:
        cosines = (neighbours >> 32).astype(np.int32).view(np.float32)
        class_sums = np.zeros((len(neighbours), self.votes.column_count), np.float32)
        for shard_offset, (_, votes) in self._iterate_shards():
            local_indices = _MAX_DOCUMENT_INDEX - (neighbours & _MAX_DOCUMENT_INDEX) - shard_offset
            in_shard = (local_indices >= 0) & (local_indices < votes.row_count)
            offsets, columns = (
                compute_offsets(in_shard.sum(axis=1)),
                local_indices[in_shard].astype(np.uint32),
            )
            class_sums += CsrMatrix(
                offsets, columns, cosines[in_shard], votes.row_count
            ).multiply_sparse(votes)
        return class_sums


@compile_kernel
def _update_heaps(cosine_bits: Array, shard_offset: int, heaps: Array) -> None:
    """Push a shard's documents onto `heaps`, one min-heap of neighbours per row."""
    for row in range(len(cosine_bits)):
        bits, heap = cosine_bits[row], heaps[row]
        min_bits = heap[0] >> 32
        for document in range(len(bits)):
            if bits[document] > min_bits:
                _replace_root(
                    heap,
                    np.int64(bits[document]) << 32 | _MAX_DOCUMENT_INDEX - shard_offset - document,
                )
                min_bits = heap[0] >> 32


@compile_inline
def _replace_root(heap: Array, neighbour: np.int64) -> None:
    parent, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] < heap[child]
        if heap[child] >= neighbour:
            break
        heap[parent], parent, child = heap[child], child, 2 * child + 1
    heap[parent] = neighbour


def fit_knn_variants(data: TrainingSet, variants: Sequence[Settings]) -> list[FitResult]:
    """Index the shards in tasks, and spool them to the driver's disk one at a time."""
    shard_count = count_shards(data, variants[0], _MAX_SHARD_NNZ)
    shards = (
        build_shards(data, shard_count)
        .map(partial(_build_index_shard, data.class_count))
        .iterate_blocks()
    )
    first_shard, spooled_shards = next(shards), tuple(map(IndexShard.spool_arrays, shards))
    k_values = (min(variant.knn.k, data.statistics.document_count) for variant in variants)
    return [FitResult(KnnModel(*first_shard, k, spooled_shards)) for k in k_values]


def build_search_space(settings: Settings, statistics: ClassStatistics) -> SearchSpace:
    return SearchSpace(variants=[{"knn.k": k} for k in (15, 5, 50)], relative_cost=50)


LEARNER = Learner(fit_knn_variants, build_search_space, supports_multilabel=True)


def _build_index_shard(class_count: int, shard: Examples) -> IndexShard:
    x, rows = shard.take_rows(np.argsort(compute_shard_keys(shard.rows), kind="stable"))
    weights = rows.weights[rows.label_row_indices].astype(np.float32)
    votes = CsrMatrix(rows.label_offsets, rows.labels.astype(np.uint32), weights, class_count)
    return IndexShard(x.normalize_rows().compute_transpose(), votes)
