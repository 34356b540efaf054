from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import textcls_spark
from tests import samples
from textcls_spark.classifiers import by_class
from textcls_spark.classifiers.genetic import fit_genetic
from textcls_spark.classifiers.rules import fit_rules, mine_term_sets
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.settings import Settings


def build_training_set(x, y):
    data = samples.build_training_set(x.astype(float), y.astype(int).tolist())
    return replace(data, terms=())


@given(st.integers(0, 1000), st.integers(0, 7), st.integers(1, 12))
def test_mining_matches_a_brute_force_count(seed, combined_count, min_support):
    rng = np.random.default_rng(seed)
    is_present, is_in_class = rng.random((7, 192)) < rng.random((7, 1)), rng.random(192) < 0.3
    expected = {}
    for size in (1, 2, 3):
        for terms in combinations(range(7 if size == 1 else combined_count), size):
            matches = is_present[list(terms)].all(axis=0)
            if (support := (matches & is_in_class).sum()) >= min_support:
                expected[terms] = support, matches.sum()
    bitsets, mask = (np.packbits(a, axis=-1).view(np.uint64) for a in (is_present, is_in_class))
    sets = mine_term_sets(bitsets, mask, combined_count, min_support)
    assert {tuple(sorted(set(t))): (s, n) for t, s, n in zip(*sets, strict=True)} == expected


def test_a_conjunction_is_found_and_counted_on_all_rows(monkeypatch):
    monkeypatch.setattr(by_class, "_MAX_SAMPLE_ROWS", 500)
    x = np.random.default_rng(0).random((2000, 8)) < 0.6
    y = x[:, [1, 4, 6]].all(axis=1)
    model = fit_rules(build_training_set(x, y), Settings()).model
    assert set(model.terms[model.classes == 1][0]) == {1, 4, 6}
    matches = x[:, model.terms].all(axis=2)
    hits = matches & (y[:, None] == model.classes)
    assert model.supports.tolist() == hits.sum(axis=0).tolist()
    assert model.confidences == pytest.approx(hits.sum(axis=0) / matches.sum(axis=0))
    expected = np.log(matches * model.votes @ np.eye(2)[model.classes] + model.intercepts)
    assert model.compute_scores(CsrMatrix.from_matrix(x)) == pytest.approx(expected, abs=1e-5)


def test_evolution_recovers_the_terms_for_and_against():
    x = np.random.default_rng(0).random((1500, 30)) < 0.15
    y = x[:, [2, 5, 9]].sum(axis=1) - x[:, [3, 7]].sum(axis=1) >= 1
    model = fit_genetic(build_training_set(x, y), Settings()).model
    rules = model.classes == 1
    assert dict(zip(model.terms[rules, 0], model.votes[rules], strict=True)) == {
        2: 1,
        5: 1,
        9: 1,
        3: -1,
        7: -1,
    }
    assert f1_score(y, model.compute_scores(CsrMatrix.from_matrix(x))[:, 1] > 0) == 1


@pytest.mark.parametrize("name", ["rules", "genetic"])
def test_both_engines_learn_the_same_rules_and_show_them(name, each_engine, tmp_path):
    texts, labels = samples.generate_documents(200)
    source, path = samples.write_labelled_parquet(tmp_path / "a.parquet"), tmp_path / "model"
    each_engine("train", "--input", source, "--model", path, "--classifier", name)
    rules = textcls_spark.load(path).describe()["rules"]
    assert (
        rules
        == textcls_spark.train_model(texts, labels, {"classifier.name": name}).describe()["rules"]
    )
    rule = rules["体育"][0]
    matched = [
        label
        for text, label in zip(texts, labels, strict=True)
        if set(rule["terms"]) <= set(text.split("，"))
    ]
    assert (rule["support"], rule["confidence"]) == (
        matched.count("体育"),
        matched.count("体育") / len(matched),
    )
    line = f"{' + '.join(rule['terms'])} -> 体育"
    assert line in each_engine("explain", "--model", path).out
    assert line in each_engine("explain", "--model", path, "，".join(rule["terms"])).out
