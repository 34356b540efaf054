"""The Crammer-Singer multi-class SVM, solved by the sequential dual method.

Keerthi, Sundararajan, Chang, Hsieh and Lin, "A Sequential Dual Method for Large Scale Multi-Class
Linear SVMs", KDD 2008. It minimises

    sum_m w_m.w_m / 2 + sum_i C_i max_m ([m != y_i] + w_m.x_i - w_y_i.x_i)

keeping w_m = sum_i alpha_im x_i, where sum_m alpha_im = 0 and alpha_im <= C_i [m = y_i].
"""

from functools import partial

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.learner import FitResult
from textcls_spark.classifiers.shards import average_linear_models, count_shards
from textcls_spark.classifiers.svm.problems import get_class_weights
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.settings import Settings


def fit_crammer_singer(data: TrainingSet, settings: Settings) -> FitResult:
    svm, weight_sums = settings.svm, np.maximum(data.statistics.class_weight_sums, 1e-12)
    costs = (
        svm.c
        * get_class_weights(data.labels, svm)
        * (weight_sums.mean() / weight_sums) ** svm.balance
    )
    shard_count = count_shards(data, settings)
    # Costs are scaled by `shard_count`, so that each shard approximates the full objective.
    return FitResult(
        average_linear_models(
            data, shard_count, partial(_train_shard, costs * shard_count, settings)
        )
    )


def _train_shard(class_costs: Array, settings: Settings, shard: Examples) -> Array:
    (x, rows), svm, class_count = shard, settings.svm, len(class_costs)
    rng, bias = np.random.default_rng(settings.classifier.seed), float(svm.intercept)
    costs, squared_norms = class_costs[rows.labels] * rows.weights, x.compute_squared_norms() + bias
    alphas, w = (
        np.zeros((x.row_count, class_count)),
        np.zeros((x.column_count + 1, class_count), np.float32),
    )
    all_rows = active = np.flatnonzero((costs > 0) & (squared_norms > 0))
    violations, scratch = (
        np.zeros(x.row_count),
        (np.empty(class_count, np.float32), np.empty(class_count)),
    )
    for _ in range(svm.most_passes):
        order = rng.permutation(active)
        _run_pass(
            x, rows.labels, costs, squared_norms, bias, order, alphas, w, violations, *scratch
        )
        if violations[active].max(initial=0) > svm.tolerance:
            active = active[violations[active] > 0]  # Most rows are far from any margin.
        elif len(active) < len(all_rows):
            active = all_rows
        else:
            break
    return w


@compile_kernel
def _run_pass(
    x: CsrMatrix,
    labels: Array,
    costs: Array,
    squared_norms: Array,
    bias: float,
    order: Array,
    alphas: Array,
    w: Array,
    violations: Array,
    gradient: Array,
    targets: Array,
) -> None:
    for row in order:
        label, alpha = labels[row], alphas[row]
        _compute_gradient(x, row, label, w, gradient)
        max_gradient, min_gradient = -np.inf, np.inf
        for m in range(len(alpha)):
            slack = costs[row] * (m == label) - alpha[m]
            max_gradient = max(max_gradient, gradient[m])
            min_gradient = min(min_gradient, gradient[m] if slack > 0 else np.inf)
            targets[m] = slack + gradient[m] / squared_norms[row]
        violations[row] = max_gradient - min_gradient
        if violations[row] > 0:
            threshold = _find_simplex_threshold(targets, costs[row])
            for m in range(len(alpha)):
                new_alpha = costs[row] * (m == label) - max(targets[m] - threshold, 0.0)
                if new_alpha != alpha[m]:
                    _add_row(x, row, m, new_alpha - alpha[m], bias, w)
                    alpha[m] = new_alpha


@compile_inline
def _compute_gradient(x: CsrMatrix, row: int, label: int, w: Array, gradient: Array) -> None:
    for m in range(len(gradient)):
        gradient[m] = w[x.column_count, m] + (m != label)
    for nz_index in range(x.offsets[row], x.offsets[row + 1]):
        weights, value = w[x.indices[nz_index]], x.values[nz_index]
        for m in range(len(gradient)):
            gradient[m] += weights[m] * value


@compile_inline
def _find_simplex_threshold(values: Array, target_sum: float) -> float:
    """Return t with sum(max(values - t, 0)) == `target_sum` (Michelot's simplex projection)."""
    threshold = -np.inf
    while True:
        excess, active_count = -target_sum, 0
        for value in values:
            if value > threshold:
                excess, active_count = excess + value, active_count + 1
        if not active_count or excess / active_count <= threshold:
            return threshold
        threshold = excess / active_count


@compile_inline
def _add_row(x: CsrMatrix, row: int, m: int, step_size: float, bias: float, w: Array) -> None:
    for nz_index in range(x.offsets[row], x.offsets[row + 1]):
        w[x.indices[nz_index], m] += step_size * x.values[nz_index]
    w[x.column_count, m] += step_size * bias
