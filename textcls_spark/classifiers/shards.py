"""Sharding for sequential learners. Up to a size limit, all rows form one shard and one task.

Above the limit, each shard is fitted in a separate task and the results are combined. A row's shard
depends only on its text and the settings.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.engine.blocks import Blocks
from textcls_spark.errors import TextclsError
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import RowMetadata
from textcls_spark.features.examples import Examples, TrainingSet, sum_tuples
from textcls_spark.settings import Settings

_MAX_DENSE_WEIGHTS = 100_000_000


def count_shards(data: TrainingSet, settings: Settings, max_nnz: float = math.inf) -> int:
    shard_nnz = min(settings.classifier.shard_entries, max_nnz)
    return max(1, math.ceil(data.profile.nnz / shard_nnz))


def compute_shard_keys(rows: RowMetadata) -> Array:
    """Return a key in [0, 1) for each row. Each shard holds one interval of keys."""
    return hash_to_uniform(rows.hashes, 3)


def build_shards(data: TrainingSet, shard_count: int) -> Blocks[Examples]:
    """Partition `data` into shards, each in a row order that depends only on its content."""
    return data.blocks.group_and_apply(
        partial(_partition_block, shard_count), _merge_shard, shard_count
    )


def check_dense_size(data: TrainingSet, output_count: int) -> None:
    if data.feature_count * output_count > _MAX_DENSE_WEIGHTS:
        raise TextclsError(
            f"This classifier would hold {data.feature_count:,} x {output_count:,} weights; "
            f"the maximum is {_MAX_DENSE_WEIGHTS:,}. Reduce --terms."
        )


def average_linear_models(
    data: TrainingSet, shard_count: int, train_shard: Callable[[Examples], Array]
) -> LinearModel:
    """Average the results of `train_shard`: dense [features + 1, classes], the intercepts last."""
    check_dense_size(data, data.class_count)
    summed_weights, fitted_count = (
        build_shards(data, shard_count)
        .map(partial(_train_and_count, train_shard))
        .tree_reduce(sum_tuples)
    )
    return LinearModel.from_weights(
        CsrMatrix.from_matrix(summed_weights[:-1] / fitted_count), summed_weights[-1] / fitted_count
    )


def _train_and_count(
    train_shard: Callable[[Examples], Array], shard: Examples
) -> tuple[Array, int]:
    return train_shard(shard), 1


def _partition_block(shard_count: int, block: Examples) -> Iterator[tuple[int, Examples]]:
    shard_indices = (compute_shard_keys(block.rows) * shard_count).astype(int)
    for shard_index in np.unique(shard_indices).tolist():
        yield (
            shard_index,
            block
            if shard_count == 1
            else block.take_rows(np.flatnonzero(shard_indices == shard_index)),
        )


def _merge_shard(_: int, parts: list[Examples]) -> Examples:
    shard = Examples.concatenate_parts(parts)
    return shard.take_rows(shard.rows.compute_canonical_order())
