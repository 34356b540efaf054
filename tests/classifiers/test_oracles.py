"""Compare the classifiers with scikit-learn's, or with their definitions."""

import numpy as np
import pytest
from sklearn import ensemble, naive_bayes
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize
from sklearn.tree import DecisionTreeClassifier

from tests import samples
from textcls_spark.classifiers.learners import get_learner
from textcls_spark.features import keywords
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.lsi import compute_basis
from textcls_spark.progress import StageTimer
from textcls_spark.settings import Settings
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.training import pipeline

X, Y = samples.build_tfidf_matrix(400)
TEST_X, TEST_Y = samples.build_tfidf_matrix(400, seed=1)


def fit_model(name, x=X, y=Y, **options):
    changes = {key.replace("__", "."): value for key, value in options.items()}
    settings = Settings.from_changes({"classifier.name": name, **changes})
    return get_learner(settings).fit(samples.build_training_set(x, y), settings).model


def fit_and_score(name, test_x=TEST_X, **options):
    return fit_model(name, **options).compute_scores(CsrMatrix.from_matrix(test_x))


def center_rows(scores):
    return scores - scores.mean(axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["multinomial", "complement", "bernoulli"])
def test_naive_bayes_matches_scikit_learn(kind):
    oracle = getattr(naive_bayes, f"{kind.capitalize()}NB")(alpha=0.3).fit(X, Y)
    actual = fit_and_score("naive-bayes", naive_bayes__kind=kind, naive_bayes__alpha=0.3)
    assert center_rows(actual) == pytest.approx(
        center_rows(oracle.predict_log_proba(TEST_X)), abs=1e-3
    )


def test_em_improves_accuracy_with_unlabelled_text():
    texts, labels = samples.generate_documents(1500)
    partial_labels = [label if index < 24 else None for index, label in enumerate(labels)]
    test_set = samples.generate_documents(600, seed=1)
    changes = {"classifier.name": "naive-bayes", "naive_bayes.alpha": 0.1}
    without_em = samples.train_in_memory(texts[:24], labels[:24], changes)
    with_em = samples.train_in_memory(
        texts, partial_labels, {**changes, "naive_bayes.unlabelled_weight": 0.1}
    )
    assert (
        samples.compute_accuracy(with_em, *test_set)
        > samples.compute_accuracy(without_em, *test_set) + 0.03
    )
    assert "measure_without_unlabelled" in with_em.metadata["validation"]


def test_centroid_scores_are_cosines():
    means = normalize(np.vstack([np.asarray(X[label == Y].mean(axis=0)) for label in range(4)]))
    assert fit_and_score("centroid") == pytest.approx(TEST_X @ means.T, abs=1e-5)


@pytest.mark.parametrize("k", [1, 7, 400])
@pytest.mark.parametrize("shard_nnz", [10**6, 900])
@pytest.mark.parametrize("zero_threshold", [0, 0.01], ids=["dense", "sparse"])
def test_knn_matches_scikit_learn(k, shard_nnz, zero_threshold):
    x, test_x = np.maximum(np.random.default_rng(0).random((2, 400, 20)) ** 4 - zero_threshold, 0)
    oracle = KNeighborsClassifier(k, metric="cosine", weights=lambda distance: 1 - distance).fit(
        x, Y
    )
    actual = fit_and_score("knn", test_x, x=x, knn__k=k, classifier__shard_entries=shard_nnz)
    assert actual == pytest.approx(oracle.predict_proba(test_x), abs=1e-4)


def test_knn_tie_breaking_is_independent_of_sharding():
    x = np.tile(np.eye(4), (100, 1))
    unsharded, sharded = (
        fit_and_score("knn", x[:4], x=x, classifier__shard_entries=shard_nnz)
        for shard_nnz in (400, 30)
    )
    assert unsharded == pytest.approx(sharded)


@pytest.mark.parametrize("largest_task", [10**9, 600])
def test_least_squares_matches_ridge_regression(largest_task):
    def append_ones(x):
        return np.column_stack([x.toarray(), np.ones(x.shape[0])])

    oracle = Ridge(0.7, fit_intercept=False).fit(append_ones(X), 2 * np.eye(4)[Y] - 1)
    actual = fit_and_score(
        "least-squares",
        least_squares__ridge=0.7,
        svm__tolerance=1e-4,
        svm__prune=0,
        svm__largest_task=largest_task,
        svm__gap=1e-6,
        svm__most_rounds=300,
    )
    assert actual == pytest.approx(oracle.predict(append_ones(TEST_X)), abs=0.01)


def test_perceptron_follows_its_definition():
    order = np.argsort(Y, kind="stable")
    x, y = X.toarray()[order] + np.random.default_rng(1).random(X.shape) / 9, Y[order]
    w, w_sum = np.zeros((2, x.shape[1], 4))
    for row in np.random.default_rng(0).permutation(len(y)):
        competitor = np.where(np.arange(4) == y[row], -np.inf, x[row] @ w).argmax()
        if x[row] @ w[:, competitor] >= x[row] @ w[:, y[row]]:
            w[:, y[row]] += x[row]
            w[:, competitor] -= x[row]
        w_sum += w
    assert fit_and_score("perceptron", x=x, y=y, perceptron__passes=1) == pytest.approx(
        TEST_X @ w_sum / len(y), abs=1e-3
    )


def test_mlp_learns_a_nonlinear_boundary():
    x = np.random.default_rng(0).normal(size=(900, 2))
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    oracle = MLPClassifier((64,), solver="lbfgs", max_iter=2000, random_state=0).fit(
        x[:600], y[:600]
    )
    actual = fit_and_score("mlp", x[600:], x=x[:600], y=y[:600], mlp__passes=40).argmax(axis=1)
    assert (actual == y[600:]).mean() > oracle.score(x[600:], y[600:]) - 0.05


def test_id3_splits_match_scikit_learn():
    oracle = DecisionTreeClassifier(criterion="entropy", max_depth=2).fit(X > 0, Y)
    tree = fit_model("tree", tree__kind="id3", tree__deepest=2, tree__smallest_leaf=1)
    assert tree.terms[0] == oracle.tree_.feature[0]
    assert np.array_equal(
        tree.compute_scores(CsrMatrix.from_matrix(X)).argmax(axis=1), oracle.predict(X > 0)
    )


def test_every_split_maximizes_the_gain_at_its_node():
    tree, is_present = fit_model("tree", tree__kind="id3", tree__smallest_leaf=1), (X > 0).toarray()
    stack = [(0, np.arange(len(Y)))]
    while stack:
        node, rows = stack.pop()
        if tree.children[node, 0] >= 0:
            oracle = DecisionTreeClassifier(criterion="entropy", max_depth=1)
            best_term = oracle.fit(is_present[rows], Y[rows]).tree_.feature[0]
            gains = [
                mutual_info_score(Y[rows], is_present[rows, term])
                for term in (tree.terms[node], best_term)
            ]
            assert gains[0] == pytest.approx(gains[1])
            passes_split = is_present[rows, tree.terms[node]]
            stack += zip(
                tree.children[node], (rows[~passes_split], rows[passes_split]), strict=True
            )
        else:
            assert len(set(Y[rows])) == 1


def test_tree_tolerates_rounding_errors_in_weight_sums():
    weights = 1 + np.random.default_rng(0).random(len(Y)) / 3
    settings = Settings.from_changes(
        {"classifier.name": "tree", "tree.kind": "id3", "tree.smallest_leaf": 1}
    )
    tree = get_learner(settings).fit(samples.build_training_set(X, Y, weights), settings).model
    assert np.array_equal(tree.compute_scores(CsrMatrix.from_matrix(X)).argmax(axis=1), Y)


def test_windowing_reaches_zero_training_error():
    scores = fit_and_score("tree", X, tree__kind="id3", tree__window=0.1, tree__smallest_leaf=1)
    assert np.array_equal(scores.argmax(axis=1), Y)


def test_c45_finds_a_threshold_and_prunes_noise():
    rng = np.random.default_rng(0)
    x = rng.random((800, 3)) + 0.01
    y = (x[:, 1] > np.median(x[:, 1])) ^ (rng.random(800) < 0.05)
    tree = fit_model("tree", x=x, y=y.astype(int))
    assert (tree.terms[0], tree.thresholds[0]) == (1, pytest.approx(0.5, abs=0.05))
    assert (tree.children[tree.children[0]] == -1).all()


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("bagging", ensemble.BaggingClassifier), ("boosting", ensemble.AdaBoostClassifier)],
)
def test_tree_ensembles_match_scikit_learn(name, oracle):
    base = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=5)
    oracle_accuracy = oracle(base, n_estimators=10, random_state=0).fit(X, Y).score(TEST_X, TEST_Y)
    ensemble_accuracy, tree_accuracy = (
        (fit_and_score(classifier_name).argmax(axis=1) == TEST_Y).mean()
        for classifier_name in (name, "tree")
    )
    assert ensemble_accuracy > max(oracle_accuracy - 0.04, tree_accuracy)


def test_voting_predicts_the_majority_class():
    model = fit_model("voting", ensemble__members="centroid,tree,knn")
    first, second, third = (
        member.compute_scores(CsrMatrix.from_matrix(TEST_X)).argmax(axis=1)
        for member in model.members
    )
    has_majority = (first == second) | (first == third) | (second == third)
    majority = np.where(second == third, second, first)
    assert np.array_equal(
        model.compute_scores(CsrMatrix.from_matrix(TEST_X)).argmax(axis=1)[has_majority],
        majority[has_majority],
    )


def test_keywords_need_no_training_set_and_are_not_segmented():
    settings = Settings.from_changes(
        {"classifier.name": "keywords", "keywords.words": {"云": ["云原生", "K8S"], "食": "火锅"}}
    )
    analyzer = Analyzer(user_dictionary=keywords.build_dictionary_entries(settings))
    corpus = pipeline.build_keyword_corpus(analyzer, settings)
    model = pipeline.train_pipeline(corpus, settings, StageTimer())
    assert model.predict(["我们用云原生和k8s，吃火锅", "吃火锅", "今天下雨"]) == ["云", "食", None]


def test_feature_selection_retains_keywords():
    changes = {
        "keywords.words": {"体育": ["今天", "未见之词"]},
        "selection.terms": 3,
        "tuning.folds": 0,
    }
    assert {"今天", "未见之词"} < set(
        samples.train_in_memory(
            *samples.generate_documents(100), changes
        ).vectorizer.vocabulary.terms.to_display_strings()
    )


def test_lsi_finds_the_singular_vectors():
    basis = compute_basis(samples.build_training_set(X, Y), 4, class_aware=False, seed=0)
    expected = np.linalg.svd(X.toarray(), full_matrices=False)[2][:4]
    assert np.abs(expected @ basis).diagonal() == pytest.approx(1, abs=0.02)


def test_class_aware_lsi_preserves_a_minority_class_centroid():
    x, y = samples.build_tfidf_matrix(600, shares=[50, 50, 50, 1], purity=0.6)
    centroid = normalize(np.asarray(x[y == np.bincount(y).argmin()].mean(axis=0)))
    plain_norm, class_aware_norm = (
        np.linalg.norm(
            centroid @ compute_basis(samples.build_training_set(x, y), 4, class_aware, 0)
        )
        for class_aware in (False, True)
    )
    assert plain_norm < 0.7 < 0.99 < class_aware_norm
