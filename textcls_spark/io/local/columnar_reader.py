"""Parquet and ORC files as a stream of batches with one schema."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textcls_spark.engine.local_table import LocalTable
from textcls_spark.engine.table import SPARK_TYPE
from textcls_spark.engine.thread_blocks import ThreadBlocks
from textcls_spark.errors import TextclsError
from textcls_spark.io.batches import BATCH_ROWS, choose_batch_bytes, coalesce_batches
from textcls_spark.io.columns import normalize_name
from textcls_spark.io.listing import Listing, SourceFile
from textcls_spark.io.local import arrow_types
from textcls_spark.io.readers import add_path_values
from textcls_spark.io.texts import convert_to_strings

_READ_BYTES = 1 << 20
_MAX_READ_ROWS = 1024  # A dictionary encoding can hide how long the rows are.
ASSUMED_COMPRESSION_RATIO = 4  # where a file does not state its decompressed size


class FileSummary(NamedTuple):
    member: SourceFile
    schema: pa.Schema  # normalised, and without the path's values
    row_count: int
    byte_count: int  # decompressed


def scan_columnar_files(listing: Listing, thread_count: int) -> tuple[LocalTable, int]:
    """Return the rows of `listing`, and the number that its files state."""
    summaries = summarize_files(listing)
    schema = _unify_schemas(listing, summaries)
    row_count = sum(summary.row_count for summary in summaries)
    byte_count = sum(summary.byte_count for summary in summaries)
    batch_bytes = choose_batch_bytes(byte_count, thread_count)
    batch_count = math.ceil(max(byte_count / batch_bytes, row_count / BATCH_ROWS))

    def read_partitions(target: pa.Schema) -> Iterator[list[pa.RecordBatch]]:
        batches = (batch for file in summaries for batch in _read_file(listing, file, target))
        return ([batch] for batch in coalesce_batches(batches, batch_bytes))

    def scan_columns(names: Sequence[str]) -> ThreadBlocks[pa.RecordBatch]:
        target = pa.schema(map(schema.field, names))
        return ThreadBlocks(thread_count, partial(read_partitions, target), batch_count)

    return LocalTable(scan_columns(schema.names), schema, scan_columns), row_count


def summarize_files(listing: Listing) -> list[FileSummary]:
    summarize = _summarize_orc if listing.format == "orc" else _summarize_parquet
    summaries = []
    for member in listing.members:
        if member.size:
            with _open_file(listing, member) as file:
                summaries.append(FileSummary(member, *summarize(file, member)))
    return summaries


@contextmanager
def _open_file(listing: Listing, member: SourceFile) -> Iterator[Any]:
    path, is_orc = listing.get_path(member), listing.format == "orc"
    try:
        with pa.OSFile(os.fsencode(path)) as stream:
            if is_orc:
                from pyarrow.orc import ORCFile

                yield ORCFile(stream)
            else:
                yield pq.ParquetFile(
                    stream,
                    buffer_size=_READ_BYTES,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",
                )
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise TextclsError(
            f"{path} is not {'an ORC' if is_orc else 'a Parquet'} file that can be read ({cause}). "
            "Remove or restore it, or give --format."
        ) from None


def _summarize_parquet(file: pq.ParquetFile, _: SourceFile) -> tuple[pa.Schema, int, int]:
    metadata, stored = file.metadata, file.schema_arrow
    int96_paths = [f"{column.path}." for column in file.schema if column.physical_type == "INT96"]
    user_defined = arrow_types.read_user_defined_types(stored)
    fields = []
    for field in stored:
        has_instants = any(path.startswith(f"{field.name}.") for path in int96_paths)
        kind = arrow_types.normalize_type(field.type, has_instants)
        spark_type = {SPARK_TYPE: user_defined[field.name]} if field.name in user_defined else None
        fields.append(pa.field(field.name, kind, metadata=spark_type))
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    return pa.schema(fields), metadata.num_rows, sum(group.total_byte_size for group in row_groups)


def _summarize_orc(file: Any, member: SourceFile) -> tuple[pa.Schema, int, int]:
    fields = [(field.name, arrow_types.normalize_type(field.type)) for field in file.schema]
    return pa.schema(fields), file.nrows, member.size * ASSUMED_COMPRESSION_RATIO


def _unify_schemas(listing: Listing, summaries: list[FileSummary]) -> pa.Schema:
    """Match columns by name, as first written. A partition value makes its column a string."""
    fields_by_name: dict[str, list[pa.Field]] = {}
    for summary in summaries:
        if len(set(map(normalize_name, summary.schema.names))) < len(summary.schema):
            raise TextclsError(
                f"{listing.get_path(summary.member)} has two columns of one name, in "
                f"{', '.join(summary.schema.names[:30])}. Rename one."
            )
        keys = set(map(normalize_name, summary.member.values))
        for field in [
            *summary.schema,
            *(pa.field(key, pa.string()) for key in summary.member.values),
        ]:
            name = normalize_name(field.name)
            fields_by_name.setdefault(name, []).append(
                pa.field(field.name, pa.string()) if name in keys else field
            )
    unified = []
    for first, *others in fields_by_name.values():
        try:
            kind = arrow_types.find_common_type(field.type for field in [first, *others])
        except pa.ArrowException:
            kinds = " and ".join(dict.fromkeys(str(field.type) for field in [first, *others]))
            raise TextclsError(
                f"The column {first.name!r} of {listing.location.root} has the types {kinds} in "
                "different files. Store it as one type."
            ) from None
        unified.append(first.with_type(kind))
    return pa.schema(unified)


def _read_file(
    listing: Listing, summary: FileSummary, target: pa.Schema
) -> Iterator[pa.RecordBatch]:
    target_names = set(map(normalize_name, target.names))
    names = [name for name in summary.schema.names if normalize_name(name) in target_names]
    names = names or summary.schema.names[:1]  # It gives the row count.
    row_bytes = max(summary.byte_count // max(summary.row_count, 1), 1)
    read_rows = min(max(_READ_BYTES // row_bytes, 1), _MAX_READ_ROWS)
    with _open_file(listing, summary.member) as file:
        if listing.format == "orc":
            stripes = (file.read_stripe(index, names) for index in range(file.nstripes))
            batches = (s[i : i + read_rows] for s in stripes for i in range(0, len(s), read_rows))
        else:
            batches = file.iter_batches(read_rows, columns=names, use_threads=False)
        for batch in batches:
            batch = add_path_values(batch, summary.member.values)
            yield _conform_batch(batch, summary.schema, target, listing.location.root)


def _conform_batch(
    batch: pa.RecordBatch, normalized: pa.Schema, target: pa.Schema, root: str
) -> pa.RecordBatch:
    if batch.schema.equals(target):
        return pa.RecordBatch.from_arrays(batch.columns, schema=target)
    stored = {normalize_name(field.name): field.name for field in batch.schema}
    columns = []
    for field in target:
        name = stored.get(normalize_name(field.name))
        if name is None or batch[name].type == pa.null():
            columns.append(pa.nulls(len(batch), field.type))
        elif batch[name].type == field.type:
            columns.append(batch[name])
        else:
            column = batch[name].cast(normalized.field(name).type, safe=False)
            columns.append(_widen_column(column, field, root))
    return pa.RecordBatch.from_arrays(columns, schema=target)


def _widen_column(column: pa.Array, field: pa.Field, root: str) -> pa.Array:
    if field.type == pa.string():
        return convert_to_strings(column)
    if (zone := getattr(field.type, "tz", None)) and not getattr(column.type, "tz", None):
        wall_clock = column.cast(pa.timestamp("us"))
        return pc.assume_timezone(wall_clock, zone, ambiguous="earliest", nonexistent="latest")
    try:
        return column.cast(field.type)
    except pa.ArrowException:
        raise TextclsError(
            f"The column {field.name!r} of {root} has {field.type} in some files and, in others, "
            f"{column.type} values that this type cannot hold. Store it as one type."
        ) from None
