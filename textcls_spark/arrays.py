"""Array utilities shared by all layers, mostly for the offsets of variable-length rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def compute_offsets(lengths: Array | Sequence[int]) -> Array:
    """Return the start of each row with the given `lengths`, followed by the total length."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(np.asarray(lengths, np.int64), out=offsets[1:])
    return offsets


def expand_row_indices(offsets: Array) -> Array:
    """Return the row index of each element."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def split_by_size(offsets: Array, max_size: int) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) row ranges of at most `max_size` elements, or of one longer row."""
    start, row_count = 0, len(offsets) - 1
    while start < row_count:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + max_size, "right")) - 1)
        yield start, stop
        start = stop


def compute_gather_indices(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the offsets of the rows once concatenated, and each element's source index."""
    offsets = compute_offsets(lengths)
    return offsets, np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def concatenate_offsets(parts: Sequence[Array]) -> Array:
    return compute_offsets(np.concatenate([np.diff(part) for part in parts]))


def find_largest_values(values: Array, max_count: int) -> Array:
    """Mark the `max_count` largest of more `values`. Ties go to the lower index."""
    cutoff = np.partition(values, -max_count)[-max_count]
    is_largest = values > cutoff
    is_largest[np.flatnonzero(values == cutoff)[: max_count - is_largest.sum()]] = True
    return is_largest


def hash_to_uniform(values: Array, seed: int) -> Array:
    """Hash each 64-bit value and `seed` to a float in [0, 1) with SplitMix64."""
    mixed = values.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
