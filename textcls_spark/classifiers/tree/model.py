"""The decision tree model."""

from dataclasses import dataclass

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.jit import compile_kernel

LEAF = -1


@dataclass(frozen=True, eq=False)
class TreeModel:
    """At node n, a row that has terms[n] with a value above thresholds[n] takes children[n, 1]."""

    terms: Array
    thresholds: Array
    children: Array  # [nodes, 2], or LEAF
    leaf_weights: CsrMatrix  # [nodes, classes] the weight sums of the training rows at each leaf

    def compute_scores(self, x: CsrMatrix) -> Array:
        leaves, dense_row = (
            np.zeros(x.row_count, np.int64),
            np.full(x.column_count, -np.inf, np.float32),
        )
        _find_leaves(x, self.terms, self.thresholds, self.children, dense_row, leaves)
        class_weights = self.leaf_weights.take_rows(leaves).to_scipy().toarray() + np.float32(
            1 / self.leaf_weights.column_count
        )
        return np.log(class_weights / class_weights.sum(axis=1, keepdims=True))


@compile_kernel
def _find_leaves(
    x: CsrMatrix, terms: Array, thresholds: Array, children: Array, dense_row: Array, leaves: Array
) -> None:
    for row in range(len(leaves)):
        for nz_index in range(x.offsets[row], x.offsets[row + 1]):
            dense_row[x.indices[nz_index]] = x.values[nz_index]
        node = 0
        while children[node, 0] != LEAF:
            node = children[node, int(dense_row[terms[node]] > thresholds[node])]
        leaves[row] = node
        for nz_index in range(x.offsets[row], x.offsets[row + 1]):
            dense_row[x.indices[nz_index]] = -np.inf
