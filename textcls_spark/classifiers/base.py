"""The protocols of trained classifiers: plain data, with one scoring method per model type."""

from typing import Protocol, runtime_checkable

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.csr_matrix import CsrMatrix


class ClassifierModel(Protocol):
    def compute_scores(self, x: CsrMatrix) -> Array:
        """Return scores [rows, classes], whose argmax is the prediction.

        Differences between scores behave like log odds.
        """
        ...


@runtime_checkable
class AdditiveModel(Protocol):
    def compute_contributions(
        self, x: CsrMatrix, first_classes: Array, second_classes: Array
    ) -> tuple[Array, Array]:
        """Decompose each row's margin of `first_classes` over `second_classes`.

        Return the contribution of each non-zero of `x`, and the constant term of each row.
        """
        ...


def get_scoring_batch_size(class_count: int) -> int:
    """Return the number of rows to score per call, which bounds the intermediate arrays."""
    return max(16, min(4096, 50_000 // class_count))


def score_in_batches(model: ClassifierModel, x: CsrMatrix, class_count: int) -> Array:
    return np.concatenate(
        [model.compute_scores(batch) for batch in x.split_rows(get_scoring_batch_size(class_count))]
    )
