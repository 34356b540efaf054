"""String arrays in Arrow's layout: one data buffer and offsets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets, concatenate_offsets
from textcls_spark.jit import compile_kernel

if TYPE_CHECKING:
    import pyarrow as pa


class StringArray(NamedTuple):
    """String i is data[offsets[i]:offsets[i + 1]], in UTF-8 that may be invalid. Null is empty."""

    data: Array
    offsets: Array

    @classmethod
    def from_texts(cls, texts: Iterable[str | None]) -> StringArray:
        encoded_texts = [replace_missing(text).encode("utf-8", "surrogatepass") for text in texts]
        data = np.frombuffer(b"".join(encoded_texts), np.uint8)
        return cls(data, compute_offsets([len(text) for text in encoded_texts]))

    @classmethod
    def from_arrow(cls, column: pa.Array) -> StringArray:
        import pyarrow as pa  # Prediction in plain Python starts faster without it.

        column = column.cast(pa.large_binary())
        if column.null_count:
            column = column.fill_null(b"")
        _, offsets, data = column.buffers()
        sliced_offsets = np.frombuffer(offsets, np.int64)[
            column.offset : column.offset + len(column) + 1
        ]
        return cls(np.frombuffer(data or b"", np.uint8), sliced_offsets.copy())

    @classmethod
    def concatenate_parts(cls, parts: Sequence[StringArray]) -> StringArray:
        data = [part.data[part.offsets[0] : part.offsets[-1]] for part in parts]
        return cls(np.concatenate(data), concatenate_offsets([part.offsets for part in parts]))

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    def slice_rows(self, start: int, stop: int) -> StringArray:
        return StringArray(self.data, self.offsets[start : stop + 1])

    def take_rows(self, row_indices: Array) -> StringArray:
        starts = self.offsets[:-1][row_indices]
        offsets = compute_offsets(self.offsets[1:][row_indices] - starts)
        source, data = self.data.view(), np.empty(offsets[-1], np.uint8)
        source.flags.writeable = False  # Numba would compile again for writable buffers.
        _copy_strings(source, starts, offsets, data)
        return StringArray(data, offsets)

    def to_arrow(self) -> pa.Array:
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), self.row_count, buffers)

    def to_list(self) -> list[str]:
        data = self.data.tobytes()
        return [data[start:end].decode() for start, end in pairwise(self.offsets.tolist())]


@compile_kernel
def _copy_strings(source: Array, starts: Array, offsets: Array, data: Array) -> None:
    for row in range(len(starts)):
        for position in range(offsets[row], offsets[row + 1]):
            data[position] = source[starts[row] + position - offsets[row]]


def check_is_list(texts: Iterable[str | None]) -> None:
    """Raise TypeError if `texts` is a str, mapping or DataFrame: iterable, but not over texts."""
    if isinstance(texts, str):
        raise TypeError("texts must be a list of texts, not a str. For a single text, pass [text].")
    if isinstance(texts, Mapping) or hasattr(type(texts), "columns"):
        raise TypeError(
            "texts must be a list of texts, not a mapping or a DataFrame. "
            "Pass one column, as in df['text']."
        )


def replace_missing(text: object) -> str:
    """Return `text`, or the empty string for None and for pandas' NaN, NA and NaT."""
    if isinstance(text, str):
        return text
    if text is None or type(text).__name__ == "NAType" or text != text:
        return ""
    raise TypeError(f"A text must be a str or None, not {type(text).__name__}.")
