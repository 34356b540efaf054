"""SQL conditions: row filters for the run date, and partition pruning for --where."""

import json
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import reduce
from itertools import accumulate

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, SparkSession, types
from pyspark.sql import functions as sql

from textcls_spark.io import dates
from textcls_spark.io.partitions import PartitionValues
from textcls_spark.settings.jobs import RunSettings
from textcls_spark.spark.columns import get_column

TIME_TYPES = (types.DateType, types.TimestampType, types.TimestampNTZType)
_INDEX = "_textcls_index"


def build_day_condition(
    field: types.StructField, run: RunSettings, is_listed: bool = False
) -> Column:
    """Return `io.days.match_day` as comparisons that Spark can push down to files and tables."""
    assert run.day
    value = get_column(field.name)
    if isinstance(field.dataType, TIME_TYPES):
        start, end = (sql.lit(str(run.day + timedelta(n))).cast(field.dataType) for n in (0, 1))
        return (value >= start) & (value < end)
    day_strings = dates.list_matched_spellings(run, is_listed)
    if isinstance(field.dataType, types.FloatType | types.DoubleType):
        value = value.cast("decimal(38, 1)")  # This avoids exponent notation in the string.
    if not isinstance(field.dataType, types.StringType):
        return value.cast("string").isin([*day_strings, *(f"{text}.0" for text in day_strings)])
    ranges = [value.between(text, f"{text}U") for text in dict.fromkeys(day_strings)]
    day_text = sql.regexp_replace(value, dates.TIME_OF_DAY, "")
    return reduce(operator.or_, ranges) & (day_text.isin(day_strings) | value.isin(day_strings))


def filter_partitions(
    spark: SparkSession, where: str, partitions: Sequence[PartitionValues]
) -> list[bool]:
    rows_by_keys: dict[tuple[str, ...], list[dict[str, object]]] = {}
    for index, values in enumerate(partitions):
        rows_by_keys.setdefault(tuple(values), []).append({_INDEX: index, **values})
    selected_indices = {row[_INDEX] for row in rows_by_keys.pop((), [])}
    for keys, rows in rows_by_keys.items():
        selected_indices |= _apply_condition(spark, where, keys, rows)
    return [index in selected_indices for index in range(len(partitions))]


def _apply_condition(
    spark: SparkSession, where: str, keys: tuple[str, ...], rows: list[dict[str, object]]
) -> set[object]:
    """Return the indices of the `rows` that no conjunct of `where` excludes."""
    fields = [types.StructField(key, types.StringType()) for key in keys]
    schema = types.ArrayType(
        types.StructType([types.StructField(_INDEX, types.LongType()), *fields])
    )
    frame = spark.range(1, numPartitions=1).select(
        sql.inline(sql.from_json(sql.lit(json.dumps(rows)), schema))
    )
    for conjunct in _split_conjuncts(where):
        if any(key.lower() in conjunct.lower() for key in keys):  # skips rand() < 0.1
            with suppress(AnalysisException, ParseException):  # It uses non-partition columns.
                filtered = frame.where(conjunct)
                frame = filtered if filtered.columns else frame  # Connect resolves lazily.
    return {row[0] for row in frame.collect()}


def _split_conjuncts(condition: str) -> list[str]:
    """Split `condition` at top-level ANDs, or return it unsplit if that is ambiguous."""
    masked = re.sub(r"'(\\.|[^'])*'|\"(\\.|[^\"])*\"|`[^`]*`", lambda m: "_" * len(m[0]), condition)
    depths = accumulate((character == "(") - (character == ")") for character in masked)
    top_level = "".join(
        "_" if depth else character for character, depth in zip(masked, depths, strict=True)
    )
    if re.search(r"\b(or|case)\b|--|/\*", top_level, re.IGNORECASE):
        return [condition]
    top_level = re.sub(
        r"\bbetween\b.*?\band\b", lambda m: "_" * len(m[0]), top_level, flags=re.I | re.DOTALL
    )
    and_spans = [match.span() for match in re.finditer(r"\band\b", top_level, re.IGNORECASE)]
    starts, ends = (
        [0, *(end for _, end in and_spans)],
        [*(start for start, _ in and_spans), len(condition)],
    )
    return [condition[start:end] for start, end in zip(starts, ends, strict=True)]
