"""Tables as plain files, and the choice of a sink for an output's path."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from textcls_spark.engine.table import Table
from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.files import FileSystem
from textcls_spark.io import cells
from textcls_spark.io.batches import is_text, set_columns
from textcls_spark.io.columns import find_column
from textcls_spark.io.committer import Committer, DirectoryCommitter, FileCommitter
from textcls_spark.io.counts import COUNTS
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.engine import Engine, PartFormat, RecordBuilder, Sink
from textcls_spark.io.formats import parse_table_name
from textcls_spark.io.locations import Location, check_disjoint
from textcls_spark.io.partitions import format_partition_name, parse_partition_values
from textcls_spark.io.table_logs import find_enclosing_log
from textcls_spark.settings import Settings
from textcls_spark.settings.jobs import DATE_PLACEHOLDER, OutputSettings, RunSettings

_MAX_ORC_PRECISION = 38
_FORMATS_BY_EXTENSION = {
    "csv": "csv",
    "jsonl": "jsonl",
    "json": "jsonl",
    "ndjson": "jsonl",
    "orc": "orc",
}


@dataclass
class FileSink(Sink):
    engine: Engine
    committer: Committer
    format: str
    date_col: str | None = None  # the partition column that the output's directory stands for
    encoding: str = "utf-8"  # of string columns that are not valid UTF-8

    def write_rows(
        self, rows: Table, partition_by: tuple[str, ...], build_record: RecordBuilder
    ) -> None:
        files, is_file = self.committer.files, isinstance(self.committer, FileCommitter)
        date_col = self.date_col and find_column(rows.columns, self.date_col)
        partition_by = tuple(name for name in partition_by if name != date_col)
        unformatted = [*partition_by, *[COUNTS] * (COUNTS in rows.columns)]
        names = [name for name in rows.columns if name not in (date_col, *unformatted)]
        if not names:
            raise UsageError("--partition-by names every column of the output. Leave one out.")
        self._check_types(rows, names, partition_by)
        rows = self._decode_partition_columns(rows, partition_by)
        rows, part_format = self._format_rows(rows, names, unformatted, is_file)
        with self.committer.stage_output() as staging_path:
            directory = f"{staging_path}-parts" if is_file else staging_path
            counts = self.engine.write_parts(
                rows, files, directory, part_format, partition_by, allows_compression=not is_file
            )
            record = build_record(counts)
            parts = [path for path, _ in files.walk_files(directory) if "/part-" in f"/{path}"]
            if not parts and (counts["rows"] or COUNTS not in unformatted):
                raise TextclsError(
                    f"The executors wrote {self.committer.path} where the driver cannot see it. "
                    "Give an output on storage that they all share."
                )
            if is_file:
                parts.sort(key=lambda name: int(name.split("-")[1]))
                header = cells.format_csv_header(names) if self.format == "csv" else b""
                files.create_file(staging_path, header, [f"{directory}/{name}" for name in parts])
            elif part_format == "text":
                for path in parts:
                    json_path = ".json".join(path.rsplit(".txt", 1))
                    files.rename_path(f"{directory}/{path}", f"{directory}/{json_path}")
            self.committer.commit_output(record)

    def _check_types(self, rows: Table, names: list[str], partition_by: tuple[str, ...]) -> None:
        for name in partition_by:
            if pa.types.is_nested(rows.get_type(name)):
                raise UsageError(
                    f"{self.committer.path} cannot be partitioned by {name!r}, which is a list, "
                    "struct or map. Give --partition-by a column of scalar values."
                )
        for name in names if self.format == "orc" else ():
            if not _is_orc_type(kind := rows.get_type(name)):
                raise TextclsError(
                    f"{self.committer.path} cannot store the column {name!r}, since ORC has no "
                    f"type {kind}. Leave it out with --keep-cols, or give another --output-format."
                )

    def _decode_partition_columns(self, rows: Table, partition_by: tuple[str, ...]) -> Table:
        if not (names := [name for name in partition_by if is_text(rows.get_type(name))]):
            return rows
        fields = [pa.field(name, pa.string()) if name in names else name for name in rows.columns]
        return rows.map_batches(partial(_decode_columns, self._create_decoder(), names), fields)

    def _create_decoder(self) -> Decoder:
        return Decoder(f"The input of {self.committer.path}", self.encoding)

    def _format_rows(
        self, rows: Table, names: list[str], unformatted: list[str], is_file: bool
    ) -> tuple[Table, PartFormat]:
        """Return the table that the engine writes, and the format of its part files."""
        if self.format not in ("csv", "jsonl"):
            is_orc = self.format == "orc"
            return rows.select_columns([*names, *unformatted]), "orc" if is_orc else "parquet"
        has_headers = self.format == "csv" and not is_file
        format_lines = cells.format_csv_lines if self.format == "csv" else cells.format_json_lines
        function = (
            _format_csv_columns if has_headers else partial(_format_line_column, format_lines)
        )
        first, *others = cells.guard_formulas(pa.array(names)).to_pylist()
        outputs = [cells.BOM + first, *others] if has_headers else [cells.LINE]
        decoder = self._create_decoder()
        step = partial(
            _format_batches, function, decoder, names, unformatted, outputs + unformatted
        )
        fields = [*(pa.field(name, pa.string()) for name in outputs), *unformatted]
        return rows.map_batches(step, fields), "csv" if has_headers else "text"


def is_table_output(engine: Engine, path: str, format: str | None) -> bool:
    """Return whether `path` is a catalog's table, or a Delta or Iceberg table."""
    if parse_table_name(path, format) or format in ("delta", "iceberg"):
        return True
    return engine.get_file_system(path).exists(f"{path}/_delta_log")


def get_output_format(path: str, settings: OutputSettings) -> str:
    return settings.format or _FORMATS_BY_EXTENSION.get(
        path.rstrip("/").rpartition(".")[2].lower(), "parquet"
    )


def open_sink(engine: Engine, target: str, settings: Settings, inputs: Sequence[Location]) -> Sink:
    """Check the output before the work starts. `target` may still hold the date placeholder."""
    run, output = settings.run, settings.output
    if is_table_output(engine, path := run.substitute_date(target), output.format):
        return engine.open_table_sink(path, settings, inputs)
    files, path = engine.get_file_system(path), path.rstrip("/")
    extension = path.rpartition(".")[2].lower()
    if extension in ("xlsx", "xls", "tsv", "gz") and not output.format:
        raise UsageError(f"Results are not written as .{extension}. Use .csv, which Excel opens.")
    format = get_output_format(path, output)
    is_file = format == _FORMATS_BY_EXTENSION.get(extension) != "orc" and not output.partition_by
    if run.day and DATE_PLACEHOLDER not in target:
        path = f"{path}/{_find_partition_name(files, path, run, is_file)}"
    committer = (FileCommitter if is_file else DirectoryCommitter)(files, path)
    check_disjoint(committer.path, inputs, "" if is_file else f"part-0.{format.removesuffix('l')}")
    if not is_file and (table := find_enclosing_log(files, committer.path)):
        raise TextclsError(
            f"The output {path} is inside the {table[1]} {table[0]}, whose log would not list it. "
            "Give that table itself, or a path outside it."
        )
    committer.check_output(output.overwrite or run.day is not None)
    date_col = run.date_col if run.day and f"/{run.date_col}=" in f"/{path}" else None
    return FileSink(engine, committer, format, date_col, settings.input.encoding)


def _find_partition_name(files: FileSystem, path: str, run: RunSettings, is_file: bool) -> str:
    """The date's directory keeps its name if it exists under another escaping."""
    names = [entry.name for entry in files.list_directory(path) if entry.name[0] not in "._"]
    if is_file or any(run.date_col not in parse_partition_values(name) for name in names):
        raise TextclsError(
            f"{path} is not a directory of {run.date_col}= partitions. Choose another path, "
            f"name its date column with --date-col, or put {DATE_PLACEHOLDER} into the path."
        )
    same_day = (n for n in names if parse_partition_values(n)[run.date_col] == run.day_text)
    return next(same_day, format_partition_name(run.date_col, run.day_text))


def _is_orc_type(kind: pa.DataType) -> bool:
    if pa.types.is_nested(kind):
        return all(_is_orc_type(kind.field(index).type) for index in range(kind.num_fields))
    return not pa.types.is_time(kind) and getattr(kind, "precision", 0) <= _MAX_ORC_PRECISION


def _decode_columns(
    decoder: Decoder, names: list[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield set_columns(batch, {name: decoder.decode_column(batch[name]) for name in names})


def _format_batches(
    function: Callable[[pa.RecordBatch, Decoder], list[pa.Array]],
    decoder: Decoder,
    names: list[str],
    unformatted: list[str],
    output_names: list[str],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        columns = [*function(batch.select(names), decoder), *batch.select(unformatted).columns]
        yield pa.RecordBatch.from_arrays(columns, output_names)


def _format_csv_columns(batch: pa.RecordBatch, decoder: Decoder) -> list[pa.Array]:
    return [cells.format_csv_cells(column, decoder) for column in batch.columns]


def _format_line_column(
    format_lines: Callable[[pa.RecordBatch, Decoder], pa.Array],
    batch: pa.RecordBatch,
    decoder: Decoder,
) -> list[pa.Array]:
    return [format_lines(batch, decoder)]
