"""A model as a Spark SQL function."""

from collections.abc import Sequence
from functools import partial
from os import PathLike, fspath
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession, types
from pyspark.sql import functions as sql

from textcls_spark.errors import UsageError
from textcls_spark.io.decoding import Decoder
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.operations.scoring import AddedColumns
from textcls_spark.spark.hadoop import get_file_system
from textcls_spark.spark.shipping import ship_function
from textcls_spark.spark.table import convert_field


def register_udf(
    spark: SparkSession,
    name: str,
    model_path: str | PathLike[str],
    version: str | int | None = None,
    **decision: Any,
) -> Any:
    """Register a function from a text to a struct of the columns that `textcls predict` adds.

    A model's feature columns are further arguments, in the order of `model.feature_cols`.

    Parameters
    ----------
    spark : SparkSession
        A classic or Connect session.
    name : str
        The function's name in SQL.
    model_path : str or path
        A model directory. It is read once, now.
    version : str or int, optional
        A version's name or number. The default is the current version.
    **decision
        Settings of the `decision` section, such as `top_k=3`.

    Returns
    -------
    callable
        The same function, for the DataFrame API.

    Examples
    --------
    >>> register_udf(spark, "topic", "model")  # doctest: +SKIP
    >>> spark.sql("SELECT topic('球队赢得决赛').prediction")  # doctest: +SKIP
    """
    path = fspath(model_path)
    model = ModelDirectory(get_file_system(spark, path), path).load_version(version)
    added = AddedColumns.for_predictions(model.deciding(**decision))
    get_function = ship_function(spark, partial(_predict_struct, added))
    return_type = types.StructType(list(map(convert_field, added.fields)))

    def predict_array(*columns: pa.Array) -> pa.Array:
        return get_function()(columns)

    def predict_series(*columns: pd.Series) -> pd.DataFrame:
        struct = get_function()([pa.array(column, from_pandas=True) for column in columns])
        return pa.RecordBatch.from_struct_array(struct).to_pandas(integer_object_nulls=True)

    # From Spark 4.1, texts need not become Python objects.
    has_arrow_udf = hasattr(sql, "arrow_udf") and not spark.version.startswith(("3.", "4.0."))
    decorate: Any = sql.arrow_udf if has_arrow_udf else sql.pandas_udf
    function = decorate(predict_array if has_arrow_udf else predict_series, return_type)
    return spark.udf.register(name, function)


def _predict_struct(added: AddedColumns, columns: Sequence[Any]) -> pa.Array:
    if len(columns) != len(names := ["_text", *added.feature_cols]):
        raise UsageError(f"The function takes these arguments: {', '.join(['text', *names[1:]])}.")
    if not len(columns[0]):
        return pa.array([], pa.struct(added.fields))
    (batch,) = pa.table(list(columns), names).combine_chunks().to_batches()
    results, _ = added.compute_batch(batch, names[:1], Decoder("The function's argument", "utf-8"))
    return pa.StructArray.from_arrays(results, fields=added.fields)
