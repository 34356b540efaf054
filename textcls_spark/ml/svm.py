"""The DAG of SVMs on any vector column."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from textcls_spark.classifiers import svm
from textcls_spark.classifiers.base import ClassifierModel, score_in_batches
from textcls_spark.errors import TextclsError
from textcls_spark.features import mllib_vectors
from textcls_spark.features.examples import ClassProfile, Examples, TrainingSet
from textcls_spark.io.labelled import CARRIED
from textcls_spark.ml import frames
from textcls_spark.ml.outputs import convert_for_evaluators
from textcls_spark.ml.params import ConfigurableStage
from textcls_spark.ml.persistence import FittedStage
from textcls_spark.model.columns import get_label_type
from textcls_spark.model.labels import Labels
from textcls_spark.operations.corpus import build_row_metadata
from textcls_spark.progress import log
from textcls_spark.spark.columns import get_column

_COLUMNS = {
    "featuresCol": "features",
    "predictionCol": "prediction",
    "rawPredictionCol": "rawPrediction",
}


class DagSvmModel(Model, FittedStage):
    """A fitted DAG of SVMs, from `DagSvm.fit` or `load`.

    Parameters
    ----------
    featuresCol : str, default="features"
        The input column of dense or sparse vectors.
    predictionCol : str, default="prediction"
        The output column of predicted labels.
    rawPredictionCol : str, default="rawPrediction"
        The output column of class scores, in the order of `labels`; empty for none.

    Examples
    --------
    >>> predictions = DagSvmModel.load("svm").transform(vectors)  # doctest: +SKIP
    """

    columns: ClassVar = _COLUMNS
    stored_attributes: ClassVar = {
        "classes": "classes",
        "shape": "classifier",
        "numFeatures": "numFeatures",
    }
    classes: Labels
    classifier: ClassifierModel
    numFeatures: int

    @property
    def labels(self) -> list[Any]:
        return self.classes.values

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name = frames.require_typed_column(dataset, self.get_column_name("featuresCol"), "vector")
        prediction_col, raw_prediction_col = (
            self.get_column_name("predictionCol"),
            self.get_column_name("rawPredictionCol"),
        )
        added_fields = [pa.field(prediction_col, get_label_type(self.classes))]
        added_fields += (
            [mllib_vectors.build_vector_field(raw_prediction_col)] if raw_prediction_col else []
        )
        predict_columns = partial(
            _predict_columns,
            self.classes,
            self.classifier,
            self.numFeatures,
            bool(raw_prediction_col),
        )
        frame = frames.append_columns(dataset, name, added_fields, predict_columns)
        return frame.withColumn(
            prediction_col, convert_for_evaluators(get_column(prediction_col), self.classes)
        )


class DagSvm(Estimator[DagSvmModel], ConfigurableStage):
    """Train a DAG of SVMs on a vector column. No setting is tuned: use `CrossValidator`.

    Parameters
    ----------
    featuresCol, labelCol : str
        The input columns, by default "features" (dense or sparse vectors) and "label".
    weightCol : str, default=""
        The column of row weights; empty for none.
    predictionCol, rawPredictionCol : str
        The output columns of the fitted `DagSvmModel`.
    **params
        The `svm` settings, `classifier.seed`, `run.task_memory` and `run.scratch_dir` in camel
        case, such as `svmC`.

    Examples
    --------
    >>> model = DagSvm(svmC=2).fit(vectors)  # doctest: +SKIP
    """

    columns: ClassVar = {**_COLUMNS, "labelCol": "label", "weightCol": ""}
    setting_prefixes = ("svm.", "classifier.seed", "run.task_memory", "run.scratch_dir")
    # The approximations that suit TF-IDF are not safe for arbitrary vectors.
    defaults: ClassVar = {"svm.intercept": True, "svm.prune": 0.0, "svm.rivals": 128}

    def _fit(self, dataset: DataFrame) -> DagSvmModel:
        name = frames.require_typed_column(dataset, self.get_column_name("featuresCol"), "vector")
        settings, fitted = self.build_settings(), self._copyValues(DagSvmModel())
        with frames.open_engine(dataset, settings) as engine:
            batches, (labels, statistics, *_) = frames.read_labelled_batches(
                engine, dataset, name, settings.input
            )
            if statistics.is_multilabel:
                raise TextclsError(
                    "DagSvm takes one label per row. For multilabel data, use TextClassifier."
                )
            vectors = dataset.select(get_column(name)).where(get_column(name).isNotNull())
            feature_count = len(vectors.head(1)[0][0])
            blocks = batches.map(partial(_build_examples, labels, feature_count)).cache()
            profile = ClassProfile.from_vectors(blocks, statistics)
            max_task_nnz = engine.get_max_task_nnz(settings.run.task_memory)
            classifier, warnings = svm.LEARNER.fit(
                TrainingSet(blocks, labels.names, statistics, profile, max_task_nnz), settings
            )
        for warning in warnings:
            log.warning(warning)
        fitted.classes, fitted.classifier, fitted.numFeatures = labels, classifier, feature_count
        return fitted


def _build_examples(labels: Labels, feature_count: int, batch: pa.RecordBatch) -> Examples:
    return Examples(
        mllib_vectors.parse_vectors(batch[CARRIED], feature_count),
        build_row_metadata(batch, labels, frames.SOURCE_NAME),
    )


def _predict_columns(
    labels: Labels,
    classifier: ClassifierModel,
    feature_count: int,
    has_raw_prediction: bool,
    vectors: pa.Array,
) -> list[pa.Array]:
    scores = score_in_batches(
        classifier, mllib_vectors.parse_vectors(vectors, feature_count), len(labels.names)
    )
    best_indices = pa.array(scores.argmax(axis=1), mask=np.array(vectors.is_null()))
    prediction = pa.array(labels.values, get_label_type(labels)).take(best_indices)
    # Centre the scores, so that with two classes the second score increases with the margin.
    centred = scores - scores.mean(axis=1, keepdims=True)
    return (
        [prediction, mllib_vectors.build_dense_vectors(centred)]
        if has_raw_prediction
        else [prediction]
    )
