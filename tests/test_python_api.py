"""`train_model`, `evaluate`, `save` and the scikit-learn estimator."""

import doctest
import importlib
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import textcls_spark
from tests import samples
from textcls_spark import TextclsError
from textcls_spark.sklearn import TextClassifier

TEXTS, LABELS = samples.generate_documents(150)
UNTUNED = {"tuning.folds": 0}


@pytest.mark.parametrize("module", ["", ".api", ".sklearn", ".model.model"])
def test_the_docstring_examples_hold(module, tmp_path):
    examples = pd.read_csv(samples.ROOT / "examples/train.csv")
    model = textcls_spark.train_model(examples["text"], examples["label"]).save(tmp_path / "model")
    names = {"textcls_spark": textcls_spark, "model": model, "tmp_path": tmp_path}
    names["model_path"] = tmp_path / "model"
    result = doctest.testmod(importlib.import_module(f"textcls_spark{module}"), extraglobs=names)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([7, 8, 8], np.int8), 7),
        (pd.Series([7, 8, None], dtype="Int64", index=[5, 6, 7]), 7),
        (pd.Series(["a ", "b", float("nan")], dtype="category"), "a"),
        ((value for value in (True, False, None)), True),
        (np.array([["a"], ["b"], ["b"]]), "a"),
        ([("a", "c"), {"b"}, None], ["a", "c"]),
    ],
)
def test_labels_keep_their_type_from_any_container(labels, expected):
    (actual,) = textcls_spark.train_model(iter(["足球", "股票", None]), labels).predict(["足球"])
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((TEXTS, LABELS[1:]), TextclsError, "150 texts and 149 values"),
        (([], []), TextclsError, "is empty"),
        ((TEXTS, ["a"] * 150), TextclsError, "only one class"),
        ((TEXTS, LABELS, {"svm.C": 1}), TextclsError, "Did you mean svm.c"),
        ((TEXTS, LABELS, {"input.where": "id > 1"}), TextclsError, "input.where"),
        (("足球", "ab"), TypeError, "list of texts"),
        ((TEXTS, None), TypeError, "labels"),
        ((TEXTS, [label.encode() for label in LABELS]), TypeError, "labels has the bytes"),
        ((TEXTS, LABELS, "conf.yaml"), TypeError, "settings must be a mapping"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        textcls_spark.train_model(*arguments)


def test_settings_and_unlabelled_texts_are_used():
    settings = {"classifier": {"name": "naive-bayes"}, "naive_bayes.alpha": 0.5}
    model = textcls_spark.train_model(TEXTS[:40], LABELS[:40], settings, unlabelled=TEXTS[40:])
    description = model.describe()
    assert (description["documents"], description["settings"]["naive_bayes"]["alpha"]) == (150, 0.5)


def test_a_setting_accepts_a_path_object(tmp_path):
    settings = {"text.stop_words": samples.write_text(tmp_path / "words.txt", "足球\n")}
    model = textcls_spark.train_model(["足球比赛", "股票基金"], ["体育", "财经"], settings)
    assert "足球" in model.analyzer.stop_words


def test_evaluate_and_save_name_a_missing_argument(model_path):
    model = textcls_spark.load(model_path)
    with pytest.raises(TypeError, match="labels"):
        model.evaluate(TEXTS, None)
    with pytest.raises(TextclsError, match="path is empty"):
        model.save("")


def test_evaluate_returns_metrics_json_and_save_adds_versions(textcls, tmp_path):
    model = textcls_spark.train_model(TEXTS, LABELS)
    versions = [model.save(tmp_path / "model").version for _ in range(2)]
    assert [version[:5] for version in versions] == ["v0001", "v0002"]
    texts, labels = samples.generate_documents(100, seed=1, purity=0.2)
    texts[0], labels[1], labels[2] = "", None, "新类"
    source = samples.write_parquet(tmp_path / "test.parquet", text=texts, label=labels)
    textcls(
        "evaluate", "--input", source, "--model", tmp_path / "model", "--output", tmp_path / "out"
    )
    expected = json.loads((tmp_path / "out/metrics.json").read_text())
    assert textcls_spark.load(tmp_path / "model").deciding().evaluate(texts, labels) == expected


def test_the_estimator_works_in_scikit_learns_tools():
    with pytest.raises(NotFittedError):
        TextClassifier().predict(TEXTS)
    estimator = clone(TextClassifier(UNTUNED, svm_c=2))
    assert repr(estimator) == "TextClassifier(settings={'tuning.folds': 0}, svm_c=2)"
    assert cross_val_score(estimator, TEXTS, LABELS, cv=3, scoring="roc_auc_ovr").min() > 0.95
    pipeline = Pipeline([("frame", FunctionTransformer(pd.DataFrame)), ("text", estimator)])
    search = GridSearchCV(pipeline, {"text__selection_terms": [2, 500]}, cv=2).fit(TEXTS, LABELS)
    assert search.best_params_ == {"text__selection_terms": 500}
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert metrics.accuracy_score(LABELS, restored.predict(TEXTS)) > 0.95


@pytest.mark.parametrize("names", [["NA", " b", "10", "9"], [10, 9, -1, 0], [3.0, 1.0, 2.0, 0.0]])
def test_the_estimator_keeps_the_callers_classes_and_predicts_every_row(names):
    y = np.array(names)[np.unique(LABELS, return_inverse=True)[1]]
    estimator = TextClassifier(UNTUNED).fit(TEXTS, y)
    probabilities = estimator.predict_proba([*TEXTS, "", "zzz"])
    assert estimator.classes_.tolist() == sorted(names)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert probabilities[-1] == pytest.approx(np.unique(y, return_counts=True)[1] / len(y))
    assert estimator.score(TEXTS, y) > 0.95


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        (["1", "1.0", "2"], {}, r"\['1', '1.0'\], which normalize to one class"),
        (["a", "a ", "b"], {}, r"\['a', 'a '\], which normalize to one class"),
        (["a", "a|b", "b"], {"input": {"label_separator": "|"}}, "input.label_separator"),
    ],
)
def test_the_estimator_rejects_labels_that_do_not_map_to_one_class_each(names, settings, message):
    with pytest.raises(ValueError, match=message):
        TextClassifier(UNTUNED | settings).fit(TEXTS, names * 50)


def test_the_estimator_takes_weights_and_indicator_matrices():
    weighted = TextClassifier(UNTUNED, svm_balance=0)
    weighted.fit(["足球", "足球", "股票"], ["a", "b", "a"], sample_weight=[1, 9, 1])
    assert weighted.predict(["足球"]).tolist() == ["b"]
    y = np.array([["足球" in text, "股票" in text] for text in TEXTS], int)
    assert (
        metrics.f1_score(y, TextClassifier().fit(TEXTS, y).predict(TEXTS), average="micro") > 0.95
    )
