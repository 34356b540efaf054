"""Blocks as DataFrame rows, in slices, since the JVM copies a row several times and limits it."""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

SCHEMA = "route int, task int, block long, slices int, slice int, summary binary, data binary"
_SLICE_BYTES = 1 << 20
_ALIGNMENT = 16


def serialize_blocks(
    routes: list[int] | None, summarize: Callable[[Any], Any] | None, blocks: Iterator[Any]
) -> Iterator[pa.RecordBatch]:
    context = TaskContext.get()
    for block_id, block in enumerate(blocks, context.partitionId() << 32 if context else 0):
        slices = _dump_slices(block)
        summary = pickle.dumps(summarize(block)) if summarize else None
        for slice_index, slice_data in enumerate(slices):
            offsets = pa.py_buffer(np.array([0, len(slice_data)], np.int32))
            yield pa.RecordBatch.from_pydict(
                {
                    "route": pa.array([routes[block[0]] if routes else 0], pa.int32()),
                    "task": pa.array([int(block[0]) if routes else 0], pa.int32()),
                    "block": pa.array([block_id], pa.int64()),
                    "slices": pa.array([len(slices)], pa.int32()),
                    "slice": pa.array([slice_index], pa.int32()),
                    "summary": pa.array([None if slice_index else summary], pa.binary()),
                    "data": pa.Array.from_buffers(
                        pa.binary(), 1, [None, offsets, pa.py_buffer(slice_data)]
                    ),
                }
            )


def deserialize_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    def iterate_rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
        header_columns = (column.to_pylist() for column in batch.columns[:-1])
        return zip(
            *header_columns, (cell.as_buffer() for cell in batch.column("data")), strict=True
        )

    return deserialize_rows(itertools.chain.from_iterable(map(iterate_rows, batches)))


def deserialize_rows(rows: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    pending_slices: dict[int, dict[int, Any]] = {}
    for _, _, block_id, slice_count, slice_index, _, data in rows:
        pending_slices.setdefault(block_id, {})[slice_index] = data
        if len(pending_slices[block_id]) == slice_count:
            yield _load_slices([data for _, data in sorted(pending_slices.pop(block_id).items())])


def _dump_slices(block: Any) -> list[memoryview]:
    """Return a header of sizes, the large arrays' memory and the pickle, each padded to align."""
    buffers: list[memoryview] = []

    def is_inlined(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _SLICE_BYTES:
            buffers.append(buffer.raw())
        return buffer.raw().nbytes < _SLICE_BYTES

    data = pickle.dumps(block, pickle.HIGHEST_PROTOCOL, buffer_callback=is_inlined)
    sizes = np.array([len(buffers), *map(len, buffers)], np.int64).tobytes()
    parts = [sizes + data]
    if buffers:
        padded = ((part, bytes(-len(part) % _ALIGNMENT)) for part in (sizes, *buffers))
        parts = [*itertools.chain.from_iterable(padded), data]  # type: ignore[list-item]
    return [
        memoryview(part)[start : start + _SLICE_BYTES]
        for part in parts
        for start in range(0, len(part), _SLICE_BYTES)
    ]


def _load_slices(slices: list[Any]) -> Any:
    """Copy once: the large arrays are views of the joined slices."""
    data = np.concatenate([np.frombuffer(part, np.uint8) for part in slices])
    (buffer_count,) = data[:8].view(np.int64)
    position, buffers = 8 * (1 + int(buffer_count)), []
    for size in data[8:position].view(np.int64).tolist():
        position += -position % _ALIGNMENT
        buffers.append(data[position : position + size])
        position += size
    position += -position % _ALIGNMENT if buffers else 0
    return pickle.loads(data[position:].data, buffers=buffers)
