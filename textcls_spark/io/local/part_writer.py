"""A stream of batches as part files, in directories by partition as Spark lays them out."""

import os
import tempfile
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, count
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textcls_spark.arrays import compute_offsets
from textcls_spark.engine.local_table import LocalTable
from textcls_spark.io import cells
from textcls_spark.io.batches import coalesce_batches, encode_distinct
from textcls_spark.io.counts import COUNTS, parse_counts
from textcls_spark.io.engine import PartFormat
from textcls_spark.io.local.arrow_types import add_spark_schema, map_leaf_types
from textcls_spark.io.partitions import format_partition_name
from textcls_spark.io.texts import convert_to_strings
from textcls_spark.text.strings import StringArray

_MAX_SHORT_ROW_BYTES = 1000
_EXTENSIONS = {"parquet": "snappy.parquet", "orc": "snappy.orc", "csv": "csv", "text": "txt"}
_MAX_PART_BYTES = 1 << 29  # in memory
_MAX_ORC_PART_BYTES = 1 << 27  # An ORC part is buffered until it is complete.
_MAX_BUFFERED_BYTES = 1 << 26  # for all partitions together
_ARRAY_OVERHEAD_BYTES = 512


def write_part_files(
    rows: LocalTable, directory: str, format: PartFormat, partition_by: tuple[str, ...]
) -> Counter[str]:
    """Write `rows` in order, and return the sum of their column COUNTS."""
    schema = pa.schema(field for field in rows.schema if field.name not in (COUNTS, *partition_by))
    writer, counts = _PartWriter(format, schema), Counter[str]()

    def read_batches() -> Iterator[pa.RecordBatch]:
        for batch in filter(len, rows.batches.iterate_blocks()):
            count_cells = batch[COUNTS].drop_null().to_pylist() if COUNTS in rows.columns else []
            counts.update(parse_counts("\n".join(count_cells), len(batch)))
            yield batch

    os.makedirs(directory)
    if not partition_by:
        writer.write_directory(directory, read_batches())
        return counts
    with tempfile.TemporaryFile(dir=directory) as spill_file:
        buffer = _PartitionBuffer(spill_file)
        for batch in read_batches():
            for subdirectory, piece in _split_by_partition(batch, partition_by):
                buffer.add_batch(subdirectory, piece)
        for subdirectory, batches in buffer.read_partitions():
            # Names are UTF-8 in any locale.
            writer.write_directory(f"{directory}/{os.fsdecode(subdirectory.encode())}", batches)
    return counts


def _split_by_partition(
    batch: pa.RecordBatch, partition_by: tuple[str, ...]
) -> Iterator[tuple[str, pa.RecordBatch]]:
    if not partition_by:
        yield "", batch
        return
    kind = batch[partition_by[0]].type
    values, indices = encode_distinct(_format_partition_values(batch[partition_by[0]]))
    ordered = batch.take(np.argsort(indices, kind="stable"))
    offsets = compute_offsets(np.bincount(indices))
    for value, start, end in zip(values, offsets, offsets[1:], strict=False):
        name = format_partition_name(partition_by[0], value and _format_number(value, kind))
        for subdirectory, piece in _split_by_partition(ordered[start:end], partition_by[1:]):
            yield f"{name}/{subdirectory}", piece


def _format_partition_values(column: pa.Array) -> pa.Array:
    if not pa.types.is_timestamp(column.type):
        return convert_to_strings(column)
    return pc.replace_substring_regex(pc.local_timestamp(column).cast(pa.string()), r"\.?0*$", "")


def _format_number(text: str, kind: pa.DataType) -> str:
    """Return a decimal or a float in Java's notation, as Spark does, and other `text` unchanged."""
    if pa.types.is_decimal(kind):
        return f"{Decimal(text):f}"
    if not pa.types.is_floating(kind) or -3 <= (number := Decimal(text)).adjusted() < 7:
        return text
    mantissa, exponent = f"{number.normalize():E}".split("E")
    return f"{mantissa if '.' in mantissa else mantissa + '.0'}E{int(exponent)}"


class _PartitionBuffer:
    """Groups batches by subdirectory. Above _MAX_BUFFERED_BYTES, they are spilled to a file."""

    def __init__(self, spill_file: IO[bytes]) -> None:
        self._spill_file, self._byte_count = spill_file, 0
        self._batches = defaultdict[str, list[pa.RecordBatch]](list)
        self._offsets = defaultdict[str, list[int]](list)  # of the spilled batches

    def add_batch(self, subdirectory: str, batch: pa.RecordBatch) -> None:
        self._batches[subdirectory].append(batch)
        self._byte_count += batch.nbytes + _ARRAY_OVERHEAD_BYTES * batch.num_columns
        if self._byte_count > _MAX_BUFFERED_BYTES:
            self._spill_batches()

    def read_partitions(self) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        for subdirectory, batches in self._batches.items():
            spilled = map(self._read_batch, self._offsets[subdirectory])
            yield subdirectory, coalesce_batches(chain(spilled, batches))

    def _spill_batches(self) -> None:
        for subdirectory, batches in self._batches.items():
            for batch in coalesce_batches(batches):
                self._offsets[subdirectory].append(self._spill_file.tell())
                with pa.ipc.new_stream(self._spill_file, batch.schema) as stream:
                    stream.write_batch(batch)
            batches.clear()
        self._byte_count = 0

    def _read_batch(self, offset: int) -> pa.RecordBatch:
        self._spill_file.seek(offset)
        return pa.ipc.open_stream(self._spill_file).read_next_batch()


class _PartWriter:
    def __init__(self, format: PartFormat, schema: pa.Schema) -> None:
        self._format, self._schema = format, schema
        self._max_bytes = _MAX_ORC_PART_BYTES if format == "orc" else _MAX_PART_BYTES
        self._run_id, self._part_indices = uuid.uuid4(), count()

    def write_directory(self, directory: str, batches: Iterable[pa.RecordBatch]) -> None:
        """Write at least one part file."""
        os.makedirs(directory, exist_ok=True)
        part = self._open_part(directory)
        try:
            for batch in batches:
                if part.byte_count > self._max_bytes:
                    part.close()
                    part = self._open_part(directory)
                part.write_batch(batch.select(self._schema.names))
        except BaseException:
            with suppress(Exception):  # The first error is the one to report.
                part.close()
            raise
        part.close()

    def _open_part(self, directory: str) -> "_PartFile":
        name = f"part-{next(self._part_indices):05d}-{self._run_id}-c000"
        path = f"{directory}/{name}.{_EXTENSIONS[self._format]}"
        return _PartFile(path, self._format, self._schema)


class _PartFile:
    def __init__(self, path: str, format: PartFormat, schema: pa.Schema) -> None:
        self._stream, self._format = pa.OSFile(os.fsencode(path), "wb"), format
        self._schema, self.byte_count = add_spark_schema(schema), 0
        self._writer: Any = None
        if format == "orc":
            from pyarrow.orc import ORCWriter

            types = (map_leaf_types(field.type, _convert_orc_type) for field in schema)
            self._schema = pa.schema(zip(schema.names, types, strict=True))
            # An I/O error inside Arrow's ORC writer aborts the process, so it writes to memory.
            self._orc_buffer = pa.BufferOutputStream()
            self._writer = ORCWriter(self._orc_buffer, compression="snappy")
            self._writer.write(self._schema.empty_table())
        elif format == "csv":
            self._write_lines(cells.join_csv_cells([pa.array([name]) for name in schema.names]))

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self.byte_count += batch.nbytes
        if self._format == "parquet" and not self._writer:
            self._open_parquet_writer(batch)
        if self._writer:
            self._writer.write(pa.Table.from_arrays(batch.columns, schema=self._schema))
        else:
            is_csv = self._format == "csv"
            self._write_lines(cells.join_csv_cells(batch.columns) if is_csv else batch.column(0))

    def close(self) -> None:
        with self._stream:
            if self._format == "parquet" and not self._writer:
                self._open_parquet_writer(pa.RecordBatch.from_pydict({}))
            if self._writer:
                self._writer.close()
            if self._format == "orc":
                self._stream.write(self._orc_buffer.getvalue())

    def _open_parquet_writer(self, first_batch: pa.RecordBatch) -> None:
        """Dictionaries and statistics gain nothing on long texts, and take a fifth of the time."""
        max_bytes = _MAX_SHORT_ROW_BYTES * max(len(first_batch), 1)
        names = [name for name in first_batch.schema.names if first_batch[name].nbytes < max_bytes]
        indexed = first_batch.nbytes < max_bytes or names
        self._writer = pq.ParquetWriter(
            self._stream, self._schema, use_dictionary=indexed, write_statistics=indexed
        )

    def _write_lines(self, lines: pa.Array) -> None:
        data, offsets = StringArray.from_arrow(pc.binary_join_element_wise(lines, "", "\n"))
        self._stream.write(data[offsets[0] : offsets[-1]])


def _convert_orc_type(kind: pa.DataType) -> pa.DataType:
    """ORC has no null type, and Arrow writes only 128-bit decimals to it."""
    if pa.types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale)
    return pa.int32() if kind == pa.null() else kind
