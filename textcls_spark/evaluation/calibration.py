"""Calibration of classifier scores to probabilities, fitted on validation documents."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.evaluation.bounds import Outcomes
from textcls_spark.evaluation.minimization import minimize_by_newton, minimize_on_interval

_PRIOR_VARIANCE = 10
_MAX_CORRELATED_ROWS = 10  # A larger group counts as several independent observations.
_MAX_FIT_SCORES = 2_000_000  # sufficient to fit a temperature


class ValidationScores(NamedTuple):
    """The scores and true classes of the validation documents. It contains no text."""

    scores: Array  # [documents, classes]
    truth: Array  # [documents, classes] booleans
    weights: Array  # the number of corpus documents that each row represents, scaled to mean 1
    group_weights: Array | None = None  # the weight of each row's near-duplicates and group
    on_topic: Array | None = None  # the probability that each row belongs to any class

    @classmethod
    def from_groups(
        cls, scores: Array, truth: Array, weights: Array, groups: Array
    ) -> ValidationScores:
        indices = np.unique(groups, return_inverse=True)[1]
        group_weights = np.bincount(indices, weights)[indices]
        return cls(
            scores, truth, weights, np.minimum(group_weights, _MAX_CORRELATED_ROWS * weights)
        )

    def get_group_weights(self) -> Array:
        return self.weights if self.group_weights is None else self.group_weights

    def get_on_topic(self) -> Array:
        return np.ones(len(self.weights)) if self.on_topic is None else self.on_topic

    def subsample_rows(self, max_scores: int) -> ValidationScores:
        """Return every nth row, so that about `max_scores` scores remain."""
        stride = -(-self.scores.size // max_scores)
        return ValidationScores._make(
            None if array is None else array[::stride].copy() for array in self
        )

    def build_outcomes(self, probabilities: Array, classes: Array) -> Outcomes:
        """Return the outcomes of predicting `classes` [documents, predictions per document]."""
        rows, classes = np.repeat(np.arange(len(classes)), classes.shape[1]), classes.ravel()
        return Outcomes(
            classes,
            probabilities[rows, classes],
            self.truth[rows, classes],
            self.weights[rows],
            self.get_group_weights()[rows],
        )

    def find_top_labels(self, scores: Array) -> Array:
        """Return each row's labels that a multilabel threshold could plausibly accept."""
        top_count = min(scores.shape[1], 2 * int(self.truth.sum(axis=1).max()) + 2)
        return np.argpartition(-scores, top_count - 1, axis=1)[:, :top_count]

    def find_best_f1_threshold(self, scores: Array) -> float:
        outcomes = self.build_outcomes(scores, self.find_top_labels(scores))
        return outcomes.build_curve().find_best_f1(float(self.weights @ self.truth.sum(axis=1)))[1]

    def predict_by_best_f1(self) -> Array:
        return self.scores >= self.find_best_f1_threshold(self.scores)


class Sigmoid(NamedTuple):
    slope: float
    offset: float

    @classmethod
    def fit(cls, x: Array, truth: Array, weights: Array, prior_slope: float = 1.0) -> Sigmoid:
        """Fit by Platt scaling. Smoothed targets and a weak prior regularise small samples."""
        x, positive_count = x.astype(float), np.count_nonzero(truth)
        targets = np.where(
            truth, (positive_count + 1) / (positive_count + 2), 1 / (len(x) - positive_count + 2)
        )
        features, prior = np.stack([x, np.ones(len(x))]), np.array([prior_slope, 0.0])
        fitted = fit_logistic(features, targets, weights, prior)
        if fitted[0] >= (min_slope := prior_slope / 100):
            return cls(*fitted.tolist())
        (offset,) = fit_logistic(features[1:], targets, weights, prior[1:], min_slope * x)
        return cls(min_slope, float(offset))

    def __call__(self, x: Array) -> Array:
        return apply_logistic(self.slope * x + self.offset)


class MulticlassCalibration(NamedTuple):
    """A softmax over the classes, with a sigmoid that corrects the top class's probability."""

    inverse_temperature: float = 4.0
    top_sigmoid: Sigmoid = Sigmoid(1.0, 0.0)

    @classmethod
    def fit(cls, validation: ValidationScores) -> MulticlassCalibration:
        scores, truth, weights, *_ = validation.subsample_rows(_MAX_FIT_SCORES)
        gaps = scores - scores.max(axis=1, keepdims=True)
        # Label smoothing keeps the optimum finite when every prediction is correct.
        smoothing = 1 / (len(gaps) + 2)
        target_gaps = (1 - smoothing) * gaps[truth] + smoothing * gaps.mean(axis=1)

        def compute_loss(log_inverse_temperature: float) -> float:
            inverse_temperature = float(np.exp(log_inverse_temperature))
            normalisers = np.log(np.exp(inverse_temperature * gaps).sum(axis=1))
            return float(np.sum(weights * (normalisers - inverse_temperature * target_gaps)))

        inverse_temperature = float(np.exp(minimize_on_interval(compute_loss, -8, 8, 1e-3)))
        top_classes, log_odds, _ = _decompose_softmax(validation.scores, inverse_temperature)
        is_correct = validation.truth[np.arange(len(top_classes)), top_classes]
        return cls(inverse_temperature, Sigmoid.fit(log_odds, is_correct, validation.weights))

    def compute_probabilities(self, scores: Array) -> Array:
        """Return probabilities that sum to 1 in each row and preserve the order of `scores`."""
        top_classes, log_odds, probabilities = _decompose_softmax(scores, self.inverse_temperature)
        runner_up = probabilities.max(axis=1)
        confidence = np.maximum(self.top_sigmoid(log_odds), runner_up / (1 + runner_up) + 1e-9)
        confidence = np.minimum(confidence, 1 - 1e-12)  # Preserves the other classes' order.
        probabilities *= (1 - confidence)[:, None]
        probabilities[np.arange(len(top_classes)), top_classes] = confidence
        return probabilities

    def compute_class_log_odds(self, scores: Array, class_index: int) -> Array:
        logits = self.inverse_temperature * scores.astype(float)
        return logits[:, class_index] - np.logaddexp.reduce(
            np.delete(logits, class_index, axis=1), axis=1
        )


class MultilabelCalibration(NamedTuple):
    """Per-label sigmoids with a shared `slope`, and the probability `threshold` to predict at."""

    slope: float
    offsets: Array
    threshold: float

    @classmethod
    def build_default(cls, class_count: int) -> MultilabelCalibration:
        return cls(4.0, np.zeros(class_count), 0.5)

    @classmethod
    def fit(cls, validation: ValidationScores) -> MultilabelCalibration:
        scores, truth, weights, *_ = validation
        sample = validation.subsample_rows(_MAX_FIT_SCORES)
        cell_weights = np.repeat(sample.weights, scores.shape[1])
        shared_sigmoid = Sigmoid.fit(sample.scores.ravel(), sample.truth.ravel(), cell_weights, 4.0)
        shifts = np.zeros(scores.shape[1])
        for _ in range(8):  # Newton's method, with a standard normal prior on each label's shift
            p = apply_logistic(shared_sigmoid.slope * scores + shared_sigmoid.offset + shifts)
            gradient = (weights[:, None] * (p - truth)).sum(axis=0) + shifts
            shifts -= np.clip(gradient / ((weights[:, None] * p * (1 - p)).sum(axis=0) + 1), -1, 1)
        fitted = cls(shared_sigmoid.slope, shared_sigmoid.offset + shifts, 0.5)
        probabilities = fitted.compute_probabilities(scores)
        return fitted._replace(threshold=validation.find_best_f1_threshold(probabilities))

    def compute_probabilities(self, scores: Array) -> Array:
        return apply_logistic(self.slope * scores + self.offsets)


def fit_logistic(
    features: Array, targets: Array, weights: Array, prior: Array, base: Array | float = 0.0
) -> Array:
    """Return the coefficients of `features` [count, rows], under a Gaussian around `prior`.

    `base` is added to the log odds. No sum goes through BLAS, whose order depends on its threads.
    """

    def compute_objective(coefficients: Array) -> tuple[float, Array, Array]:
        z, deviations = np.einsum("f,fr->r", coefficients, features) + base, coefficients - prior
        p = apply_logistic(z)
        loss = np.sum(weights * (np.logaddexp(0, z) - targets * z))
        gradient = np.einsum("fr,r->f", features, weights * (p - targets))
        hessian = np.einsum("fr,gr->fg", features * (weights * p * (1 - p)), features)
        return (
            float(loss + np.sum(deviations**2) / (2 * _PRIOR_VARIANCE)),
            gradient + deviations / _PRIOR_VARIANCE,
            hessian + np.eye(len(prior)) / _PRIOR_VARIANCE,
        )

    return minimize_by_newton(compute_objective, prior)


def apply_logistic(z: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(z, -700)))


def _decompose_softmax(scores: Array, inverse_temperature: float) -> tuple[Array, Array, Array]:
    """Return each row's top class, its log odds, and the softmax over the other classes."""
    row_indices, top_classes = np.arange(len(scores)), scores.argmax(axis=1)
    logits = np.multiply(scores, inverse_temperature, dtype=float)
    top_logits = logits[row_indices, top_classes]
    logits[row_indices, top_classes] = -np.inf
    second_logits = logits.max(axis=1)
    exponentials = np.exp(logits - second_logits[:, None])
    normalisers = exponentials.sum(axis=1)
    return (
        top_classes,
        top_logits - second_logits - np.log(normalisers),
        exponentials / normalisers[:, None],
    )
