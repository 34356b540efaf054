"""A model as an MLflow pyfunc. The artifact is a model directory: plain data, with no pickle."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow as pa

import textcls_spark
from textcls_spark.errors import TextclsError
from textcls_spark.files import LocalFileSystem
from textcls_spark.io.decoding import Decoder
from textcls_spark.model.columns import get_prediction_schema
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.model.model import Model
from textcls_spark.operations.scoring import AddedColumns

try:
    import mlflow
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import Array
except ModuleNotFoundError as error:
    raise TextclsError(f"{error}. Install 'textcls-spark[mlflow]'.") from None

_MLFLOW_TYPES = {"bool": "boolean", "int64": "long"} | dict.fromkeys(
    ("int8", "int16", "int32"), "integer"
)


def log_model(model: Model, name: str = "model", **options: Any) -> Any:
    """Log `model` to the active MLflow run.

    Parameters
    ----------
    model : Model
        From `textcls_spark.load` or `textcls_spark.train_model`.
    name : str
        The name of the artifact.
    **options
        Passed to `mlflow.pyfunc.log_model`, such as `registered_model_name`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        `mlflow.pyfunc.load_model` takes its `model_uri`.

    Examples
    --------
    >>> mlflow.pyfunc.load_model(log_model(model).model_uri).predict(frame)  # doctest: +SKIP
    """
    name_option = "artifact_path" if mlflow.__version__.startswith("2.") else "name"
    return _export_model(mlflow.pyfunc.log_model, model, {name_option: name, **options})


def save_model(model: Model, path: str, **options: Any) -> None:
    """Save `model` as an MLflow model in the new directory `path`, with no run.

    Parameters
    ----------
    model : Model
    path : str
    **options
        Passed to `mlflow.pyfunc.save_model`.

    Examples
    --------
    >>> save_model(model, "topics")  # doctest: +SKIP
    """
    _export_model(mlflow.pyfunc.save_model, model, {"path": path, **options})


def _export_model(export: Callable[..., Any], model: Model, options: dict[str, Any]) -> Any:
    inputs = [ColSpec("string", name) for name in model.settings.input.text_col]
    for column in model.vectorizer.dense.columns if model.vectorizer.dense else ():
        scalar = "double" if column.is_number else "string"
        kind = Array(mlflow.types.DataType.double) if column.array_width else scalar
        inputs.append(ColSpec(kind, column.name))
    extras = "mlflow,encoder" if model.text_stage else "mlflow"
    outputs = [
        ColSpec(_convert_type(field.type), field.name, required=False)
        for field in get_prediction_schema(model)
    ]
    defaults = {
        "signature": mlflow.models.ModelSignature(Schema(inputs), Schema(outputs)),
        "pip_requirements": [f"textcls-spark[{extras}]=={textcls_spark.__version__}"],
        "metadata": {"textcls_version": model.version},
    }
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/model"
        ModelDirectory(LocalFileSystem(), path).save_version(model)
        return export(loader_module=__name__, data_path=path, **(defaults | options))


def _convert_type(kind: pa.DataType) -> Any:
    if pa.types.is_list(kind):
        return Array(mlflow.types.DataType[_convert_type(kind.value_type)])
    return _MLFLOW_TYPES.get(str(kind), str(kind))


class _Predictor:
    def __init__(self, model: Model) -> None:
        self._text_cols = model.settings.input.text_col
        self._added = AddedColumns.for_predictions(model)

    def predict(self, frame: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        names, schema = [*self._text_cols, *self._added.feature_cols], pa.schema(self._added.fields)
        batch = pa.RecordBatch.from_pandas(frame[list(dict.fromkeys(names))], preserve_index=False)
        table = schema.empty_table()
        if len(frame):
            columns, _ = self._added.compute_batch(
                batch, self._text_cols, Decoder("frame", "utf-8")
            )
            table = pa.Table.from_arrays(columns, schema=schema)
        return table.to_pandas(integer_object_nulls=True).set_index(frame.index)


def _load_pyfunc(data_path: str) -> _Predictor:
    """MLflow's entry point for a `loader_module`."""
    return _Predictor(textcls_spark.load(data_path))
