"""Sink for catalog, Delta and Iceberg tables. An existing table keeps its format.

Its columns are matched by name.
"""

import uuid
from collections import Counter
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from textcls_spark.engine.table import Table
from textcls_spark.errors import TextclsError
from textcls_spark.evaluation.predictions import STATUSES
from textcls_spark.io.columns import find_column
from textcls_spark.io.counts import COUNTS, parse_counts
from textcls_spark.io.engine import RecordBuilder, Sink
from textcls_spark.io.partitions import parse_partition_values
from textcls_spark.model.columns import OPTIONAL_COLUMNS
from textcls_spark.settings import Settings
from textcls_spark.spark.catalog import describe_table
from textcls_spark.spark.columns import aggregate_counts, get_column, quote_name
from textcls_spark.spark.conditions import TIME_TYPES, build_day_condition
from textcls_spark.spark.scope import SessionScope
from textcls_spark.spark.table import SparkTable

_TRANSACTIONAL_PROVIDERS = ("delta", "iceberg")


class TableSink(Sink):
    def __init__(
        self,
        scope: SessionScope,
        name: str,
        settings: Settings,
        format: str | None,
        delta_path: str | None = None,
        exists: bool | None = None,
    ) -> None:
        self.scope, self.spark, self.name = scope, scope.spark, name
        self.format, self.delta_path = format, delta_path
        self.exists = self.spark.catalog.tableExists(name) if exists is None else exists
        self.run, self.output = settings.run, settings.output
        self.partitions, details = describe_table(self.spark, name) if self.exists else ([], {})
        self.provider = details.get("Provider", "").lower()
        if self.exists:
            self._check_layout()

    def write_rows(
        self,
        rows: Table,
        partition_by: tuple[str, ...],
        build_record: RecordBuilder,
    ) -> None:
        """Compute and count `rows` before modifying the table, then write them."""
        assert isinstance(rows, SparkTable)
        frame, is_scored = rows.frame, COUNTS in rows.schema.names
        has_run_date = is_scored and self.run.day is not None
        names = [name for name in rows.schema.names if name != COUNTS]
        self._check_columns(names)
        self._check_ownership(names)
        counts = Counter[str]()
        if is_scored:
            frame = self.scope.cache_frame(frame)
            counts = parse_counts(*frame.agg(*aggregate_counts()).collect()[0])
        build_record(counts)
        frame = frame.drop(COUNTS)
        if has_run_date:
            frame = frame.withColumn(self.run.date_col, sql.lit(self.run.day_text))
            partition_by = (self.run.date_col, *partition_by)
        if not self.exists:
            self._create_table(frame, partition_by)
            return
        self._check_ownership(names)
        schema = self.spark.table(self.name).schema
        frame = frame.select(*(self._select_value(frame, field) for field in schema))
        overwrite_rows = (
            self._replace_rows
            if self.provider in _TRANSACTIONAL_PROVIDERS
            else self._insert_overwrite
        )
        overwrite_rows(frame, self._get_date_field())

    def _check_layout(self) -> None:
        date_col, date_partition = (
            self.run.date_col,
            find_column(self.partitions, self.run.date_col),
        )
        if not self.run.day:
            if self.spark.table(self.name).isEmpty() or (
                self.output.overwrite and not date_partition
            ):
                return
            raise TextclsError(
                f"The table {self.name} holds a partition for each date. Give --run-date to "
                "replace one of them."
                if date_partition
                else f"The table {self.name} has rows. Give --overwrite to replace them."
            )
        if not (date_partition or (self.provider == "delta" and self._get_date_field())):
            raise TextclsError(
                f"The table {self.name} is not partitioned by {date_col}. "
                "Name its date partition with --date-col."
            )
        if self.provider not in _TRANSACTIONAL_PROVIDERS and date_partition != self.partitions[0]:
            raise TextclsError(
                f"The table {self.name} is partitioned by {', '.join(self.partitions)}. Spark can "
                f"replace one date only if {date_col} comes first. Recreate it in that order."
            )

    def _check_columns(self, names: Sequence[str]) -> None:
        table_columns = self.spark.table(self.name).columns if self.exists else names
        if missing_columns := [name for name in names if not find_column(table_columns, name)]:
            raise TextclsError(
                f"The table {self.name} has no column {', '.join(missing_columns)}. "
                "Add it to the table, or choose the input's columns with --keep-cols."
            )

    def _check_ownership(self, names: Sequence[str]) -> None:
        """Raise unless the run date's rows have textcls results and nulls in all other columns."""
        if not (date_field := self._get_date_field()):
            return
        table, prefix = self.spark.table(self.name), self.output.prefix
        output_columns = [*names, date_field.name, *(prefix + name for name in OPTIONAL_COLUMNS)]
        conflict_conditions = {
            n: get_column(n).isNotNull()
            for n in table.columns
            if not find_column(output_columns, n)
        }
        status = find_column(names, f"{prefix}prediction") and find_column(names, f"{prefix}status")
        if status:
            conflict_conditions[status] = ~sql.coalesce(
                get_column(status).isin(list(STATUSES)), sql.lit(False)
            )
        elif features := find_column(names, f"{prefix}features"):
            conflict_conditions[features] = get_column(features).isNull()
        first_conflict = reduce(
            lambda fallback, name: sql.when(conflict_conditions[name], name).otherwise(fallback),
            conflict_conditions,
            sql.lit(None),
        )
        conflicts = (
            table.where(self._match_day(date_field))
            .select(first_conflict.alias("name"))
            .dropna()
            .head(1)
        )
        if conflicts:
            raise TextclsError(
                f"For {self.run.day_text}, the table {self.name} has rows whose {conflicts[0][0]} "
                "this job did not write, and replacing the date would lose them. Write to a "
                "separate table, or delete those rows first."
            )

    def _get_date_field(self) -> types.StructField | None:
        if not (self.exists and self.run.day):
            return None
        schema = self.spark.table(self.name).schema
        name = find_column(schema.names, self.run.date_col)
        return schema[name] if name else None

    def _match_day(self, date_field: types.StructField) -> Column:
        if (
            isinstance(date_field.dataType, TIME_TYPES)
            and self.provider in _TRANSACTIONAL_PROVIDERS
        ):
            return build_day_condition(date_field, self.run)
        return get_column(date_field.name) == self._build_day_value(date_field)

    def _replace_rows(self, frame: DataFrame, date_field: types.StructField | None) -> None:
        frame.writeTo(self.name).overwrite(
            self._match_day(date_field) if date_field else sql.lit(True)
        )

    def _insert_overwrite(self, frame: DataFrame, date_field: types.StructField | None) -> None:
        view, partition, day_spec = f"textcls_{uuid.uuid4().hex}", "", ""
        if date_field:
            ((day,),) = (
                self.spark.range(1)
                .select(self._build_day_value(date_field).cast("string"))
                .collect()
            )
            day_spec = f"{quote_name(date_field.name)} = {day!r}"
            partition = (
                f"PARTITION ({', '.join([day_spec, *map(quote_name, self.partitions[1:])])})"
            )
        self.scope.set_property("spark.sql.sources.partitionOverwriteMode", "static")
        (frame.drop(date_field.name) if date_field else frame).createTempView(view)
        try:
            self.spark.sql(f"INSERT OVERWRITE TABLE {self.name} {partition} SELECT * FROM {view}")
        finally:
            self.spark.catalog.dropTempView(view)
        if len(self.partitions) > bool(date_field):
            self._drop_stale_partitions(frame, day_spec)

    def _drop_stale_partitions(self, frame: DataFrame, day_spec: str) -> None:
        """Drop partitions with no row in `frame`, which Hive and dynamic overwrite retain."""
        values = frame.select(*(get_column(name).cast("string") for name in self.partitions))
        written_partitions = {
            tuple(value or None for value in row) for row in values.distinct().collect()
        }
        clause = f"PARTITION ({day_spec})" if day_spec else ""
        for (name,) in self.spark.sql(f"SHOW PARTITIONS {self.name} {clause}").collect():
            partition = parse_partition_values(name)
            if tuple(partition.values()) not in written_partitions:
                spec = (
                    f"{quote_name(k)} = {'null' if v is None else repr(v)}"
                    for k, v in partition.items()
                )
                self.spark.sql(
                    f"ALTER TABLE {self.name} DROP IF EXISTS PARTITION ({', '.join(spec)})"
                )

    def _create_table(self, frame: DataFrame, partition_by: tuple[str, ...]) -> None:
        writer = frame.write.format(self.format or "parquet").partitionBy(*partition_by)
        if self.delta_path:
            writer.save(self.delta_path)
        else:
            writer.saveAsTable(self.name)

    def _select_value(self, frame: DataFrame, field: types.StructField) -> Column:
        if self.run.day and find_column([field.name], self.run.date_col):
            return self._build_day_value(field).alias(field.name)
        name = find_column(frame.columns, field.name)
        return (get_column(name) if name else sql.lit(None)).alias(field.name)

    def _build_day_value(self, field: types.StructField) -> Column:
        is_time = isinstance(field.dataType, TIME_TYPES)
        return sql.lit(str(self.run.day) if is_time else self.run.day_text).cast(field.dataType)
