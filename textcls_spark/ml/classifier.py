"""An estimator and a model that map raw text to predictions."""

from collections import Counter
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml import Model as SparkModel
from pyspark.sql import DataFrame

from textcls_spark.api import TrainedModel
from textcls_spark.features import mllib_vectors
from textcls_spark.files import FileSystem
from textcls_spark.io.counts import COUNTS
from textcls_spark.io.labelled_reader import LabelledReader
from textcls_spark.io.sources import Source
from textcls_spark.ml import frames
from textcls_spark.ml.outputs import convert_for_evaluators
from textcls_spark.ml.params import ConfigurableStage
from textcls_spark.ml.persistence import FittedStage
from textcls_spark.model.columns import build_prediction_columns
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.model.model import Model
from textcls_spark.operations.corpus import train_on_input
from textcls_spark.operations.scoring import AddedColumns, add_columns
from textcls_spark.settings import LEARNING_SECTIONS
from textcls_spark.spark.columns import get_column
from textcls_spark.spark.engine import SparkEngine
from textcls_spark.spark.table import SparkTable
from textcls_spark.text.strings import StringArray

_OUTPUT_COLUMNS = {
    "predictionCol": "prediction",
    "probabilityCol": "probability",
    "rawPredictionCol": "rawPrediction",
}
_LEARNING_PREFIXES = tuple(f"{name}." for name in LEARNING_SECTIONS)
_INPUT_SETTINGS = (
    "input.label_separator",
    "input.literal_labels",
    "input.level_separator",
    "input.time_col",
    "input.group_col",
    "input.feature_cols",
)


class TextClassifierModel(SparkModel, FittedStage):
    """A fitted text classifier, from `TextClassifier.fit` or `load`.

    `transform` appends the prediction, `confidence`, `status` and the columns that the `decision`
    settings enable. `load` also reads a model directory from `textcls train`.

    Parameters
    ----------
    textCol : str, default="text"
        The input column.
    predictionCol, probabilityCol, rawPredictionCol : str
        The output columns, by default "prediction", "probability" and "rawPrediction".
        An empty name omits a vector column.
    **params
        The `decision` settings and `output.prefix` in camel case, such as `decisionTopK`.

    Examples
    --------
    >>> model = TextClassifierModel.load("model").setDecisionTopK(2)  # doctest: +SKIP
    >>> predictions = model.transform(documents)  # doctest: +SKIP
    """

    columns: ClassVar = {"textCol": "text", **_OUTPUT_COLUMNS}
    setting_prefixes = ("decision.", "output.prefix")
    is_versioned = True
    model: TrainedModel  # the same model, for use without Spark

    @property
    def labels(self) -> list[Any]:
        return self.model.labels.values

    @classmethod
    def load(cls, path: str, version: str | int | None = None) -> "TextClassifierModel":
        """Load the current version, or the one whose name or number is `version`."""
        return cls.read().load(path, version)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        settings = self.build_settings()
        model = self.model.deciding(**settings.decision.model_dump(exclude_unset=True))
        prediction_col, *vector_names = map(self.get_column_name, _OUTPUT_COLUMNS)
        prediction_field, *other_fields = AddedColumns.for_predictions(model).fields
        fields = [
            prediction_field.with_name(prediction_col),
            *(field.with_name(settings.output.prefix + field.name) for field in other_fields),
            *(mllib_vectors.build_vector_field(name) for name in vector_names if name),
        ]
        settings = settings.with_changes({"input.text_col": self.get_column_name("textCol")})
        rows = SparkEngine(dataset.sparkSession).wrap_frame(dataset)
        added = AddedColumns(
            fields, partial(_predict_columns, model, vector_names), model.feature_cols
        )
        table = add_columns(
            Source(rows, frames.SOURCE_NAME, settings.input), added, dataset.columns
        )
        assert isinstance(table, SparkTable)
        converted = convert_for_evaluators(
            get_column(prediction_col), model.labels, model.is_multilabel
        )
        return table.frame.drop(COUNTS).withColumn(prediction_col, converted)

    def _save_state(self, files: FileSystem, path: str) -> None:
        decision = self.build_settings().decision.model_dump(exclude_unset=True)
        TrainedModel.from_model(self.model.deciding(**decision)).save_into(
            ModelDirectory(files, path)
        )

    def _load_state(self, files: FileSystem, path: str, version: str | int | None) -> None:
        directory = ModelDirectory(files, path)
        self.model = TrainedModel.from_model(directory.load_version(version))
        for param in self.params:  # The saved Params may be those of another version.
            if param.name.startswith("decision") and self.isSet(param):
                name = self._map_params_to_settings()[param.name]
                self.set_settings({name: self.model.settings.get_value(name)})


class TextClassifier(Estimator[TextClassifierModel], ConfigurableStage):
    """Train a classifier on a DataFrame of raw text, as `textcls train` does.

    Parameters
    ----------
    textCol, labelCol : str
        The input columns, by default "text" and "label".
    weightCol : str, default=""
        The column of row weights; empty for none.
    predictionCol, probabilityCol, rawPredictionCol : str
        The output columns of the fitted `TextClassifierModel`.
    **params
        Settings in camel case, such as `svmC` for `svm.c`: the sections `text`, `selection`,
        `weighting`, `emphasis`, `dense`, `classifier`, `lsi`, `tuning`, `decision` and those of the
        classifiers; the label, time, group and feature settings of `input`; `output.prefix`,
        `run.task_memory` and `run.scratch_dir`.

    Examples
    --------
    >>> model = TextClassifier(svmC=2, decisionTopK=2).fit(documents)  # doctest: +SKIP
    >>> predictions = model.transform(documents)  # doctest: +SKIP
    """

    columns: ClassVar = {"textCol": "text", "labelCol": "label", "weightCol": "", **_OUTPUT_COLUMNS}
    setting_prefixes = (
        *_LEARNING_PREFIXES,
        *_INPUT_SETTINGS,
        "decision.",
        "output.prefix",
        "run.task_memory",
        "run.scratch_dir",
    )

    unlabelled: DataFrame | None = None

    def setUnlabelled(self, documents: DataFrame | None) -> "TextClassifier":
        """Also learn from these documents, as `--unlabelled` does. `save` does not store them."""
        self.unlabelled = documents
        return self

    def _fit(self, dataset: DataFrame) -> TextClassifierModel:
        settings = self.build_settings().with_changes(
            {"input.text_col": self.get_column_name("textCol")}
        )
        fitted = self._copyValues(TextClassifierModel())
        with frames.open_engine(dataset, settings) as engine:
            source = Source(engine.wrap_frame(dataset), frames.SOURCE_NAME, settings.input)
            reader = LabelledReader(feature_cols=settings.input.feature_cols)
            labelled = reader.normalize_source(source)
            if self.unlabelled is not None:
                pool = Source(engine.wrap_frame(self.unlabelled), "unlabelled", settings.input)
                labelled = labelled.append_input(reader.normalize_source(pool, is_unlabelled=True))
            model = train_on_input(engine, labelled, settings)
        fitted.model = TrainedModel.from_model(model)
        return fitted


def _predict_columns(
    model: Model, vector_names: list[str], texts: StringArray, cells: pa.Array
) -> tuple[list[pa.Array], Counter[str]]:
    parts, class_count = [], len(model.labels.names)
    for scored in model.score_strings(texts, cells):
        predictions = scored.predictions
        probabilities = np.where(
            predictions.is_scored[:, None],
            predictions.conditional_probabilities[:, :class_count],
            1 / class_count,
        )
        matrices = probabilities, np.log(np.maximum(probabilities, 1e-300))
        dense_vectors = [
            mllib_vectors.build_dense_vectors(matrix)
            for name, matrix in zip(vector_names, matrices, strict=True)
            if name
        ]
        parts.append([*build_prediction_columns(model, scored).columns, *dense_vectors])
    return [pa.concat_arrays(chunks) for chunks in zip(*parts, strict=True)], Counter()
