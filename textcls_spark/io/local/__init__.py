"""The local engine: every job in this process, on a thread pool, with no JVM."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array
from textcls_spark.engine import machine
from textcls_spark.engine.blocks import Blocks
from textcls_spark.engine.local_table import LocalTable
from textcls_spark.engine.table import Table
from textcls_spark.engine.thread_blocks import ThreadBlocks
from textcls_spark.files import FileSystem, get_local_file_system
from textcls_spark.io.committer import Record
from textcls_spark.io.days import match_day
from textcls_spark.io.engine import Engine, PartFormat
from textcls_spark.io.listing import Listing
from textcls_spark.io.local.columnar_reader import scan_columnar_files
from textcls_spark.io.local.part_writer import write_part_files
from textcls_spark.io.readers import BlockSummary, InputFile, ParsedBlock, parse_files
from textcls_spark.io.readers.context import ReadOptions
from textcls_spark.settings.jobs import InputSettings, RunSettings


class LocalEngine(Engine):
    def __init__(self, thread_count: int | None = None) -> None:
        self.thread_count = thread_count or machine.get_core_count()

    def describe_environment(self) -> Record:
        return {"engine": "local", "threads": self.thread_count}

    def get_file_system(self, path: str) -> FileSystem:
        return get_local_file_system(path)

    def get_task_megabytes(self) -> int:
        return machine.get_task_megabytes()

    def distribute_range(self, count: int, batch_size: int) -> Blocks[Array]:
        batches = np.split(np.arange(count), range(batch_size, count, batch_size))
        return ThreadBlocks.from_blocks(self.thread_count, batches)

    def create_table(self, batches: ThreadBlocks[pa.RecordBatch], schema: pa.Schema) -> Table:
        return LocalTable(batches, schema)

    def parse_files(
        self, listing: Listing, options: ReadOptions
    ) -> tuple[Blocks[ParsedBlock], list[BlockSummary]]:
        files = [InputFile(listing.get_path(member), member) for member in listing.members]
        group_size = -(-len(files) // self.thread_count)
        groups = ThreadBlocks.from_blocks(self.thread_count, files).group_partitions(group_size)
        return groups.map_partitions(partial(parse_files, options)).spill_and_summarize(
            attrgetter("summary")
        )

    def scan_files(self, listing: Listing, settings: InputSettings) -> tuple[Table, int | None]:
        return scan_columnar_files(listing, self.thread_count)

    def filter_day(self, rows: LocalTable, name: str, run: RunSettings, is_listed: bool) -> Table:
        def filter_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            return (batch.filter(match_day(batch[name], run, is_listed)) for batch in batches)

        return rows.map_batches(filter_batches, rows.columns)

    def write_parts(
        self,
        rows: Any,
        files: FileSystem,
        directory: str,
        format: PartFormat,
        partition_by: tuple[str, ...],
        allows_compression: bool,
    ) -> Counter[str]:
        return write_part_files(rows, directory, format, partition_by)
