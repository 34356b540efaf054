"""The steps that `predict` and `vectorize` share: input rows in, the same rows and more out."""

from collections import Counter
from collections.abc import Callable

from textcls_spark.engine.table import Table
from textcls_spark.errors import NoInputError
from textcls_spark.io.accounting import check_row_count
from textcls_spark.io.columns import require_column
from textcls_spark.io.committer import Record
from textcls_spark.io.days import select_day
from textcls_spark.io.decoding import REPLACED
from textcls_spark.io.engine import Sink
from textcls_spark.io.sources import Source
from textcls_spark.model.model import Model
from textcls_spark.operations.scoring import AddedColumns
from textcls_spark.progress import log
from textcls_spark.settings.jobs import OutputSettings
from textcls_spark.workflows.context import JobContext


def read_day(context: JobContext, path: str, model: Model) -> Source | None:
    """Return the rows for the run's date; None if there is no input and that is allowed."""
    inputs, settings = context.inputs, context.settings
    try:
        source = inputs.read_source(path, model)
    except NoInputError as error:
        if not settings.input.allow_empty:
            raise NoInputError(f"{error} If that is as it should be, give --allow-empty.") from None
        log.warning(f"{error} Nothing is written.")
        return None
    source = select_day(context.engine, source, settings.run, inputs.is_day_preselected)
    inputs.count_skipped(source)
    return source


def find_kept_columns(source: Source, settings: OutputSettings) -> list[str]:
    if (names := settings.keep_cols) is None:
        return source.columns
    present = (require_column(source.columns, n, source.name, "--keep-cols") for n in names if n)
    return list(dict.fromkeys(present))


def stamp_version(added: AddedColumns, model: Model, settings: OutputSettings) -> AddedColumns:
    if not settings.stamp_version:
        return added
    return added.append_constant("model_version", str(model.version))


def write_rows(
    context: JobContext,
    sink: Sink,
    source: Source,
    rows: Table,
    build_metadata: Callable[[Counter[str]], Record],
) -> Record:
    """Write `rows`, and return `build_metadata` of their counts, which the record also holds."""
    expected_count, metadata, record = source.count_rows(), Record(), context.record

    def build_record(counts: Counter[str]) -> Record:
        check_row_count(source.name, expected_count, counts["rows"])
        check_row_count(source.name, counts["rows"], counts["written"])
        if not counts["rows"] and not context.settings.input.allow_empty:
            raise NoInputError(
                f"{source.name} is empty: it has no rows for this run. Check the path and "
                "--where, or give --allow-empty."
            )
        record.row_counts.used_count = counts["rows"]
        record.row_counts.replaced_count += counts[REPLACED]
        metadata.update(build_metadata(counts))
        return record.build_record(metadata)

    sink.write_rows(rows, context.outputs.find_partition_columns(rows.columns), build_record)
    return metadata
