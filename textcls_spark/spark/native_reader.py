"""Reading listed files with Spark's native readers. Partition values come from the listing."""

import json
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession, types
from pyspark.sql import functions as sql

from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.io.columns import find_column, normalize_name
from textcls_spark.io.footers import SchemaGroup, read_footers
from textcls_spark.io.listing import Listing, SourceFile
from textcls_spark.io.readers.records import MAX_EXACT_INTEGER
from textcls_spark.settings.jobs import InputSettings
from textcls_spark.spark.columns import get_column, quote_name
from textcls_spark.spark.hadoop import AUTHORITY, escape_glob, is_hidden_from_spark, strip_authority
from textcls_spark.spark.scope import SessionScope
from textcls_spark.spark.server_files import ServerFileSystem

_SPARK_FORMATS = {"tsv": "csv", "jsonl": "json", "lines": "text", "txt": "text"}
_CSV_OPTIONS = {"multiLine": "true", "escape": '"', "mode": "FAILFAST", "enforceSchema": "false"}
_DEFAULT_OPTIONS = {
    "csv": _CSV_OPTIONS,
    "tsv": {**_CSV_OPTIONS, "sep": "\t"},
    "json": {"mode": "FAILFAST"},
    "jsonl": {"mode": "FAILFAST"},
    "orc": {"mergeSchema": "true"},
    "parquet": {"mergeSchema": "true"},
}
_MIN_SPREAD_BYTES = 10_000_000
_KEY, _MATCH = "_textcls_key", "_textcls_match"


def read_native(
    scope: SessionScope, listing: Listing, settings: InputSettings
) -> tuple[DataFrame, int | None]:
    """Return the DataFrame, and its row count if the file metadata has one."""
    if hidden := next((m for m in listing.members if is_hidden_from_spark(m.path)), None):
        raise TextclsError(
            f"Spark does not read {listing.get_path(hidden)}, since its name starts with _ or a "
            "dot. Rename it."
        )
    if listing.files.is_local:  # Above this threshold, Spark lists each path in a task.
        scope.set_property("spark.sql.sources.parallelPartitionDiscovery.threshold", str(2**31 - 1))
    if listing.format == "parquet" and not isinstance(listing.files, ServerFileSystem):
        return _read_parquet(scope, listing, settings)
    if listing.format in ("parquet", "orc"):
        frame = _load_files(
            scope.spark, listing, listing.members, str(listing.format), settings.options
        )
        return _add_path_values(frame, listing, listing.members), None
    return _read_text(scope.spark, listing, settings), None


def _read_parquet(
    scope: SessionScope, listing: Listing, settings: InputSettings
) -> tuple[DataFrame, int | None]:
    footers = read_footers(listing)
    if any(group.nanosecond_columns for group in footers.groups):
        scope.set_property("spark.sql.legacy.parquet.nanosAsLong", "true")
    options = {"mergeSchema": str(footers.row_count is None), **settings.options}

    def read_group(group: SchemaGroup) -> DataFrame:
        frame = _load_files(scope.spark, listing, group.members, "parquet", options)
        frame = _add_path_values(frame, listing, group.members)
        for name, has_zone in group.nanosecond_columns.items():
            if name in frame.columns and frame.schema[name].dataType == types.LongType():
                frame = frame.withColumn(name, _convert_nanoseconds(name, has_zone))
        return frame

    frame = _union_frames(list(map(read_group, footers.groups)), footers.groups, listing)
    # Spark splits Parquet only between row groups, and pandas writes a million rows to each.
    is_large = sum(member.size for member in listing.members) >= _MIN_SPREAD_BYTES
    if footers.row_count and is_large and footers.row_group_count < scope.parallelism:
        frame = (
            frame.withColumn(_KEY, sql.monotonically_increasing_id())
            if footers.row_group_count > 1
            else frame
        )
        frame = frame.repartition(scope.parallelism)
        if footers.row_group_count > 1:  # A retried task must see its rows in the same order.
            frame = frame.sortWithinPartitions(_KEY).drop(_KEY)
    return frame, None if settings.options.keys() - {"pathGlobFilter"} else footers.row_count


def _convert_nanoseconds(name: str, has_zone: bool) -> Column:
    microseconds = f"(({quote_name(name)} - pmod({quote_name(name)}, 1000)) div 1000)"
    if has_zone:
        return sql.expr(f"timestamp_micros({microseconds})")
    return sql.expr(f"TIMESTAMP_NTZ '1970-01-01' + INTERVAL '0.000001' SECOND * {microseconds}")


def _union_frames(
    frames: list[DataFrame], groups: list[SchemaGroup], listing: Listing
) -> DataFrame:
    """Union `frames` by column name, widening columns of differing types to a common type."""
    if len(frames) == 1:
        return frames[0]
    types_by_column: dict[str, set[types.DataType]] = {}
    for frame, group in zip(frames, groups, strict=True):
        for field in frame.schema:
            column_types = types_by_column.setdefault(normalize_name(field.name), set())
            column_types |= {field.dataType} if field.name not in group.null_columns else set()

    def convert_column(field: types.StructField, group: SchemaGroup) -> Column:
        value, column_types = get_column(field.name), types_by_column[normalize_name(field.name)]
        if field.name in group.null_columns:
            return sql.lit(None) if column_types else value
        if len(column_types) == 1 or not all(
            isinstance(data_type, types.AtomicType) for data_type in column_types
        ):
            return value
        if not all(isinstance(data_type, types.NumericType) for data_type in column_types):
            is_time = all(
                "date" in str(data_type).lower() or "time" in str(data_type).lower()
                for data_type in column_types
            )
            return value if is_time else value.cast("string")
        if field.dataType != types.LongType() or all(
            isinstance(data_type, types.IntegralType) for data_type in column_types
        ):
            return value
        message = (
            f"TextclsError: The column {field.name!r} of {listing.location.root} has floats in "
            "some files and, in others, integers that a float cannot represent. Use one type."
        )
        return sql.when(sql.abs(value) > MAX_EXACT_INTEGER, sql.raise_error(message)).otherwise(
            value
        )

    converted = [
        frame.select(*(convert_column(field, group).alias(field.name) for field in frame.schema))
        for frame, group in zip(frames, groups, strict=True)
    ]
    return reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), converted)


def _read_text(spark: SparkSession, listing: Listing, settings: InputSettings) -> DataFrame:
    format, names = str(listing.format), settings.columns
    if format in ("xlsx", "folders", "fasttext"):
        raise UsageError(f"The format {format} takes only the options sheet and pathGlobFilter.")
    if settings.encoding != "utf-8":
        raise UsageError(
            f"Spark's native reader would read {listing.location.root}, and it takes only UTF-8. "
            "Omit its options, or convert the file."
        )
    if format == "txt" and (names or settings.options.keys() & {"sep", "delimiter"}):
        format = "tsv"
    is_delimited = format in ("csv", "tsv")
    options = {"header": str(not names), **settings.options} if is_delimited else settings.options
    frame = _load_files(spark, listing, listing.members, format, options)
    file_columns = frame.columns
    if is_delimited and names and len(file_columns) != len(names):
        raise TextclsError(
            f"{listing.location.root} has {len(file_columns)} columns, "
            f"and --columns names {len(names)}."
        )
    frame = _add_path_values(frame, listing, listing.members)
    if not (is_delimited and names):
        return (
            frame.withColumnRenamed("value", settings.text_col[0])
            if "json" not in format
            else frame
        )
    frame = frame.toDF(*names, *frame.columns[len(names) :])
    is_header = [sql.lower(sql.trim(get_column(name))).eqNullSafe(name.lower()) for name in names]
    return frame.where(~reduce(lambda a, b: a & b, is_header))


def _load_files(
    spark: SparkSession,
    listing: Listing,
    members: list[SourceFile],
    format: str,
    options: dict[str, str],
) -> DataFrame:
    root = listing.files.to_spark_uri(f"{listing.location.root}/").rstrip("/")
    options = {**_DEFAULT_OPTIONS.get(format, {}), **options, "recursiveFileLookup": "true"}
    options.pop("pathGlobFilter", None)
    reader = spark.read.format(_SPARK_FORMATS.get(format, format)).options(**options)
    return reader.load([escape_glob(f"{root}/{member.path}") for member in members])


def _add_path_values(frame: DataFrame, listing: Listing, members: list[SourceFile]) -> DataFrame:
    """Add the partition values of `members` as columns, overriding file columns of that name."""
    keys = list(dict.fromkeys(key for member in members for key in member.values))
    file_columns = frame.columns
    if all(member.values == members[0].values for member in members):
        values = [sql.lit(members[0].values[key]).cast("string") for key in keys]
    else:
        lookup_rows = [
            {
                _MATCH: strip_authority(listing.get_path(member)),
                _KEY: list(map(member.values.get, keys)),
            }
            for member in members
        ]
        schema = f"array<struct<{_MATCH}: string, {_KEY}: array<string>>>"
        lookup = frame.sparkSession.range(1).select(
            sql.inline(sql.from_json(sql.lit(json.dumps(lookup_rows)), schema))
        )
        path = sql.url_decode(sql.regexp_replace("_metadata.file_path", r"\+", "%2B"))
        frame = frame.withColumn(_MATCH, sql.regexp_replace(path, AUTHORITY, ""))
        frame = frame.join(sql.broadcast(lookup), _MATCH, "left")
        unmatched = sql.raise_error(
            sql.concat(sql.lit("TextclsError: This file was not listed: "), _MATCH)
        )
        row = sql.when(sql.col(_KEY).isNull(), unmatched).otherwise(sql.col(_KEY))
        values = [row[index] for index in range(len(keys))]
    columns = {name: get_column(name) for name in file_columns}
    for key, value in zip(keys, values, strict=True):
        file_column = find_column(file_columns, key)
        columns[file_column or key] = (
            sql.coalesce(value, get_column(file_column).cast("string")) if file_column else value
        )
    return frame.select(*(value.alias(name) for name, value in columns.items())) if keys else frame
