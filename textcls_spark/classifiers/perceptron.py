"""The averaged multi-class perceptron (Collins, 2002), which updates only on an error."""

from functools import partial

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace, fit_separately
from textcls_spark.classifiers.shards import average_linear_models, count_shards
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.settings import Settings


def fit_perceptron(data: TrainingSet, settings: Settings) -> FitResult:
    train_shard = partial(
        _train_shard, data.class_count, settings.perceptron.passes, settings.classifier.seed
    )
    return FitResult(average_linear_models(data, count_shards(data, settings), train_shard))


LEARNER = Learner(
    fit_separately(fit_perceptron),
    lambda settings, statistics: SearchSpace(relative_cost=statistics.class_count),
)


def _train_shard(class_count: int, pass_count: int, seed: int, shard: Examples) -> Array:
    (x, rows), rng = shard, np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(x.row_count) for _ in range(pass_count)])
    w, averaged_w = np.zeros((2, x.column_count + 1, class_count), np.float32)
    _run_updates(
        x, rows.labels, rows.weights, order, w, averaged_w, np.empty(class_count, np.float32)
    )
    return averaged_w


@compile_kernel
def _run_updates(
    x: CsrMatrix,
    labels: Array,
    weights: Array,
    order: Array,
    w: Array,
    averaged_w: Array,
    scores: Array,
) -> None:
    """Process the rows in `order`, weighting updates to `averaged_w` by the remaining steps."""
    for step, row in enumerate(order):
        competitor = _find_top_competitor(x, row, labels[row], w, scores)
        if scores[competitor] >= scores[labels[row]]:
            _update_weights(x, row, labels[row], competitor, weights[row], w)
            _update_weights(
                x, row, labels[row], competitor, weights[row] * (1 - step / len(order)), averaged_w
            )


@compile_inline
def _find_top_competitor(x: CsrMatrix, row: int, label: int, w: Array, scores: Array) -> int:
    for class_index in range(len(scores)):
        scores[class_index] = 0
    for nz_index in range(x.offsets[row], x.offsets[row + 1]):
        weights, value = w[x.indices[nz_index]], x.values[nz_index]
        for class_index in range(len(scores)):
            scores[class_index] += weights[class_index] * value
    competitor = int(label == 0)
    for class_index in range(len(scores)):
        if class_index != label and scores[class_index] > scores[competitor]:
            competitor = class_index
    return competitor


@compile_inline
def _update_weights(
    x: CsrMatrix, row: int, label: int, competitor: int, step_size: float, w: Array
) -> None:
    for nz_index in range(x.offsets[row], x.offsets[row + 1]):
        w[x.indices[nz_index], label] += step_size * x.values[nz_index]
        w[x.indices[nz_index], competitor] -= step_size * x.values[nz_index]
