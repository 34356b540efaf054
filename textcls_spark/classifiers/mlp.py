"""The multi-layer perceptron model and its learner: cross-entropy loss, mini-batch AdaGrad.

With several shards, each runs one pass from the same weights, and the results are averaged.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace, fit_separately
from textcls_spark.classifiers.shards import build_shards, check_dense_size, count_shards
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet, sum_tuples
from textcls_spark.jit import compile_kernel
from textcls_spark.settings import Settings

_BATCH_SIZE = 32
_MIN_STEPS = 300  # A tiny corpus needs more passes.


@dataclass(frozen=True, eq=False)
class MlpModel:
    weights: tuple[Array, ...]  # [inputs, outputs] for each layer
    biases: tuple[Array, ...]

    def compute_scores(self, x: CsrMatrix) -> Array:
        return self.compute_activations(x)[-1]

    def compute_activations(self, x: CsrMatrix) -> list[Array]:
        """Return the output of each layer."""
        outputs = [x.multiply_dense(self.weights[0]) + self.biases[0]]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            np.maximum(outputs[-1], 0, out=outputs[-1])
            outputs.append(outputs[-1] @ weights + biases)
        return outputs


def fit_mlp(data: TrainingSet, settings: Settings) -> FitResult:
    options, rng = settings.mlp, np.random.default_rng(settings.classifier.seed)
    check_dense_size(data, options.hidden[0])
    layer_shapes = list(pairwise((data.feature_count, *options.hidden, data.class_count)))
    init_scales = [0.02, *(math.sqrt(2 / input_count) for input_count, _ in layer_shapes[1:])]
    weights = [
        scale * rng.standard_normal(shape, np.float32)
        for scale, shape in zip(init_scales, layer_shapes, strict=True)
    ]
    biases = [np.zeros(output_count, np.float32) for _, output_count in layer_shapes]
    # AdaGrad's sums of squared gradients; the first layer has one per term.
    squared_gradients = [
        np.zeros(data.feature_count, np.float32),
        *map(np.zeros_like, weights[1:] + biases),
    ]
    pass_count = max(
        options.passes, math.ceil(_MIN_STEPS * _BATCH_SIZE / data.statistics.document_count)
    )
    shard_count = count_shards(data, settings)
    round_count, blocks = (
        (pass_count, build_shards(data, shard_count).cache())
        if shard_count > 1
        else (1, build_shards(data, 1))
    )
    state: tuple[Any, ...] = (*weights, *biases, *squared_gradients)
    for _ in range(round_count):
        train_shard = partial(
            _train_shard, state, options.rate, pass_count // round_count, int(rng.integers(2**31))
        )
        *state_sums, fitted_count = blocks.map(train_shard).tree_reduce(sum_tuples)
        state = tuple(state_sum / fitted_count for state_sum in state_sums)
    return FitResult(_build_model(state))


LEARNER = Learner(
    fit_separately(fit_mlp),
    lambda settings, statistics: SearchSpace(relative_cost=100),
    {"selection.terms": 100_000},
)


def _build_model(state: tuple[Array, ...]) -> MlpModel:
    layer_count = len(state) // 4
    return MlpModel(state[:layer_count], state[layer_count : 2 * layer_count])


def _train_shard(
    initial_state: tuple[Array, ...],
    learning_rate: float,
    pass_count: int,
    seed: int,
    shard: Examples,
) -> tuple[Array | int, ...]:
    state, rng = tuple(array.copy() for array in initial_state), np.random.default_rng(seed)
    for _ in range(pass_count):
        x, rows = shard.take_rows(rng.permutation(shard.x.row_count))
        for start in range(0, x.row_count, _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            _train_batch(
                state,
                learning_rate,
                x.slice_rows(start, start + _BATCH_SIZE),
                rows.labels[batch],
                rows.weights[batch],
            )
    return (*state, 1)


def _train_batch(
    state: tuple[Array, ...], learning_rate: float, x: CsrMatrix, labels: Array, row_weights: Array
) -> None:
    model = _build_model(state)
    activations, layer_count = model.compute_activations(x), len(model.weights)
    deltas = np.exp(activations[-1] - activations[-1].max(axis=1, keepdims=True))
    deltas /= deltas.sum(axis=1, keepdims=True)
    deltas[np.arange(x.row_count), labels] -= 1
    deltas *= row_weights[:, None]
    for layer in range(layer_count - 1, -1, -1):
        gradients = {layer_count + layer: deltas.sum(axis=0)}
        if layer:
            gradients[layer] = activations[layer - 1].T @ deltas
            deltas = deltas @ model.weights[layer].T * (activations[layer - 1] > 0)
        for state_index, gradient in gradients.items():
            squared_gradients = state[2 * layer_count + state_index]
            squared_gradients += gradient**2
            state[state_index][...] -= (
                learning_rate * gradient / (np.sqrt(squared_gradients) + 1e-6)
            )
    _update_input_weights(
        x, deltas, np.square(deltas).mean(axis=1), learning_rate, state[0], state[2 * layer_count]
    )


@compile_kernel
def _update_input_weights(
    x: CsrMatrix,
    deltas: Array,
    squared_deltas: Array,
    learning_rate: float,
    w: Array,
    squared_gradients: Array,
) -> None:
    for row in range(len(deltas)):
        for nz_index in range(x.offsets[row], x.offsets[row + 1]):
            term, value = x.indices[nz_index], x.values[nz_index]
            squared_gradients[term] += value * value * squared_deltas[row]
            step_size = np.float32(
                learning_rate * value / math.sqrt(squared_gradients[term] + 1e-6)
            )
            weights, row_deltas = w[term], deltas[row]
            for unit in range(len(weights)):
                weights[unit] -= step_size * row_deltas[unit]
