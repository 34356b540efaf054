"""Helpers shared by the stages, for fitting on and transforming a non-text column."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from textcls_spark.engine.blocks import Blocks
from textcls_spark.io.columns import check_no_clash, require_column
from textcls_spark.io.labelled import CARRIED, select_used_rows
from textcls_spark.io.labelled_reader import LabelledReader
from textcls_spark.io.sources import Source
from textcls_spark.operations.classes import ClassSummary, summarize_classes
from textcls_spark.settings import Settings
from textcls_spark.settings.jobs import InputSettings
from textcls_spark.spark.columns import get_column
from textcls_spark.spark.engine import SparkEngine
from textcls_spark.spark.failures import translate_spark_errors

SOURCE_NAME = "The DataFrame"


@contextmanager
def open_engine(dataset: DataFrame, settings: Settings) -> Iterator[SparkEngine]:
    spark, scratch_path = dataset.sparkSession, settings.run.scratch_dir
    with translate_spark_errors(), SparkEngine(spark, scratch_path=scratch_path) as engine:
        yield engine


def require_typed_column(dataset: DataFrame, name: str, expected_type: str) -> str:
    name = require_column(dataset.columns, name, SOURCE_NAME, "the stage's Params")
    if (actual_type := dataset.schema[name].dataType.simpleString()) != expected_type:
        raise TypeError(f"The column {name!r} has type {actual_type}; expected {expected_type}.")
    return name


def read_labelled_batches(
    engine: SparkEngine, dataset: DataFrame, name: str, settings: InputSettings
) -> tuple[Blocks[pa.RecordBatch], ClassSummary]:
    """Return batches with column `name` as CARRIED, and their class summary.

    The column's hash substitutes for the text. The batches are cached, so that each pass does not
    recompute the upstream stages.
    """
    value = get_column(name)
    frame = dataset.withColumns(
        {"_text": sql.when(value.isNotNull(), sql.xxhash64(value)), CARRIED: value}
    )
    settings = settings.model_copy(update={"text_col": ("_text",)})
    source = Source(engine.wrap_frame(frame), SOURCE_NAME, settings)
    labelled = LabelledReader(caches_tables=False).normalize_source(source)
    batches = labelled.build_rows("full").to_blocks().cache()
    classes = summarize_classes(labelled, settings, batches)
    return batches.map_partitions(partial(select_used_rows, classes.rules)), classes


def append_columns(
    dataset: DataFrame,
    name: str,
    added_fields: Sequence[pa.Field],
    compute_columns: Callable[[pa.Array], list[pa.Array]],
) -> DataFrame:
    """Return `dataset` with `added_fields`, which `compute_columns` derives from column `name`."""
    added_names = [field.name for field in added_fields]
    check_no_clash(dataset.columns, added_names, SOURCE_NAME)
    step = partial(_extend_batches, name, dataset.columns + added_names, compute_columns)
    table = SparkEngine(dataset.sparkSession).wrap_frame(dataset)
    return table.map_batches(step, [*dataset.columns, *added_fields]).frame


def _extend_batches(
    name: str,
    names: list[str],
    compute_columns: Callable[[pa.Array], list[pa.Array]],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        yield pa.RecordBatch.from_arrays(
            [*batch.columns, *compute_columns(batch.column(name))], names
        )
