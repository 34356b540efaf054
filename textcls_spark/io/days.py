"""The rows of one day, for --run-date."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.errors import TextclsError
from textcls_spark.features.examples import sum_tuples
from textcls_spark.io import dates
from textcls_spark.io.batches import is_text
from textcls_spark.io.columns import find_column
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.engine import Engine
from textcls_spark.io.labels import NULL_MARKERS
from textcls_spark.io.listing import Listing
from textcls_spark.io.partitions import is_partition_name, parse_partition_values
from textcls_spark.io.sources import Source
from textcls_spark.io.texts import convert_to_strings
from textcls_spark.settings.jobs import RunSettings


def select_day(engine: Engine, source: Source, run: RunSettings, is_preselected: bool) -> Source:
    """`is_preselected` says that the path or --where names the day, so no other may occur."""
    if not (run.day and (name := find_column(source.columns, run.date_col))):
        return source
    if listing := source.listing:
        _check_depths(listing, name, source.name)
        if all(dates.is_on_day(m.values.get(name) or "", run.day, run) for m in listing.members):
            return source
    is_listed = listing is not None
    rows = engine.filter_day(source.rows, name, run, is_listed)
    if not (is_listed or is_preselected or rows.is_empty()):
        return replace(source, rows=rows)  # Checking the other days would scan the entire table.
    decoder = Decoder(source.name, source.settings.encoding)
    count_batch = partial(_count_day_rows, decoder, run, is_listed, is_preselected)
    counts = source.rows.select_columns([name]).to_blocks().map(count_batch).tree_reduce(sum_tuples)
    row_count, undated_count = counts or (0, 0)
    skipped = source.skipped + Counter({f"no {name}": undated_count})
    return replace(
        source, rows=rows, known_row_count=row_count if is_listed else None, skipped=skipped
    )


def match_day(column: pa.Array, run: RunSettings, is_listed: bool) -> pa.Array:
    """Return whether each value is on `run.day`; False for null."""
    spellings = dates.list_matched_spellings(run, is_listed)
    if not is_text(column.type):
        spellings += [f"{text}.0" for text in spellings]
    is_match = pc.is_in(_format_days(column), pa.array(spellings))
    if is_text(column.type):  # --date-format may itself end in a time.
        return pc.or_(is_match, pc.is_in(convert_to_strings(column), pa.array(spellings)))
    return is_match


def _format_days(column: pa.Array) -> pa.Array:
    """Return each value as text without its time of day. A timestamp is in its type's time zone."""
    if pa.types.is_timestamp(column.type):
        column = pc.local_timestamp(column).cast(pa.date32(), safe=False)
    return pc.replace_substring_regex(convert_to_strings(column), dates.TIME_OF_DAY, "")


def _count_day_rows(
    decoder: Decoder, run: RunSettings, is_listed: bool, is_preselected: bool, batch: pa.RecordBatch
) -> tuple[int, int]:
    """Return the counts of the day's rows and of undated rows, and refuse other non-dates."""
    (name,), (column,) = batch.schema.names, batch.columns
    is_match, undated_count = match_day(column, run, is_listed), 0
    others = decoder.decode_column(_format_days(column.filter(pc.invert(is_match)))).fill_null("")
    for item in pc.value_counts(others).to_pylist():
        value = item["values"]
        if is_preselected:
            raise TextclsError(
                f"{decoder.name} has dates other than {run.day_text} in {name}. "
                "Give the output's date column another name with --date-col."
            )
        if not value.strip() or value in NULL_MARKERS:
            undated_count += item["counts"]
        elif not dates.is_other_day(value.removesuffix(".0"), run):
            raise TextclsError(
                f"{decoder.name} has {value[:40]!r} in {name}, which is not a date like "
                f"{run.day_text}. Describe it with --date-format, or name another --date-col."
            )
    return is_match.true_count, undated_count


def _check_depths(listing: Listing, name: str, source: str) -> None:
    """The day's partition both at the top and in a directory such as old/ is probably a copy."""
    parents = set()
    for member in listing.members:
        if member.values.get(name):
            above = takewhile(
                lambda level: name not in parse_partition_values(level), member.name.split("/")
            )
            parents.add("/".join(level for level in above if not is_partition_name(level)))
    if "" in parents and len(parents) > 1:
        raise TextclsError(
            f"{source} has this date's partition twice: at its top, and in {max(parents)}. Move "
            f"that away, or give --input '{source}/{name}=*'."
        )
