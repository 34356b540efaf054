"""From a path or a table's name to rows on an engine."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from textcls_spark.engine.blocks import Blocks
from textcls_spark.engine.table import Table
from textcls_spark.errors import NoInputError, TextclsError
from textcls_spark.io.columns import find_column, require_column
from textcls_spark.io.committer import FileCommitter
from textcls_spark.io.dates import is_other_day
from textcls_spark.io.engine import Engine
from textcls_spark.io.formats import COLUMNAR_FORMATS, TABLE_PREFIX, parse_table_name
from textcls_spark.io.listing import Listing, list_source
from textcls_spark.io.partitions import PartitionValues
from textcls_spark.io.readers import ParsedBlock
from textcls_spark.io.readers.context import ReadOptions
from textcls_spark.io.readers.records import conform_batch, unify_schemas
from textcls_spark.io.sinks import FileSink
from textcls_spark.io.table_logs import SPARK_FORMATS
from textcls_spark.settings.jobs import InputSettings, RunSettings

_OUR_OPTIONS = {"sep", "delimiter", "sheet", "pathGlobFilter"}
_MAX_BINARY_FILE_BYTES = 2**31 - 1
_MALFORMED_SCHEMA = pa.schema(
    {"file": pa.string(), "line": pa.int64(), "cause": pa.string(), "record": pa.string()}
)


@dataclass(frozen=True)
class Source:
    rows: Table
    name: str
    settings: InputSettings
    listing: Listing | None = None  # None for a table, which may change between two queries
    known_row_count: int | None = None
    skipped: Counter[str] = field(default_factory=Counter)  # non-row records, by reason
    replaced_count: int = 0  # invalid bytes

    @property
    def columns(self) -> list[str]:
        return self.rows.columns

    def count_rows(self) -> int | None:
        """Count the rows in a separate query. Return None if it may see different rows."""
        if self.listing and self.known_row_count is None:
            return self.rows.count_rows()
        return self.known_row_count

    def require_atomic_column(self, name: str, flag: str) -> str:
        """Return the source's column that matches `name`, the value of `flag`."""
        name = require_column(self.columns, name, self.name, flag)
        self.check_atomic_type(self.rows.get_type(name), name, flag)
        return name

    def require_text_columns(self) -> list[str]:
        return [self.require_atomic_column(name, "--text-col") for name in self.settings.text_col]

    def check_atomic_type(self, kind: pa.DataType, name: str, flag: str) -> None:
        if pa.types.is_nested(kind):
            raise TextclsError(
                f"The column {name!r} of {self.name} holds {kind}. Give {flag} a column of strings."
            )


def list_input(
    engine: Engine, path: str, settings: InputSettings, run: RunSettings | None = None
) -> Listing | None:
    """Return None for a table of a catalog. With `run`, other days' partitions are not listed."""
    if parse_table_name(path, settings.format) and not path.lower().endswith(".xlsx"):
        return None
    with engine.translate_errors(f"{path} cannot be read"):
        files, is_filtered = engine.get_listing_file_system(path), settings.where or run
        partition_filter = partial(_filter_partitions, engine, settings.where, run)
        listing = list_source(files, path, settings, partition_filter if is_filtered else None)
        if is_filtered and listing.exists and not listing.members:
            # One file gives the columns of a table from which the filter leaves no row.
            full_listing = list_source(files, path, settings)
            return replace(
                full_listing,
                members=full_listing.members[-1:] * (full_listing.format in COLUMNAR_FORMATS),
            )
        return listing


def read_source(
    engine: Engine,
    path: str,
    listing: Listing | None,
    settings: InputSettings,
    is_where_optional: bool = False,
    model_text_col: str | None = None,
) -> Source:
    with engine.translate_errors(f"{path} cannot be read"):
        source = _read_unfiltered(engine, path, listing, settings, model_text_col)
        if not settings.where:
            return source
        rows = engine.filter_rows(source.rows, settings.where, is_where_optional)
        return source if rows is source.rows else replace(source, rows=rows, known_row_count=None)


def list_spark_options(settings: InputSettings) -> list[str]:
    """Return the names of the reader options that only Spark's readers take."""
    return sorted(settings.options.keys() - _OUR_OPTIONS)


def _filter_partitions(
    engine: Engine,
    where: str | None,
    run: RunSettings | None,
    partitions: Sequence[PartitionValues],
) -> list[bool]:
    is_selected = engine.filter_partitions(where, partitions) if where else [True] * len(partitions)
    for index, values in enumerate(partitions):
        if run and (date_col := find_column(list(values), run.date_col)):
            is_selected[index] &= not is_other_day(values[date_col] or "", run)
    return is_selected


def _read_unfiltered(
    engine: Engine,
    path: str,
    listing: Listing | None,
    settings: InputSettings,
    model_text_col: str | None,
) -> Source:
    if listing and not listing.exists:
        raise NoInputError(
            f"{path} does not exist. Check the path; a table is given as {TABLE_PREFIX}NAME."
        )
    if listing is None or listing.format in SPARK_FORMATS.values():
        return Source(engine.read_table(path, listing, settings), path, settings)
    empty_error = NoInputError(f"{path} is empty: it has no rows. Check the path and --where.")
    if not listing.format or not any(member.size for member in listing.members):
        raise empty_error
    if _needs_engine_reader(listing, settings):
        rows, row_count = engine.scan_files(listing, settings)
        return Source(rows, path, settings, listing, row_count)
    source = _parse_source(
        engine, path, listing, ReadOptions(listing.format, settings, model_text_col)
    )
    if not source.known_row_count:
        raise empty_error
    return source


def _needs_engine_reader(listing: Listing, settings: InputSettings) -> bool:
    is_too_large = not listing.files.is_local and any(
        member.size > _MAX_BINARY_FILE_BYTES for member in listing.members
    )
    return listing.format in COLUMNAR_FORMATS or bool(list_spark_options(settings)) or is_too_large


def _parse_source(engine: Engine, path: str, listing: Listing, options: ReadOptions) -> Source:
    """The columns are known only after the pass, so it caches the rows."""
    blocks, summaries = engine.parse_files(listing, options)
    if (file_count := sum(summary.file_count for summary in summaries)) != len(listing.members):
        raise TextclsError(
            f"{listing.location.root} has {len(listing.members):,} files, but {file_count:,} were "
            "read. If they changed during the run, run it again."
        )
    skipped = sum((summary.skipped for summary in summaries), Counter[str]())
    if options.settings.bad_records and skipped["malformed"]:
        _write_malformed(engine, blocks, options.settings.bad_records)
    schema = unify_schemas(dict.fromkeys(summary.schema for summary in summaries))
    return Source(
        engine.create_table(blocks.map_partitions(partial(_conform_blocks, schema)), schema),
        path,
        options.settings,
        listing,
        sum(summary.row_count for summary in summaries),
        skipped,
        sum(summary.replaced_count for summary in summaries),
    )


def _write_malformed(engine: Engine, blocks: Blocks[ParsedBlock], directory: str) -> None:
    """Each read adds one file, and replaces none."""
    path = f"{directory.rstrip('/')}/part-{uuid.uuid4().hex}.json"
    committer = FileCommitter(engine.get_file_system(path), path)
    committer.check_output(overwrite=False)
    rows = engine.create_table(blocks.map_partitions(_list_malformed), _MALFORMED_SCHEMA)
    FileSink(engine, committer, "jsonl").write_rows(rows, (), lambda _: None)


def _list_malformed(blocks: Iterator[ParsedBlock]) -> Iterator[pa.RecordBatch]:
    for block in blocks:
        if block.malformed:
            yield pa.RecordBatch.from_pylist(block.malformed, _MALFORMED_SCHEMA)


def _conform_blocks(schema: pa.Schema, blocks: Iterator[ParsedBlock]) -> Iterator[pa.RecordBatch]:
    return (conform_batch(block.rows, schema) for block in blocks if len(block.rows))
