"""Connected components of rows, and of 64-bit keys."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array


class KeyMap(NamedTuple):
    keys: Array  # sorted
    values: Array

    @classmethod
    def build_empty(cls) -> KeyMap:
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def from_items(cls, keys: Array, values: Array) -> KeyMap:
        order = np.argsort(keys)
        return cls(keys[order], values[order])

    def find_keys(self, keys: Array) -> tuple[Array, Array]:
        """Return the index of each of `keys`, and whether it is present."""
        indices = self.keys.searchsorted(keys)
        return indices, indices < self.keys.searchsorted(keys, "right")

    def get_values(self, keys: Array, defaults: Array) -> Array:
        (indices, is_present), values = self.find_keys(keys), defaults.copy()
        values[is_present] = self.values[indices[is_present]]
        return values


def find_components(row_count: int, first_rows: Array, second_rows: Array) -> Array:
    """Return the smallest row of each row's component, given edges between rows.

    Each round hooks roots onto smaller ones and compresses the paths (Shiloach and Vishkin, 1982).
    """
    roots = np.arange(row_count)
    while (is_open := roots[first_rows] != roots[second_rows]).any():
        first_rows, second_rows = roots[first_rows[is_open]], roots[second_rows[is_open]]
        larger, smaller = np.maximum(first_rows, second_rows), np.minimum(first_rows, second_rows)
        np.minimum.at(roots, larger, smaller)
        while not np.array_equal(grandparents := roots[roots], roots):
            roots = grandparents
    return roots


def link_keys(pairs: Array) -> KeyMap:
    """Map each key in `pairs` [pairs, 2] to the smallest key of its component."""
    keys, indices = np.unique(pairs.ravel(), return_inverse=True)
    return KeyMap(keys, keys[find_components(len(keys), indices[::2], indices[1::2])])
