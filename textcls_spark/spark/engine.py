"""The Spark engine. Exiting its context unpersists cached frames and restores properties."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from operator import attrgetter
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Observation, SparkSession, types

from textcls_spark.arrays import Array
from textcls_spark.engine import machine
from textcls_spark.engine.blocks import Blocks
from textcls_spark.engine.table import Table
from textcls_spark.errors import NoInputError, TextclsError, UsageError
from textcls_spark.files import FileSystem, is_remote
from textcls_spark.io.committer import Record
from textcls_spark.io.counts import COUNTS, parse_counts
from textcls_spark.io.engine import Engine, PartFormat, Sink
from textcls_spark.io.formats import parse_table_name
from textcls_spark.io.listing import Listing
from textcls_spark.io.locations import Location, check_disjoint
from textcls_spark.io.partitions import PartitionValues
from textcls_spark.io.readers import BlockSummary, ParsedBlock, parse_files
from textcls_spark.io.readers.context import ReadOptions
from textcls_spark.settings import Settings
from textcls_spark.settings.jobs import InputSettings, RunSettings
from textcls_spark.spark import catalog, conditions, hadoop, session
from textcls_spark.spark.blocks import SparkBlocks
from textcls_spark.spark.columns import aggregate_counts, quote_name
from textcls_spark.spark.failures import translate_spark_errors
from textcls_spark.spark.file_distribution import distribute_files
from textcls_spark.spark.native_reader import read_native
from textcls_spark.spark.scope import SessionScope
from textcls_spark.spark.server_files import ServerFileSystem
from textcls_spark.spark.table import SparkTable, convert_field
from textcls_spark.spark.table_sink import TableSink

_CLUSTER_TASK_MEGABYTES = 400
_MIN_SPREAD_BLOCKS = 2  # per core
_CSV_OPTIONS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
}


class SparkEngine(Engine):
    def __init__(
        self, spark: SparkSession, owns_session: bool = False, scratch_path: str | None = None
    ) -> None:
        self.spark, self.scope = spark, SessionScope(spark, scratch_path)
        self._owns_session = owns_session  # whether the session stops with the job

    def __enter__(self) -> SparkEngine:
        self.scope.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self.scope.__exit__(*exception)

    def wrap_frame(self, frame: DataFrame) -> SparkTable:
        return SparkTable.from_frame(self.scope, frame)

    def release_caches(self) -> None:
        self.scope.release_frames()

    def describe_environment(self) -> Record:
        spark_info = {"version": self.spark.version, "master": session.get_master(self.spark)}
        return {"engine": "spark", "spark": spark_info}

    def get_file_system(self, path: str) -> FileSystem:
        return hadoop.get_file_system(self.spark, path)

    def get_listing_file_system(self, path: str) -> FileSystem:
        if session.is_connect(self.spark) and is_remote(path):
            return ServerFileSystem(self.spark)
        return self.get_file_system(path)

    def get_task_megabytes(self) -> int:
        is_local = session.is_local(self.spark)
        return machine.get_task_megabytes() if is_local else _CLUSTER_TASK_MEGABYTES

    def translate_errors(self, context: str) -> AbstractContextManager[None]:
        return translate_spark_errors(context)

    def distribute_range(self, count: int, batch_size: int) -> Blocks[Array]:
        indices = self.spark.range(count, numPartitions=self.scope.parallelism)
        steps = (partial(_split_indices, batch_size),)
        return SparkBlocks(self.scope, indices, steps, self.scope.parallelism)

    def create_table(self, batches: SparkBlocks[pa.RecordBatch], schema: pa.Schema) -> Table:
        converted = types.StructType(list(map(convert_field, schema)))
        return SparkTable(self.scope, batches.frame, converted, batches.steps)

    def parse_files(
        self, listing: Listing, options: ReadOptions
    ) -> tuple[Blocks[ParsedBlock], list[BlockSummary]]:
        parsed = distribute_files(self.scope, listing).map_partitions(partial(parse_files, options))
        blocks, summaries = parsed.cache_and_summarize(attrgetter("summary"))
        min_block_count = _MIN_SPREAD_BLOCKS * self.scope.parallelism
        if len(listing.members) == 1 and len(summaries) > min_block_count > _MIN_SPREAD_BLOCKS:
            blocks = blocks.spread_blocks(len(summaries))
        return blocks, summaries

    def scan_files(self, listing: Listing, settings: InputSettings) -> tuple[Table, int | None]:
        frame, row_count = read_native(self.scope, listing, settings)
        return self.wrap_frame(frame), row_count

    def locate_table(self, name: str) -> list[Location]:
        return catalog.locate_table(self.spark, name)

    def read_table(self, path: str, listing: Listing | None, settings: InputSettings) -> Table:
        reader = self.spark.read.options(**settings.options)
        if listing:
            uri = listing.files.to_spark_uri(listing.location.root)
            return self.wrap_frame(reader.load(uri, listing.format))
        name = parse_table_name(path, settings.format) or ""
        if not self.spark.catalog.tableExists(name):
            raise NoInputError(f"There is no table {name}. Check its name, and Spark's catalog.")
        return self.wrap_frame(reader.table(name))

    def filter_rows(self, rows: SparkTable, where: str, is_optional: bool) -> Table:
        try:
            return self.wrap_frame(rows.frame.where(where))
        except AnalysisException:
            if not is_optional:
                raise
            return rows

    def filter_partitions(self, where: str, partitions: Sequence[PartitionValues]) -> list[bool]:
        return conditions.filter_partitions(self.spark, where, partitions)

    def filter_day(self, rows: SparkTable, name: str, run: RunSettings, is_listed: bool) -> Table:
        condition = conditions.build_day_condition(rows.schema[name], run, is_listed)
        return self.wrap_frame(rows.frame.where(condition))

    def write_parts(
        self,
        rows: SparkTable,
        files: FileSystem,
        directory: str,
        format: PartFormat,
        partition_by: tuple[str, ...],
        allows_compression: bool,
    ) -> Counter[str]:
        frame, observation, has_counts = rows.frame, Observation(), COUNTS in rows.columns
        if has_counts:
            frame = frame.observe(observation, *aggregate_counts()).drop(COUNTS)
        options = _CSV_OPTIONS if format == "csv" else {}
        options = options if allows_compression else {**options, "compression": "none"}
        writer = frame.write.format(format).options(**options).partitionBy(*partition_by)
        writer.save(files.to_spark_uri(directory))
        return parse_counts(**observation.get) if has_counts else Counter()

    def open_table_sink(self, path: str, settings: Settings, inputs: Sequence[Location]) -> Sink:
        format = settings.output.format
        if name := parse_table_name(path, format):
            if self._owns_session and not session.is_connect(self.spark):
                catalog.check_persistent(self.spark, name)
            for location in self.locate_table(name):
                check_disjoint(location.root, inputs)
            return TableSink(self.scope, name, settings, None if format == "table" else format)
        if format == "iceberg":
            raise UsageError("An Iceberg table is written through its catalog: give table:NAME.")
        files = self.get_file_system(path)
        uri, exists = files.to_spark_uri(path), files.exists(f"{path}/_delta_log")
        check_disjoint(files.resolve_path(path), inputs)
        if not exists and files.list_directory(path):
            raise TextclsError(
                f"{path} contains files but is not a Delta table. Choose another path."
            )
        return TableSink(self.scope, f"delta.{quote_name(uri)}", settings, "delta", uri, exists)


def _split_indices(batch_size: int, batches: Iterator[pa.RecordBatch]) -> Iterator[Array]:
    for batch in batches:
        for start in range(0, len(batch), batch_size):
            yield batch.column(0)[start : start + batch_size].to_numpy()
