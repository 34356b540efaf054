"""Two small convex minimisers. Importing SciPy's takes a fifth of a small job."""

import math
from collections.abc import Callable

import numpy as np

from textcls_spark.arrays import Array

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_MAX_NEWTON_STEPS, _MAX_HALVINGS = 100, 40
_RELATIVE_TOLERANCE = 1e-10


def minimize_on_interval(
    compute_loss: Callable[[float], float], low: float, high: float, tolerance: float
) -> float:
    """Return the minimiser of a unimodal function, by golden-section search."""
    left, right = high - _GOLDEN_RATIO * (high - low), low + _GOLDEN_RATIO * (high - low)
    left_loss, right_loss = compute_loss(left), compute_loss(right)
    while high - low > 2 * tolerance:
        if left_loss <= right_loss:
            high, right, right_loss = right, left, left_loss
            left_loss = compute_loss(left := high - _GOLDEN_RATIO * (high - low))
        else:
            low, left, left_loss = left, right, right_loss
            right_loss = compute_loss(right := low + _GOLDEN_RATIO * (high - low))
    return (low + high) / 2


def minimize_by_newton(
    compute_objective: Callable[[Array], tuple[float, Array, Array]], start: Array
) -> Array:
    """Return the minimiser of a strictly convex function, given its value, gradient and Hessian."""
    point, (loss, gradient, hessian) = start, compute_objective(start)
    for _ in range(_MAX_NEWTON_STEPS):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step <= _RELATIVE_TOLERANCE * max(abs(loss), 1):
            break
        for _ in range(_MAX_HALVINGS):
            if (objective := compute_objective(point - step))[0] < loss:
                break
            step = step / 2
        else:
            break
        point, (loss, gradient, hessian) = point - step, objective
    return point
