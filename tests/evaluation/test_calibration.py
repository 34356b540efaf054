import numpy as np
import pytest
from scipy import optimize, special

from textcls_spark.evaluation.calibration import Sigmoid
from textcls_spark.evaluation.minimization import minimize_on_interval


@pytest.mark.parametrize(("true_slope", "scale"), [(2, 1), (-1, 1), (50, 1), (0.01, 300)])
def test_platt_scaling_reaches_scipys_optimum(true_slope, scale):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=500) * scale, rng.uniform(0.5, 2, 500)
    truth = rng.random(500) < special.expit(true_slope * x + 0.5)
    targets = np.where(truth, (truth.sum() + 1) / (truth.sum() + 2), 1 / ((~truth).sum() + 2))

    def compute_loss(parameters):
        z = parameters[0] * x + parameters[1]
        penalty = np.sum((np.array(parameters) - [1, 0]) ** 2) / 20
        return weights @ (np.logaddexp(0, z) - targets * z) + penalty

    expected = optimize.minimize(compute_loss, [1, 0], bounds=[(0.01, None), (None, None)])
    actual = Sigmoid.fit(x, truth, weights)
    assert actual.slope >= 0.01
    assert compute_loss(actual) <= expected.fun + 1e-6


@pytest.mark.parametrize(("center", "expected"), [(1.3, 1.3), (-20, -8)])
def test_golden_section_search_finds_the_minimum(center, expected):
    actual = minimize_on_interval(lambda x: abs(x - center), -8, 8, 1e-3)
    assert actual == pytest.approx(expected, abs=1e-3)
