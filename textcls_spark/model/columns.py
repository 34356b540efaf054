"""Conversion of a model's predictions to Arrow columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.evaluation.predictions import OK, STATUSES, Predictions
from textcls_spark.model.explanation import list_top_terms
from textcls_spark.model.labels import Hierarchy, Labels
from textcls_spark.text.strings import StringArray

if TYPE_CHECKING:
    from textcls_spark.model.model import Model, ScoredBatch

# The columns that `predict` adds only under some settings.
OPTIONAL_COLUMNS = (
    "suggestion", "top_labels", "top_confidences", "top_terms", "focus_probability", "levels",
    "level_confidences", "model_version",
)  # fmt: skip
_ARROW_TYPES = {"tinyint": "int8", "smallint": "int16", "int": "int32", "bigint": "int64"}


def get_label_type(labels: Labels) -> pa.DataType:
    return pa.type_for_alias(_ARROW_TYPES.get(labels.type, labels.type))


def get_prediction_schema(model: Model) -> pa.Schema:
    """Return the schema of an empty text's prediction, so that columns are defined only once."""
    return build_prediction_columns(
        model, next(model.score_strings(StringArray.from_texts([""])))
    ).schema


def build_prediction_columns(model: Model, batch: ScoredBatch) -> pa.RecordBatch:
    rule, predictions = model.decision_rule, batch.predictions
    labels, unscored_mask = (
        pa.array(rule.values, get_label_type(model.labels)),
        ~predictions.is_scored,
    )
    if model.is_multilabel:
        rows, label_indices = np.nonzero(predictions.predicted)
        prediction, _ = _build_list_columns(
            labels, predictions, rows, label_indices, predictions.status != OK
        )
    else:
        prediction = labels.take(
            pa.array(predictions.predicted.argmax(axis=1), mask=predictions.status != OK)
        )
    columns = {
        "prediction": prediction,
        "confidence": pa.array(predictions.confidence, pa.float64(), mask=unscored_mask),
        "status": pa.array(STATUSES).take(predictions.status),
    }
    if rule.can_abstain:
        columns["suggestion"] = labels.take(pa.array(predictions.best_classes, mask=unscored_mask))
    if rule.settings.top_k:
        top_indices = _find_top_labels(predictions, len(model.labels.names), rule.settings.top_k)
        columns["top_labels"], columns["top_confidences"] = _build_list_columns(
            labels, predictions, *top_indices, unscored_mask
        )
    if rule.settings.top_terms:
        terms = list_top_terms(model, batch, rule.settings.top_terms)
        columns["top_terms"] = pa.array(terms, pa.list_(pa.string()))
    if rule.focus:
        focus_probabilities = predictions.probabilities[:, rule.focus.label]
        columns["focus_probability"] = pa.array(
            focus_probabilities, pa.float64(), mask=unscored_mask
        )
    if rule.hierarchy:
        path_indices = _find_path_nodes(predictions, rule.hierarchy, model.is_multilabel)
        columns["levels"], columns["level_confidences"] = _build_list_columns(
            labels, predictions, *path_indices, unscored_mask
        )
    return pa.RecordBatch.from_pydict(columns)


def _find_top_labels(predictions: Predictions, class_count: int, k: int) -> tuple[Array, Array]:
    """Return (row, class) indices of each row's top `k` classes, its best class first."""
    rows, k = np.arange(len(predictions.best_classes)), min(k, class_count)
    sort_keys = -predictions.probabilities[:, :class_count]
    sort_keys[rows, predictions.best_classes] = -np.inf
    return np.repeat(rows, k), np.argsort(sort_keys, axis=1, kind="stable")[:, :k].ravel()


def _find_path_nodes(
    predictions: Predictions, hierarchy: Hierarchy, is_multilabel: bool
) -> tuple[Array, Array]:
    """Return (row, node) indices of each row's path from the root to its best class.

    If `is_multilabel`, return the paths of all predicted labels, ordered by depth.
    """
    endpoint_mask = (
        predictions.predicted
        if is_multilabel
        else np.eye(len(hierarchy.nodes), dtype=bool)[predictions.best_classes]
    )
    rows, nodes = np.nonzero(endpoint_mask | hierarchy.find_ancestors(endpoint_mask))
    order = np.lexsort((hierarchy.depths[nodes], rows))
    return rows[order], nodes[order]


def _build_list_columns(
    labels: pa.Array, predictions: Predictions, rows: Array, label_indices: Array, null_mask: Array
) -> tuple[pa.Array, pa.Array]:
    """Return list columns of labels and of their probabilities, null where `null_mask` is set."""
    rows, label_indices = rows[~null_mask[rows]], label_indices[~null_mask[rows]]
    starts = compute_offsets(np.bincount(rows, minlength=len(null_mask)))
    offsets = pa.array(starts, pa.int32(), mask=np.append(null_mask, False))
    probabilities = pa.array(predictions.probabilities[rows, label_indices], pa.float64())
    return (
        pa.ListArray.from_arrays(offsets, labels.take(label_indices)),
        pa.ListArray.from_arrays(offsets, probabilities),
    )
