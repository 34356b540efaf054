"""Estimators and models for `pyspark.ml`. They use the caller's Spark session."""

from textcls_spark.ml.classifier import TextClassifier, TextClassifierModel
from textcls_spark.ml.svm import DagSvm, DagSvmModel
from textcls_spark.ml.terms import Segmenter, TermSelector, TermSelectorModel
from textcls_spark.ml.udf import register_udf

__all__ = [
    "DagSvm",
    "DagSvmModel",
    "Segmenter",
    "TermSelector",
    "TermSelectorModel",
    "TextClassifier",
    "TextClassifierModel",
    "register_udf",
]
