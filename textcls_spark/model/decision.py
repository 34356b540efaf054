"""Conversion of scores to predictions: thresholds, abstention, focus class and hierarchies."""

from __future__ import annotations

import difflib
from typing import Any, NamedTuple, NoReturn

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.evaluation.bounds import Outcomes
from textcls_spark.evaluation.calibration import (
    MulticlassCalibration,
    MultilabelCalibration,
    Sigmoid,
    ValidationScores,
)
from textcls_spark.evaluation.predictions import OK, REVIEW, Predictions
from textcls_spark.model import thresholds
from textcls_spark.model.labels import Hierarchy, Labels
from textcls_spark.settings.learning import DecisionSettings


class _FocusClass(NamedTuple):
    label: int
    sigmoid: Sigmoid = Sigmoid(1.0, 0.0)
    threshold: float | None = None


class DecisionRule:
    """A decision rule. Precision and recall thresholds are fitted on `validation_scores`."""

    def __init__(
        self,
        labels: Labels,
        calibration: MulticlassCalibration | MultilabelCalibration,
        validation_scores: ValidationScores | None,
        settings: DecisionSettings,
    ) -> None:
        self.labels, self.calibration, self.settings = labels, calibration, settings
        separator = labels.level_separator
        self.hierarchy = Hierarchy.from_names(labels.names, separator) if separator else None
        self.values = self.hierarchy.nodes if self.hierarchy else labels.values
        self.min_confidence: float | Array | None = settings.min_confidence  # or one per class
        self.focus, self._validation = None, validation_scores
        if (settings.focus_precision or settings.focus_recall) and settings.focus is None:
            raise UsageError("--focus-precision and --focus-recall require a class in --focus.")
        if settings.focus is not None:
            self.focus = self._fit_focus(settings.focus)
        if settings.min_precision:
            validation = validation_scores or _refuse_unvalidated("--min-precision")
            self.min_confidence = thresholds.require_threshold(
                self._list_outcomes(validation).compute_precisions(),
                settings.min_precision,
                settings.bound_level,
                "--min-precision",
                len(validation.weights),
            )
        elif settings.min_class_precision:
            validation = validation_scores or _refuse_unvalidated("--min-class-precision")
            self.min_confidence = thresholds.require_class_thresholds(
                self._list_outcomes(validation).split_by_class(len(labels.names)),
                settings.min_class_precision,
                settings.bound_level,
                len(validation.weights),
            )

    @property
    def can_abstain(self) -> bool:
        is_multilabel = isinstance(self.calibration, MultilabelCalibration)
        return is_multilabel or self.min_confidence is not None or self.hierarchy is not None

    def describe_thresholds(self) -> dict[str, Any]:
        """Return each threshold that was asked for, with its results on validation."""
        description: dict[str, Any] = {}
        validation, level, names = self._validation, self.settings.bound_level, self.labels.names
        if validation and self.min_confidence is not None:
            outcomes, limits = self._list_outcomes(validation), self._get_class_thresholds()
            is_accepted = outcomes.scores >= limits[outcomes.classes]
            accepted = outcomes.take_rows(is_accepted)
            shared = None if isinstance(self.min_confidence, np.ndarray) else self.min_confidence
            is_covered = is_accepted.reshape(len(validation.weights), -1).any(axis=1)
            description["overall"] = thresholds.describe_accepted(accepted, shared, level) | {
                "coverage": float(np.mean(is_covered * validation.weights))
            }
            parts = zip(names, accepted.split_by_class(len(names)), limits.tolist(), strict=True)
            description["classes"] = {
                name: thresholds.describe_accepted(part, limit, level)
                for name, part, limit in parts
            }
        if validation and self.focus and (threshold := self.focus.threshold) is not None:
            outcomes = self._list_focus_outcomes(validation, self.focus)
            is_accepted = outcomes.scores >= threshold
            recall = np.average(is_accepted, weights=outcomes.weights * outcomes.is_correct)
            description["focus"] = {
                "label": names[self.focus.label],
                "recall": float(recall),
                **thresholds.describe_accepted(outcomes.take_rows(is_accepted), threshold, level),
            }
        return description

    def get_label_values(self, predictions: Predictions) -> list[Any]:
        """Return each row's label (a list if multilabel), or None if it has no prediction."""
        label_lists = [
            [self.values[index] for index in np.flatnonzero(row)] for row in predictions.predicted
        ]
        if isinstance(self.calibration, MultilabelCalibration):
            return mask_failed_rows(label_lists, predictions.status)
        return [next(iter(row_labels), None) for row_labels in label_lists]

    def apply_to_scores(
        self, scores: Array, status: Array, on_topic: Array | None = None
    ) -> Predictions:
        """`on_topic` scales every probability, but changes only what a user's threshold decides."""
        on_topic = np.ones(len(scores)) if on_topic is None else on_topic
        probabilities, best_classes = self._compute_probabilities(scores, on_topic)
        if self.hierarchy:
            probabilities = np.minimum(probabilities @ self.hierarchy.members, 1)
        scaled = probabilities * on_topic[:, None]
        decisive = probabilities if self.min_confidence is None else scaled
        if isinstance(self.calibration, MultilabelCalibration):
            predicted = self._predict_multilabel(
                decisive, probabilities, on_topic, self.calibration
            )
            min_probabilities = np.where(predicted, scaled, 1).min(axis=1)
            confidence = np.where(predicted.any(axis=1), min_probabilities, scaled.max(axis=1))
        else:
            predicted, nodes = self._predict_multiclass(decisive, best_classes)
            confidence = scaled[np.arange(len(nodes)), nodes]
        predicted[status != OK] = False
        status = np.where((status == OK) & ~predicted.any(axis=1), np.int8(REVIEW), status)
        return Predictions(status, best_classes, predicted, confidence, scaled, on_topic)

    def _compute_probabilities(self, scores: Array, on_topic: Array) -> tuple[Array, Array]:
        """Return the probabilities given that a row is on topic, and its best class."""
        probabilities = self.calibration.compute_probabilities(scores)
        best_classes = scores.argmax(axis=1)
        if isinstance(self.calibration, MultilabelCalibration):
            return probabilities, probabilities.argmax(axis=1)
        if self.focus:
            class_index, _, threshold = self.focus
            focus_probabilities = self._compute_focus_probabilities(scores, self.focus)
            probabilities = np.maximum(probabilities, 1e-300)
            probabilities[:, class_index] = 0
            if threshold is not None:
                is_focus = self._scale_focus(focus_probabilities, on_topic) >= threshold
                best_classes = np.where(is_focus, class_index, probabilities.argmax(axis=1))
            probabilities *= ((1 - focus_probabilities) / probabilities.sum(axis=1))[:, None]
            probabilities[:, class_index] = focus_probabilities
        return probabilities, best_classes

    def _predict_multiclass(self, probabilities: Array, best_classes: Array) -> tuple[Array, Array]:
        """Return the indicator matrix of predictions, and each row's node, accepted or not."""
        rows, nodes = np.arange(len(best_classes)), best_classes
        limits = self._get_class_thresholds()[best_classes]
        if self.hierarchy:
            has_default = self.min_confidence is None
            node_limits = self.settings.parent_below if has_default else limits[:, None]
            paths = self.hierarchy.paths[best_classes]
            confident_mask = (paths >= 0) & (probabilities[rows[:, None], paths] >= node_limits)
            nodes = paths[rows, np.maximum(confident_mask.sum(axis=1) - 1, 0)]
        predicted = np.zeros(probabilities.shape, np.bool_)
        predicted[rows, nodes] = probabilities[rows, nodes] >= limits
        return predicted, nodes

    def _predict_multilabel(
        self,
        decisive: Array,
        probabilities: Array,
        on_topic: Array,
        calibration: MultilabelCalibration,
    ) -> Array:
        limits = calibration.threshold if self.min_confidence is None else self.min_confidence
        if isinstance(limits, np.ndarray):  # Ancestors have no threshold by class.
            limits = np.pad(limits, (0, len(self.values) - len(limits)), constant_values=np.inf)
        predicted = decisive >= limits
        if self.focus and self.focus.threshold is not None:
            focus_probabilities = self._scale_focus(probabilities[:, self.focus.label], on_topic)
            predicted[:, self.focus.label] = focus_probabilities >= self.focus.threshold
        if self.hierarchy:
            predicted &= ~self.hierarchy.find_ancestors(predicted)
        return predicted

    def _get_class_thresholds(self) -> Array:
        return np.full(
            len(self.labels.names), 0.0 if self.min_confidence is None else self.min_confidence
        )

    def _list_outcomes(self, validation: ValidationScores) -> Outcomes:
        on_topic = validation.get_on_topic()
        probabilities, best_classes = self._compute_probabilities(
            validation.scores.astype(np.float32), on_topic
        )
        classes = best_classes[:, None]
        if isinstance(self.calibration, MultilabelCalibration):
            classes = validation.find_top_labels(probabilities)
        return validation.build_outcomes(probabilities * on_topic[:, None], classes)

    def _fit_focus(self, name: str) -> _FocusClass:
        (class_index,), validation = self.labels.find_indices([name]), self._validation
        if class_index < 0:
            close_matches = difflib.get_close_matches(name, self.labels.names, n=5, cutoff=0)
            raise UsageError(
                f"--focus {name} is not a class. Closest matches: {', '.join(close_matches)}."
            )
        precision, recall = self.settings.focus_precision, self.settings.focus_recall
        focus, target = _FocusClass(class_index), precision or recall
        if not validation or not validation.truth[:, class_index].any():
            if target:
                _refuse_unvalidated(f"A threshold for the class {name}")
            return focus
        if isinstance(self.calibration, MulticlassCalibration):
            scores, truth = validation.scores.astype(np.float32), validation.truth[:, class_index]
            log_odds = self.calibration.compute_class_log_odds(scores, class_index)
            focus = _FocusClass(class_index, Sigmoid.fit(log_odds, truth, validation.weights))
        if not target:
            return focus
        outcomes = self._list_focus_outcomes(validation, focus)
        threshold = thresholds.require_threshold(
            outcomes.compute_precisions() if precision else outcomes.compute_recalls(),
            target,
            self.settings.bound_level,
            "--focus-precision" if precision else "--focus-recall",
            len(validation.weights),
        )
        return focus._replace(threshold=threshold)

    def _compute_focus_probabilities(self, scores: Array, focus: _FocusClass) -> Array:
        if isinstance(self.calibration, MultilabelCalibration):
            return self.calibration.compute_probabilities(scores)[:, focus.label]
        return focus.sigmoid(self.calibration.compute_class_log_odds(scores, focus.label))

    def _scale_focus(self, probabilities: Array, on_topic: Array) -> Array:
        """A recall target ignores `on_topic`: its false alarms would force the threshold to 0."""
        return probabilities if self.settings.focus_recall else probabilities * on_topic

    def _list_focus_outcomes(self, validation: ValidationScores, focus: _FocusClass) -> Outcomes:
        scores, truth, weights, *_ = validation
        probabilities = self._compute_focus_probabilities(scores.astype(np.float32), focus)
        return Outcomes(
            np.full(len(weights), focus.label),
            self._scale_focus(probabilities, validation.get_on_topic()),
            truth[:, focus.label],
            weights,
            validation.get_group_weights(),
        )


def mask_failed_rows(labels: list[Any], status: Array) -> list[Any]:
    return [
        label if code == OK else None for label, code in zip(labels, status.tolist(), strict=True)
    ]


def _refuse_unvalidated(purpose: str) -> NoReturn:
    raise TextclsError(
        f"{purpose} needs validation documents, and this model has none for it. "
        "Train with more documents, and with tuning.folds above 0."
    )
