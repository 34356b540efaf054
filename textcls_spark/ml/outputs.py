"""Conversion of predictions to the types that MLlib's evaluators require."""

from pyspark.sql import Column
from pyspark.sql import functions as sql

from textcls_spark.model.labels import Labels


def convert_for_evaluators(
    prediction: Column, labels: Labels, is_multilabel: bool = False
) -> Column:
    if labels.type in ("string", "boolean"):
        return prediction
    if is_multilabel:
        return sql.coalesce(prediction.cast("array<double>"), sql.array().cast("array<double>"))
    no_prediction = min(labels.values) - 1 if -1 in labels.values else -1
    return sql.coalesce(prediction.cast("double"), sql.lit(float(no_prediction)))
