"""A model's predictions for a batch of documents."""

from typing import NamedTuple

from textcls_spark.arrays import Array

STATUSES = ("ok", "review", "empty", "no_known_terms", "too_long")
OK, REVIEW, EMPTY, NO_KNOWN_TERMS, TOO_LONG = range(len(STATUSES))
LOW_CONFIDENCE = 0.7


class Predictions(NamedTuple):
    """The `outputs` axis has the classes, followed in a hierarchy by their ancestors."""

    status: Array
    best_classes: Array  # the most probable class at any confidence; undefined unless `is_scored`
    predicted: Array  # [documents, outputs] the prediction
    confidence: Array
    probabilities: Array  # [documents, outputs] scaled by `on_topic`, as `confidence` is
    on_topic: Array  # the probability that the document belongs to any class

    @property
    def conditional_probabilities(self) -> Array:
        """The probabilities given that the document belongs to a class."""
        return self.probabilities / self.on_topic[:, None]

    @property
    def is_scored(self) -> Array:
        return self.status <= REVIEW
