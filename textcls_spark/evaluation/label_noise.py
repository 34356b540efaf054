"""The probability that a given label is wrong, from out-of-fold scores.

The true class follows a softmax of the scores. With probability `rate`, the label is another class.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.evaluation.calibration import MulticlassCalibration, ValidationScores
from textcls_spark.evaluation.minimization import minimize_on_interval

_MAX_FIT_SCORES = 500_000
_MAX_CONFUSION_CLASSES = 100  # With more, a pair of classes has too few validation documents.
_CONFUSION_ROUNDS, _PRIOR_COUNT = 8, 2.0
_LOG_RATE_RANGE = (np.log(0.001), np.log(0.4))


class NoiseModel(NamedTuple):
    class_priors: Array  # of a wrong label: halfway between the class frequencies and uniform
    inverse_temperature: float = MulticlassCalibration().inverse_temperature
    rate: float = 0.02
    confusion_factors: Array | None = None  # on the softmax: [most probable class, true class]

    @classmethod
    def fit(cls, validation: ValidationScores | None, class_sizes: Array) -> NoiseModel:
        """Maximise the likelihood of the validation labels over the temperature and the rate."""
        model = cls((class_sizes / class_sizes.sum() + 1 / len(class_sizes)) / 2)
        if validation is None:
            return model
        scores, truth, weights, *_ = validation.subsample_rows(_MAX_FIT_SCORES)

        def fit_rate(log_inverse_temperature: float) -> tuple[float, NoiseModel]:
            calibration = MulticlassCalibration(float(np.exp(log_inverse_temperature)))
            right, wrong = model._compute_likelihoods(
                calibration.compute_probabilities(scores), truth
            )

            def compute_loss(log_rate: float) -> float:
                return -float(np.sum(weights * np.log(right + np.exp(log_rate) * (wrong - right))))

            log_rate = minimize_on_interval(compute_loss, *_LOG_RATE_RANGE, 0.02)
            return compute_loss(log_rate), cls(
                model.class_priors, calibration.inverse_temperature, float(np.exp(log_rate))
            )

        return fit_rate(minimize_on_interval(lambda value: fit_rate(value)[0], -5, 5, 0.01))[1]

    def fit_confusions(self, validation: ValidationScores) -> NoiseModel:
        """Fit `confusion_factors` by EM, so that similar classes raise no false alarm."""
        scores, truth, weights, *_ = validation
        if (class_count := scores.shape[1]) > _MAX_CONFUSION_CLASSES:
            return self
        probabilities = MulticlassCalibration(self.inverse_temperature).compute_probabilities(
            scores
        )
        best_classes, factors = probabilities.argmax(axis=1), np.ones((class_count, class_count))
        cells = (best_classes[:, None] * class_count + np.arange(class_count)).ravel()
        for _ in range(_CONFUSION_ROUNDS):
            model = self._replace(confusion_factors=factors)
            right_weights = weights * (1 - model.compute_error_probabilities(probabilities, truth))
            observed, expected = (
                np.bincount(cells, (right_weights[:, None] * matrix).ravel(), factors.size).reshape(
                    factors.shape
                )
                for matrix in (truth, model._apply_confusions(probabilities))
            )
            factors = (observed + _PRIOR_COUNT) / (expected / factors + _PRIOR_COUNT)
        return self._replace(confusion_factors=factors)

    def compute_error_probabilities(self, probabilities: Array, truth: Array) -> Array:
        """`truth` is the indicator matrix of the given labels."""
        right, wrong = self._compute_likelihoods(self._apply_confusions(probabilities), truth)
        return self.rate * wrong / (self.rate * wrong + (1 - self.rate) * right)

    def _apply_confusions(self, probabilities: Array) -> Array:
        if self.confusion_factors is None:
            return probabilities
        scaled = probabilities * self.confusion_factors[probabilities.argmax(axis=1)]
        return scaled / scaled.sum(axis=1, keepdims=True)

    def _compute_likelihoods(self, probabilities: Array, truth: Array) -> tuple[Array, Array]:
        """Return the probability of each given label if it is right, and if it is wrong."""
        others = (np.where(truth, 0, probabilities) / (1 - self.class_priors)).sum(axis=1)
        return probabilities[truth], others * self.class_priors[truth.argmax(axis=1)]
