"""Pairs of near-duplicate documents, by locality-sensitive hashing of MinHash signatures.

A row is compared with two others in each band's bucket, so the cost is linear for any bucket size.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.engine.blocks import Blocks
from textcls_spark.features import minhash
from textcls_spark.features.documents import Documents, RowMetadata

_BAND_COUNT = minhash.SIGNATURE_SIZE // 3
_MAX_TASK_ROWS = 500_000
_PAIR_BATCH_SIZE = 1 << 17

# It returns int64 [rows, attributes]. Rows with the same first attribute are not paired.
DescribeRows = Callable[[RowMetadata], Array]


def find_near_duplicates(
    documents: Blocks[Documents], document_count: int, describe_rows: DescribeRows
) -> Array:
    """Return the attributes of enough pairs to connect near-duplicates: [pairs, 2, attributes]."""
    df_table = documents.map(minhash.count_hashed_df).tree_reduce(partial(reduce, np.add))
    shard_count = -(-document_count // _MAX_TASK_ROWS)
    task_count = _BAND_COUNT * shard_count if shard_count > 1 else 1
    route = partial(_route_rows, df_table, document_count, describe_rows, task_count)
    pairs = documents.group_and_apply(route, partial(_pair_rows, task_count), task_count)
    return pairs.tree_reduce(np.concatenate)


def find_similar_rows(signatures: Array, task_index: int = 0, task_count: int = 1) -> Array:
    """Return [pairs, 2] row indices, from the buckets that belong to `task_index`."""
    candidates, row_count = [], len(signatures)
    for keys in _compute_band_keys(signatures).T:
        rows = np.flatnonzero(keys % task_count == task_index)
        rows = rows[np.argsort(keys[rows], kind="stable")]
        is_first = np.diff(keys[rows], prepend=-1) != 0
        first_rows, others = rows[is_first][is_first.cumsum() - 1], np.flatnonzero(~is_first)
        for partners in first_rows[others], rows[others - 1]:
            candidates.append(partners * row_count + rows[others])
    pairs = np.stack(np.divmod(_sort_distinct(np.concatenate(candidates)), max(row_count, 1)), 1)
    batches = np.array_split(pairs, 1 + len(pairs) // _PAIR_BATCH_SIZE)
    return np.concatenate(
        [batch[minhash.are_near_duplicates(*signatures[batch.T])] for batch in batches]
    )


def _compute_band_keys(signatures: Array) -> Array:
    bands = signatures.reshape(len(signatures), _BAND_COUNT, 3).astype(np.int64)
    return bands[..., 0] << 32 | bands[..., 1] << 16 | bands[..., 2]


def _sort_distinct(values: Array) -> Array:
    values = np.sort(values, axis=None)
    return values[np.diff(values, prepend=-1) != 0]


def _route_rows(
    df_table: Array,
    document_count: int,
    describe_rows: DescribeRows,
    task_count: int,
    block: Documents,
) -> Iterator[tuple[int, tuple[Array, Array]]]:
    """Send each row once to every task that has one of its buckets."""
    signatures = minhash.compute_signatures(block, df_table, document_count)
    attributes, row_count = describe_rows(block.rows), block.rows.row_count
    cells = _compute_band_keys(signatures) % task_count * row_count + np.arange(row_count)[:, None]
    tasks, rows = np.divmod(_sort_distinct(cells), max(row_count, 1))
    for task_index, task_rows in enumerate(
        np.split(rows, tasks.searchsorted(np.arange(1, task_count)))
    ):
        yield task_index, (signatures[task_rows], attributes[task_rows])


def _pair_rows(task_count: int, task_index: int, pieces: list[tuple[Array, Array]]) -> Array:
    signatures, attributes = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort(attributes.T[::-1])
    pairs = attributes[order][find_similar_rows(signatures[order], task_index, task_count)]
    return pairs[pairs[:, 0, 0] != pairs[:, 1, 0]]
