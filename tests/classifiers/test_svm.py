from itertools import combinations

import numpy as np
import pytest
from sklearn.svm import SVC, LinearSVC

from tests import samples
from textcls_spark.classifiers import svm
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.classifiers.svm import class_scores, pruning, tiles
from textcls_spark.classifiers.svm.dag import PairwiseModel
from textcls_spark.classifiers.svm.negatives import NegativeSampler
from textcls_spark.classifiers.svm.problems import BinaryProblems
from textcls_spark.features import contingency
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.model import explanation
from textcls_spark.settings import Settings

EXACT_OPTIONS = {"gap": 1e-4, "most_rounds": 1000} | {
    "prune": 0,
    "tolerance": 1e-3,
    "balance": 0,
    "most_passes": 10_000,
}


def fit_svm(data, **options):
    return svm.LEARNER.fit(
        data,
        Settings.from_changes(
            {f"svm.{key}": value for key, value in (EXACT_OPTIONS | options).items()}
        ),
    )


def get_dense_weights(linear):
    return np.vstack([linear.weights.to_scipy().toarray(), linear.intercepts])


def compute_objective(w, x, signs, costs, power):
    return w @ w / 2 + costs @ np.maximum(1 - signs * (x @ w[:-1] + w[-1]), 0) ** power


@pytest.mark.parametrize("largest_task", [10**9, 600], ids=["single-task", "sharded"])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("loss", ["hinge", "squared-hinge"])
def test_every_pair_reaches_the_liblinear_objective(loss, intercept, largest_task):
    x, y = samples.build_tfidf_matrix(classes=3)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) / 2
    options = {"loss": loss, "intercept": intercept, "largest_task": largest_task, "c": 2}
    model = fit_svm(
        samples.build_training_set(x, y, weights), class_weights={"1": 3}, **options
    ).model
    for w, (i, j) in zip(get_dense_weights(model.svms).T, combinations(range(3), 2), strict=True):
        rows = (y == i) | (y == j)
        signs, costs = np.where(y[rows] == i, 1, -1), (weights * np.where(y == 1, 3, 1))[rows]
        oracle = LinearSVC(
            C=2,
            loss=loss.replace("-", "_"),
            fit_intercept=intercept,
            tol=1e-6,
            dual=True,
            max_iter=10**6,
        )
        oracle.fit(x[rows], signs, sample_weight=costs)
        problem = x[rows], signs, 2 * costs, 1 if loss == "hinge" else 2
        expected = compute_objective(np.append(oracle.coef_, oracle.intercept_), *problem)
        assert compute_objective(w, *problem) == pytest.approx(expected, rel=1e-3)


def test_balanced_costs_match_scikit_learn():
    x, y = samples.build_tfidf_matrix(classes=2, shares=[5, 1])
    oracle = LinearSVC(class_weight="balanced", fit_intercept=False, tol=1e-6).fit(x, y)
    actual = get_dense_weights(fit_svm(samples.build_training_set(x, y), balance=1).model.svms)
    assert -actual[:-1, 0] == pytest.approx(oracle.coef_[0], abs=0.01)


@pytest.mark.parametrize("strategy", ["one-vs-rest", "crammer-singer"])
def test_other_strategies_equal_liblinear(strategy):
    x, y = samples.build_tfidf_matrix()
    multi_class = "ovr" if strategy == "one-vs-rest" else "crammer_singer"
    oracle = LinearSVC(multi_class=multi_class, tol=1e-5, max_iter=10**6).fit(x, y)
    model = fit_svm(samples.build_training_set(x, y), strategy=strategy, intercept=True).model
    assert model.compute_scores(CsrMatrix.from_matrix(x)) == pytest.approx(
        oracle.decision_function(x), abs=0.02
    )


def test_rbf_kernel_matches_libsvm_on_concentric_classes():
    x = np.random.default_rng(0).normal(size=(600, 2))
    y = (np.linalg.norm(x, axis=1) > 1.2).astype(int)
    model = fit_svm(
        samples.build_training_set(x[:400], y[:400]), kernel="rbf", landmarks=100, intercept=True
    ).model
    matches_oracle = model.compute_scores(CsrMatrix.from_matrix(x[400:])).argmax(axis=1) == SVC(
        gamma=1
    ).fit(x[:400], y[:400]).predict(x[400:])
    assert matches_oracle.mean() > 0.97


def test_tiling_changes_no_weight():
    x, y = samples.build_tfidf_matrix()
    untiled = fit_svm(samples.build_training_set(x, y, blocks=1), one_vs_rest=1).model
    tiled = fit_svm(
        samples.build_training_set(x, y, blocks=7, task_entries=10), one_vs_rest=1
    ).model
    assert np.array_equal(get_dense_weights(untiled.svms), get_dense_weights(tiled.svms))
    assert np.array_equal(*(get_dense_weights(model.class_model) for model in (tiled, untiled)))


def test_tiling_bounds_row_replication():
    class_pairs, class_nnz = np.array(list(combinations(range(120), 2))), np.full(120, 100.0)
    planned_tiles = tiles.plan_tiles(
        BinaryProblems(class_pairs, None, class_nnz[class_pairs].sum(axis=1), None),
        class_nnz,
        6000,
        core_count=2,
    )
    assert sorted(np.concatenate(planned_tiles)) == list(range(len(class_pairs)))
    assert sum(0 in class_pairs[tile] for tile in planned_tiles) == 3
    assert max(len(np.unique(class_pairs[tile])) for tile in planned_tiles) == 60


def test_warning_lists_unconverged_pairs():
    (warning,) = fit_svm(
        samples.build_training_set(*samples.build_tfidf_matrix(classes=2)), most_passes=1
    ).warnings
    assert "0 against 1" in warning


def test_pruning_keeps_the_largest_weights():
    w = np.random.default_rng(0).normal(size=1000).astype(np.float32)
    kept_terms, _ = pruning.select_largest_weights(w, np.arange(1000, dtype=np.uint32), 0.05, 1000)
    assert 0.95 <= np.sum(w[kept_terms] ** 2) / np.sum(w**2) < 0.96
    assert np.abs(w[kept_terms]).min() >= np.abs(np.delete(w, kept_terms)).max()
    assert (
        80
        < len(pruning.select_largest_weights(w, np.arange(1000, dtype=np.uint32), 0, 100)[0])
        <= 100
    )


@pytest.mark.parametrize("order", ["distance", "accuracy"])
def test_dag_starts_with_the_most_separable_pair(order):
    y = np.repeat([0, 1, 2], 100)
    angles = np.array([0.8, 0.2, 1.4])[y] + np.random.default_rng(0).normal(0, 0.25, 300)
    model = fit_svm(
        samples.build_training_set(np.column_stack([np.cos(angles), np.sin(angles)]), y),
        order=order,
    ).model
    assert model.order[1] == 0


def test_distant_pairs_fall_back_to_centroids():
    x, y = samples.build_tfidf_matrix(purity=0.6)
    model = fit_svm(samples.build_training_set(x, y), rivals=1).model
    assert len(model.pairs) < 6
    assert (model.compute_scores(CsrMatrix.from_matrix(x)).argmax(axis=1) == y).mean() > 0.97


def predict_from_margins(margins, class_count, branch_margin=0.0, uses_voting=False):
    """Return the predictions of a `PairwiseModel` whose margins for row n are `margins[n]`."""
    pairs, zeros = (
        np.array(list(combinations(range(class_count), 2))),
        np.zeros(class_count, np.float32),
    )
    model = PairwiseModel(
        pairs,
        LinearModel.from_weights(CsrMatrix.from_matrix(margins)),
        None,
        0,
        zeros,
        None,
        np.arange(class_count),
        branch_margin,
        uses_voting,
    )
    return model.compute_scores(CsrMatrix.from_matrix(np.eye(len(margins)))).argmax(axis=1).tolist()


def test_dag_and_vote_follow_their_definitions():
    margins = np.random.default_rng(0).normal(size=(200, 10))
    tables = np.zeros((200, 5, 5))
    first, second = np.triu_indices(5, 1)
    tables[:, first, second] = margins
    tables -= tables.transpose(0, 2, 1)
    expected = []
    for table in tables:
        candidates = list(range(5))
        while len(candidates) > 1:
            candidates.pop(-1 if table[candidates[0], candidates[-1]] > 0 else 0)
        expected += candidates
    assert (
        predict_from_margins(margins, 5)
        == expected
        == predict_from_margins(margins, 5, branch_margin=1e-9)
    )
    votes = (tables > 0).sum(axis=2) + tables.sum(axis=2) / 100
    assert predict_from_margins(margins, 5, uses_voting=True) == votes.argmax(axis=1).tolist()


def test_branch_margin_recovers_a_class_eliminated_by_a_small_margin():
    margins = np.array([[2.0, -0.05, 1.0]])  # for the pairs (0, 1), (0, 2) and (1, 2)
    assert (
        predict_from_margins(margins, 3),
        predict_from_margins(margins, 3, branch_margin=0.1),
    ) == ([1], [0])


def test_pruning_by_the_weight_limit_is_reported():
    texts, labels = samples.generate_documents(200)
    (warning,) = samples.train_in_memory(texts, labels, {"svm.most_weights": 30}).metadata[
        "warnings"
    ]
    assert "svm.most_weights=30 pruned up to" in warning
    assert samples.train_in_memory(texts, labels).metadata["warnings"] == []


def test_sampled_negatives_estimate_every_row_with_weight_one():
    x, y = samples.build_tfidf_matrix(4000, classes=4)
    data = samples.build_training_set(x, y, blocks=1)
    cosines = class_scores.build_cosine_model(data.profile.centroids)
    sampler = NegativeSampler(cosines, np.array([1, 1 / 2, 1 / 3]), seed=0)
    weights = sampler.sample_negatives(data.blocks.collect()[0]).to_scipy().toarray()
    scores = cosines.compute_scores(CsrMatrix.from_matrix(x))
    scores[np.arange(len(y)), y] = -np.inf
    by_rank = np.take_along_axis(weights, np.argsort(-scores), axis=1)
    assert by_rank.mean(axis=0) == pytest.approx([1, 1, 1, 0], abs=0.06)
    assert (by_rank > 0).mean(axis=0) == pytest.approx([1, 1 / 2, 1 / 3, 0], abs=0.03)


def test_the_blend_adds_liblinears_one_vs_rest_scores():
    x, y = samples.build_tfidf_matrix(classes=3)  # With three classes, every negative is sampled.
    model = fit_svm(samples.build_training_set(x, y), one_vs_rest=2).model
    expected = 2 * LinearSVC(tol=1e-6).fit(x, y).decision_function(x)
    assert model.compute_margins(CsrMatrix.from_matrix(x)).blend == pytest.approx(
        expected, abs=0.02
    )


def test_validation_scores_the_blend_that_the_model_stores():
    x, y = samples.build_tfidf_matrix()
    changes = {"svm.one_vs_rest": 1, "svm.bayes": 0.6, "svm.rivals": 1}
    data, settings = samples.build_training_set(x, y), Settings.from_changes(changes)
    shared, _ = svm.fit_variants(data, [settings, settings])
    rows = CsrMatrix.from_matrix(x)
    assert shared.model.compute_scores(rows) == pytest.approx(
        svm.LEARNER.fit(data, settings).model.compute_scores(rows), abs=1e-4
    )


def test_the_model_keeps_a_bounded_number_of_counts(monkeypatch):
    for module in (contingency, class_scores, explanation):
        monkeypatch.setattr(module, "MAX_MODEL_CELLS", 90)
    model = samples.train_in_memory(*samples.generate_documents(400))
    assert len(model.vectorizer.vocabulary.cells.classes) == 90
    assert samples.compute_accuracy(model, *samples.generate_documents(200, seed=1)) > 0.93
    top_term = model.describe()["top_terms"]["体育"][0]
    assert (top_term["term"] in samples.WORDS["体育"], top_term["ig"]) == (True, None)
