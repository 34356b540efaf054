import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import accuracy_score, f1_score

from textcls_spark.evaluation import bounds
from textcls_spark.evaluation.calibration import MulticlassCalibration, ValidationScores
from textcls_spark.evaluation.label_noise import NoiseModel


def build_outcomes(is_correct, group_size=1):
    ones = np.ones(len(is_correct))
    scores = np.linspace(1, 0, len(ones))
    return bounds.Outcomes(ones, scores, np.array(is_correct, bool), ones, group_size * ones)


@pytest.mark.parametrize(("successes", "count"), [(8, 8), (59, 59), (950, 1000), (0, 5)])
def test_bounds_equal_scipys(successes, count):
    exact = binomtest(successes, count, alternative="greater").proportion_ci(0.95)
    assert bounds.compute_lower_bound(successes / count, count, 0.95) == pytest.approx(exact.low)
    wilson = binomtest(successes, count).proportion_ci(0.95, "wilson")
    assert bounds.compute_wilson_interval(successes / count, count) == pytest.approx(
        wilson, abs=1e-4
    )


@pytest.mark.parametrize(("group_size", "min_count"), [(1, 59), (3, 176)])
def test_a_precision_of_95_percent_takes_59_independent_right_decisions(group_size, min_count):
    def find_threshold(count):
        outcomes = build_outcomes([True] * count + [False] * 50, group_size)
        return outcomes.compute_precisions().find_threshold(0.95, 0.95), outcomes.scores[count - 1]

    assert find_threshold(min_count - 1)[0] is None
    threshold, expected = find_threshold(min_count)
    assert threshold == expected
    assert bounds.compute_min_sample_size(0.95, 0.95) == 59


def test_the_score_interval_matches_a_bootstrap():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 1500, p=[0.7, 0.2, 0.07, 0.03])
    predicted = np.where(rng.random(1500) < 0.8, truth, 0)
    scores = [
        (accuracy_score(*pair) + f1_score(*pair, average="macro")) / 2
        for pair in ((truth[rows], predicted[rows]) for rows in rng.integers(0, 1500, (300, 1500)))
    ]
    indicators, ones = np.eye(4, dtype=bool), np.ones(1500)
    interval = bounds.compute_score_interval(indicators[predicted], indicators[truth], ones, ones)
    assert interval == pytest.approx(np.quantile(scores, [0.025, 0.975]), abs=0.005)


def test_the_noise_model_recovers_its_parameters_and_is_calibrated():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 5))
    labels = (6 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    is_flipped = rng.random(20_000) < 0.05
    truth = np.eye(5, dtype=bool)[(labels + is_flipped * rng.integers(1, 5, 20_000)) % 5]
    validation = ValidationScores(scores, truth, np.ones(20_000))
    model = NoiseModel.fit(validation, truth.sum(axis=0)).fit_confusions(validation)
    assert (model.inverse_temperature, model.rate) == pytest.approx((6, 0.05), rel=0.1)
    probabilities = MulticlassCalibration(model.inverse_temperature).compute_probabilities(scores)
    errors = model.compute_error_probabilities(probabilities, truth)
    assert errors[errors > 0.3].mean() == pytest.approx(is_flipped[errors > 0.3].mean(), abs=0.04)
