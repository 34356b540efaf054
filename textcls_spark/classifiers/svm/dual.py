"""A linear SVM by dual coordinate descent with shrinking.

Hsieh, Chang, Lin, Keerthi and Sundararajan, "A Dual Coordinate Descent Method for Large-scale
Linear SVM", ICML 2008, algorithm 3. With rows x_i, signs y_i and costs C_i it minimises

    (w.w + b^2) / 2 + sum_i C_i max(0, 1 - y_i (w.x_i + b))^p        p = 1 (hinge) or 2

through the dual variables alpha_i, keeping w = sum_i alpha_i y_i x_i. As in LIBLINEAR, the
intercept b is the weight of a constant feature, and is regularised.
"""

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.jit import compile_inline, compile_inline_fastmath, compile_kernel, prefetch_item

_PREFETCH_DISTANCE = 4  # rows
_MAX_SHRINKING_GRADIENT = 0.1  # LIBLINEAR has no cap, and takes about two more full passes.


class DualProblem(NamedTuple):
    """A subset of the rows of a shared matrix. Each array has one element per row."""

    rows: Array
    signs: Array
    costs: Array
    squared_norms: Array  # x_i.x_i
    is_dense: bool = False  # whether every row has every column, in order


class SolverOptions(NamedTuple):
    is_squared: bool
    min_alpha: float  # 0, or minus infinity to penalize margins above 1 too (least squares)
    intercept: bool
    tolerance: float
    max_passes: int
    seed: int


def solve_dual(
    x: CsrMatrix, problem: DualProblem, options: SolverOptions, alphas: Array, w: Array
) -> bool:
    """Optimize `alphas` and `w` in place, and return whether they converged.

    `w` is float32 and ends with b. Both start at 0, or from the solution for lower costs.
    """
    return _run_coordinate_descent(
        x, problem, options, alphas, w, np.flatnonzero(problem.costs > 0)
    )


def compute_margins(x: CsrMatrix, problem: DualProblem, w: Array) -> Array:
    """Return y_i (w.x_i + b) for each row."""
    margins = np.empty(len(problem.rows))
    _fill_margins(x, problem, w, margins)
    return margins


def estimate_leave_one_out_accuracy(
    x: CsrMatrix, problem: DualProblem, alphas: Array, w: Array
) -> float:
    """Return the fraction of rows classified correctly without their own contribution to `w`."""
    is_correct = compute_margins(x, problem, w) > alphas * problem.squared_norms
    return int(is_correct.sum()) / max(len(alphas), 1)


@compile_kernel
def _fill_margins(x: CsrMatrix, problem: DualProblem, w: Array, margins: Array) -> None:
    for i in range(len(margins)):
        margins[i] = problem.signs[i] * _compute_margin(x, problem, i, w)


@compile_kernel
def _run_coordinate_descent(
    x: CsrMatrix,
    problem: DualProblem,
    options: SolverOptions,
    alphas: Array,
    w: Array,
    order: Array,
) -> bool:
    active_count, rng_state = len(order), options.seed
    # A row at a bound is shrunk beyond these: the last pass's extreme projected gradients, capped.
    upper_threshold, lower_threshold = _MAX_SHRINKING_GRADIENT, -np.inf
    for _ in range(options.max_passes):
        is_full_pass = active_count == len(order)
        rng_state = _shuffle_prefix(order, active_count, rng_state)
        max_gradient, min_gradient, position = 0.0, 0.0, 0
        while position < active_count:
            if position + 3 * _PREFETCH_DISTANCE < active_count:
                _prefetch_rows(x, problem, alphas, order, position)
            i = order[position]
            diagonal = 0.5 / problem.costs[i] if options.is_squared else 0.0
            upper_bound = np.inf if options.is_squared else problem.costs[i]
            gradient = (
                problem.signs[i] * _compute_margin(x, problem, i, w) - 1 + diagonal * alphas[i]
            )
            at_lower_bound, at_upper_bound = (
                alphas[i] == options.min_alpha,
                alphas[i] == upper_bound,
            )
            if (at_lower_bound and gradient > upper_threshold) or (
                at_upper_bound and gradient < lower_threshold
            ):
                active_count -= 1
                order[position], order[active_count] = order[active_count], i
                continue
            position += 1
            if (at_lower_bound and gradient >= 0) or (at_upper_bound and gradient <= 0):
                continue
            max_gradient, min_gradient = max(max_gradient, gradient), min(min_gradient, gradient)
            curvature = max(problem.squared_norms[i] + options.intercept + diagonal, 1e-12)
            alpha = min(max(alphas[i] - gradient / curvature, options.min_alpha), upper_bound)
            _add_row(x, problem, i, (alpha - alphas[i]) * problem.signs[i], options, w)
            alphas[i] = alpha
        if max_gradient - min_gradient > options.tolerance:
            upper_threshold = _MAX_SHRINKING_GRADIENT
            if max_gradient > 0:
                upper_threshold = min(max_gradient, upper_threshold)
            lower_threshold = min_gradient if min_gradient < 0 else -np.inf
        elif not is_full_pass:  # Recheck the rows that shrinking removed.
            active_count = len(order)
        else:
            return True
    return False


@compile_inline
def _prefetch_rows(
    x: CsrMatrix, problem: DualProblem, alphas: Array, order: Array, position: int
) -> None:
    """Prefetch upcoming rows: the order is random, and each row needs three dependent loads."""
    i = order[position + 3 * _PREFETCH_DISTANCE]
    for array in (problem.signs, problem.costs, problem.squared_norms, alphas):
        prefetch_item(array, i)
    prefetch_item(problem.rows, i)
    prefetch_item(x.offsets, problem.rows[order[position + 2 * _PREFETCH_DISTANCE]])
    start = x.offsets[problem.rows[order[position + _PREFETCH_DISTANCE]]]
    for nz_index in range(start, start + 64, 16):
        prefetch_item(x.indices, nz_index)
        prefetch_item(x.values, nz_index)


@compile_inline
def _compute_margin(x: CsrMatrix, problem: DualProblem, i: int, w: Array) -> float:
    """Return w.x_i + b.

    Two accumulators hide the latency of addition, in the same order on every processor.
    """
    start, end = x.offsets[problem.rows[i]], x.offsets[problem.rows[i] + 1]
    indices, values = x.indices[start:end], x.values[start:end]
    if problem.is_dense:
        return float(_compute_dense_dot(values, w) + w[-1])
    even_sum = odd_sum = np.float32(0)
    for pair in range(len(indices) // 2):
        even_sum += w[indices[2 * pair]] * values[2 * pair]
        odd_sum += w[indices[2 * pair + 1]] * values[2 * pair + 1]
    if len(indices) % 2:
        even_sum += w[indices[-1]] * values[-1]
    return float(even_sum + odd_sum + w[-1])


@compile_inline_fastmath
def _compute_dense_dot(values: Array, w: Array) -> np.float32:
    total = np.float32(0)
    for column in range(len(values)):
        total += values[column] * w[column]
    return total


@compile_inline
def _add_row(
    x: CsrMatrix, problem: DualProblem, i: int, scale: float, options: SolverOptions, w: Array
) -> None:
    start, end = x.offsets[problem.rows[i]], x.offsets[problem.rows[i] + 1]
    factor, indices, values = np.float32(scale), x.indices[start:end], x.values[start:end]
    if problem.is_dense:
        for column in range(len(values)):
            w[column] += factor * values[column]
    else:
        for nz_index in range(len(values)):
            w[indices[nz_index]] += factor * values[nz_index]
    if options.intercept:
        w[-1] += factor


@compile_inline
def _shuffle_prefix(order: Array, size: int, rng_state: int) -> int:
    """Shuffle `order[:size]` by Fisher-Yates, and return the new `rng_state`.

    The generator is Knuth's linear congruential generator.
    """
    for position in range(size - 1):
        rng_state = rng_state * 6364136223846793005 + 1442695040888963407
        swap_index = position + ((rng_state >> 33 & 0x7FFFFFFF) * (size - position) >> 31)
        order[position], order[swap_index] = order[swap_index], order[position]
    return rng_state
