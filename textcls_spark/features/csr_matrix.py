"""A sparse matrix in compressed sparse row (CSR) format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets, concatenate_offsets, expand_row_indices
from textcls_spark.jit import compile_kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class CsrMatrix(NamedTuple):
    """A CSR matrix that Numba kernels accept and that is cheap to build. Indices are unsorted."""

    offsets: Array  # int64
    indices: Array  # uint32
    values: Array  # float32
    column_count: int

    @classmethod
    def from_matrix(cls, matrix: Any) -> CsrMatrix:
        """Convert a SciPy matrix or a dense array."""
        from scipy.sparse import csr_matrix

        scipy_matrix = csr_matrix(matrix)
        indices, values = (
            scipy_matrix.indices.astype(np.uint32),
            scipy_matrix.data.astype(np.float32),
        )
        return cls(scipy_matrix.indptr.astype(np.int64), indices, values, scipy_matrix.shape[1])

    @classmethod
    def from_dense(cls, matrix: Array) -> CsrMatrix:
        row_count, column_count = matrix.shape
        indices = np.tile(np.arange(column_count, dtype=np.uint32), row_count)
        return cls(
            np.arange(row_count + 1) * column_count,
            indices,
            matrix.astype(np.float32).ravel(),
            column_count,
        )

    @classmethod
    def concatenate_parts(cls, parts: list[CsrMatrix]) -> CsrMatrix:
        """Concatenate rows, emptying `parts` incrementally so that no row is in memory twice."""
        if len(parts) == 1:
            return parts.pop()
        offsets = concatenate_offsets([part.offsets for part in parts])
        end, column_count = int(offsets[-1]), parts[0].column_count
        indices, values = np.empty(end, np.uint32), np.empty(end, np.float32)
        while parts:
            part = parts.pop()
            target = slice(end - len(part.values), end)
            indices[target], values[target], end = part.indices, part.values, target.start
        return cls(offsets, indices, values, column_count)

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def row_nnz(self) -> Array:
        """The number of non-zeros in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def row_indices(self) -> Array:
        """The row index of each non-zero."""
        return expand_row_indices(self.offsets)

    @property
    def is_dense(self) -> bool:
        """Whether every element is stored, in column order, as after LSI."""
        if len(self.values) != self.row_count * self.column_count:
            return False
        return bool(
            (
                self.indices.reshape(self.row_count, self.column_count)
                == np.arange(self.column_count)
            ).all()
        )

    def to_scipy(self) -> csr_matrix:
        """Return a view that shares memory. SciPy sorts in place: copy it except for products."""
        from scipy.sparse import csr_matrix

        arrays = self.values, self.indices.view(np.int32), self.offsets
        return csr_matrix(arrays, shape=(self.row_count, self.column_count))

    def slice_rows(self, start: int, stop: int) -> CsrMatrix:
        offsets = self.offsets[start : stop + 1]
        value_slice = slice(offsets[0], offsets[-1])
        return CsrMatrix(
            offsets - offsets[0],
            self.indices[value_slice],
            self.values[value_slice],
            self.column_count,
        )

    def split_rows(self, max_rows: int) -> Iterator[CsrMatrix]:
        """Return one or more slices of at most `max_rows` rows each."""
        max_rows = max(max_rows, 1)
        if self.row_count <= max_rows:
            return iter([self])
        return (
            self.slice_rows(start, start + max_rows) for start in range(0, self.row_count, max_rows)
        )

    def take_rows(self, row_indices: Array) -> CsrMatrix:
        return self._copy_ranges(self.offsets[row_indices], self.row_nnz[row_indices])

    def truncate_rows(self, max_nnz: int) -> CsrMatrix:
        """Keep the first `max_nnz` non-zeros of each row."""
        if self.row_nnz.max(initial=0) <= max_nnz:
            return self
        return self._copy_ranges(self.offsets[:-1], np.minimum(self.row_nnz, max_nnz))

    def _copy_ranges(self, starts: Array, lengths: Array) -> CsrMatrix:
        offsets = compute_offsets(lengths)
        indices, values = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], self.values.dtype)
        selected = CsrMatrix(offsets, indices, values, self.column_count)
        _copy_rows(self, starts, selected)
        return selected

    def drop_values_below(self, min_value: float) -> CsrMatrix:
        is_kept = self.values >= min_value
        offsets = compute_offsets(is_kept)[self.offsets]
        return CsrMatrix(offsets, self.indices[is_kept], self.values[is_kept], self.column_count)

    def append_columns(self, other: CsrMatrix) -> CsrMatrix:
        offsets = self.offsets + other.offsets
        is_appended = np.repeat(
            np.tile([False, True], self.row_count), np.stack([self.row_nnz, other.row_nnz], 1).flat
        )
        indices, values = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.float32)
        indices[~is_appended], indices[is_appended] = (
            self.indices,
            other.indices + self.column_count,
        )
        values[~is_appended], values[is_appended] = self.values, other.values
        return CsrMatrix(offsets, indices, values, self.column_count + other.column_count)

    def compute_transpose(self) -> CsrMatrix:
        """Its indices are sorted."""
        indices, values = np.empty_like(self.indices), np.empty(len(self.values), np.float32)
        offsets = np.zeros(self.column_count + 2, np.int64)
        _transpose_matrix(self, offsets, indices, values)
        return CsrMatrix(offsets[:-1], indices, values, self.row_count)

    def compute_squared_norms(self) -> Array:
        """Return the squared L2 norm of each row."""
        sums = np.zeros(self.row_count)
        _sum_squares(self.offsets, self.values, sums)
        return sums

    def normalize_rows(self) -> CsrMatrix:
        scales = 1 / np.sqrt(np.maximum(self.compute_squared_norms(), 1e-24))
        return self._replace(
            values=self.values * np.repeat(scales.astype(np.float32), self.row_nnz)
        )

    def get_values(self, row_indices: Array, column_indices: Array) -> Array:
        """Return the value at each (row, column) pair. Each row's `indices` must be sorted."""
        values = np.zeros(len(row_indices), np.float32)
        _look_up_values(self, row_indices, column_indices, values)
        return values

    def multiply_dense(self, other: Array) -> Array:
        product = np.zeros((self.row_count, other.shape[1]), np.float32)
        _multiply_dense(self, other, product)
        return product

    def multiply_sparse(self, other: CsrMatrix) -> Array:
        """Return `self @ other` as a dense [row_count, other.column_count] array."""
        if self.is_dense and other.is_dense:
            matrices = [
                operand.values.reshape(operand.row_count, operand.column_count)
                for operand in (self, other)
            ]
            return matrices[0] @ matrices[1]
        product = np.zeros((self.row_count, other.column_count), np.float32)
        _multiply_sparse(self, other, product)
        return product


@compile_kernel
def _copy_rows(source: CsrMatrix, starts: Array, target: CsrMatrix) -> None:
    for row in range(len(starts)):
        shift = starts[row] - target.offsets[row]
        for position in range(target.offsets[row], target.offsets[row + 1]):
            target.indices[position] = source.indices[position + shift]
            target.values[position] = source.values[position + shift]


@compile_kernel
def _transpose_matrix(matrix: CsrMatrix, offsets: Array, indices: Array, values: Array) -> None:
    """A counting sort. offsets[column + 1] is where the column's next non-zero goes."""
    for position in range(len(matrix.indices)):
        offsets[matrix.indices[position] + 2] += 1
    for index in range(2, len(offsets)):
        offsets[index] += offsets[index - 1]
    for row in range(len(matrix.offsets) - 1):
        for position in range(matrix.offsets[row], matrix.offsets[row + 1]):
            cursor = matrix.indices[position] + 1
            indices[offsets[cursor]], values[offsets[cursor]] = row, matrix.values[position]
            offsets[cursor] += 1


@compile_kernel
def _sum_squares(offsets: Array, values: Array, sums: Array) -> None:
    for row in range(len(sums)):
        total = 0.0
        for position in range(offsets[row], offsets[row + 1]):
            total += values[position] * values[position]
        sums[row] = total


@compile_kernel
def _multiply_sparse(left: CsrMatrix, right: CsrMatrix, product: Array) -> None:
    for row in range(len(product)):
        sums = product[row]
        for position in range(left.offsets[row], left.offsets[row + 1]):
            term, value = left.indices[position], left.values[position]
            for right_position in range(right.offsets[term], right.offsets[term + 1]):
                sums[right.indices[right_position]] += value * right.values[right_position]


@compile_kernel
def _multiply_dense(left: CsrMatrix, right: Array, product: Array) -> None:
    for row in range(len(product)):
        sums = product[row]
        for position in range(left.offsets[row], left.offsets[row + 1]):
            weights, value = right[left.indices[position]], left.values[position]
            for column in range(len(sums)):
                sums[column] += value * weights[column]


@compile_kernel
def _look_up_values(
    matrix: CsrMatrix, row_indices: Array, column_indices: Array, values: Array
) -> None:
    for index in range(len(row_indices)):
        low, end = matrix.offsets[row_indices[index]], matrix.offsets[row_indices[index] + 1]
        high = end
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (middle + 1, high)
                if matrix.indices[middle] < column_indices[index]
                else (low, middle)
            )
        if low < end and matrix.indices[low] == column_indices[index]:
            values[index] = matrix.values[low]
