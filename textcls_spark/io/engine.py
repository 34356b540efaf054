"""What an engine gives the jobs: it scans listed files and writes tables into a directory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NoReturn

import pyarrow as pa

from textcls_spark.arrays import Array
from textcls_spark.engine.blocks import Blocks
from textcls_spark.engine.table import Table
from textcls_spark.errors import UsageError
from textcls_spark.files import FileSystem
from textcls_spark.io.committer import Record
from textcls_spark.io.listing import Listing
from textcls_spark.io.locations import Location
from textcls_spark.io.partitions import PartitionValues
from textcls_spark.io.readers import BlockSummary, ParsedBlock
from textcls_spark.io.readers.context import ReadOptions
from textcls_spark.settings import Settings
from textcls_spark.settings.jobs import InputSettings, RunSettings

# "csv" takes formatted cells and writes a header to each part; "text" takes one column of lines.
PartFormat = Literal["parquet", "orc", "csv", "text"]
RecordBuilder = Callable[[Counter[str]], Record | None]  # from the sum of the COUNTS column


class Sink(ABC):
    @abstractmethod
    def write_rows(
        self, rows: Table, partition_by: tuple[str, ...], build_record: RecordBuilder
    ) -> None:
        """Write `rows`. `build_record` runs before anything is replaced, and may raise."""


class Engine(ABC):
    """The operations that have a default here are those that only Spark provides."""

    @abstractmethod
    def describe_environment(self) -> Record:
        """Return the engine's entries in a run's record."""

    @abstractmethod
    def get_file_system(self, path: str) -> FileSystem: ...

    @abstractmethod
    def get_task_megabytes(self) -> int:
        """Return the default of `run.task_memory`."""

    @abstractmethod
    def distribute_range(self, count: int, batch_size: int) -> Blocks[Array]:
        """Return the integers below `count`, in blocks of at most `batch_size`."""

    @abstractmethod
    def create_table(self, batches: Any, schema: pa.Schema) -> Table:
        """Return a table over this engine's `Blocks` of Arrow batches."""

    @abstractmethod
    def parse_files(
        self, listing: Listing, options: ReadOptions
    ) -> tuple[Blocks[ParsedBlock], list[BlockSummary]]:
        """Run the textcls readers over `listing` once, and return their cached blocks."""

    @abstractmethod
    def scan_files(self, listing: Listing, settings: InputSettings) -> tuple[Table, int | None]:
        """Read `listing` with the engine's readers. Return the row count too, if files state it."""

    @abstractmethod
    def filter_day(self, rows: Any, name: str, run: RunSettings, is_listed: bool) -> Table:
        """Keep the rows for which `days.match_day` is true of the column `name`."""

    @abstractmethod
    def write_parts(
        self,
        rows: Any,
        files: FileSystem,
        directory: str,
        format: PartFormat,
        partition_by: tuple[str, ...],
        allows_compression: bool,
    ) -> Counter[str]:
        """Write part files in row order, without the column COUNTS, and return its sum."""

    def get_max_task_nnz(self, megabytes: int | None) -> int:
        """Return the number of non-zeros, of 8 bytes each, that a task may hold."""
        return (megabytes or self.get_task_megabytes()) * 2**20 // 8

    def release_caches(self) -> None:  # noqa: B027
        """Free all that was cached so far, before a job goes on to other rows."""

    def get_listing_file_system(self, path: str) -> FileSystem:
        return self.get_file_system(path)

    def translate_errors(self, context: str) -> AbstractContextManager[None]:
        """Within the block, raise the engine's exceptions as TextclsError, after `context`."""
        return nullcontext()

    def locate_table(self, name: str) -> list[Location]:
        _require_spark(f"The table {name}")

    def read_table(self, path: str, listing: Listing | None, settings: InputSettings) -> Table:
        """Read a catalog's table or, with a `listing`, a Delta or Iceberg table."""
        _require_spark(f"The table {path}")

    def open_table_sink(self, path: str, settings: Settings, inputs: Sequence[Location]) -> Sink:
        _require_spark(f"The table {path}")

    def filter_rows(self, rows: Any, where: str, is_optional: bool) -> Table:
        """Apply the SQL condition `where`; if `is_optional`, only if `rows` has its columns."""
        _require_spark("--where")

    def filter_partitions(self, where: str, partitions: Sequence[PartitionValues]) -> list[bool]:
        """Return, for each partition, whether it can hold a row that satisfies `where`."""
        _require_spark("--where")


def _require_spark(feature: str) -> NoReturn:
    raise UsageError(f"{feature} needs Spark. Leave --engine local out.")
