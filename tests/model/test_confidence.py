"""Thresholds that hold, and the confidence of off-topic text."""

import random
import re
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import textcls_spark
from tests import samples
from textcls_spark.errors import TextclsError
from textcls_spark.features import off_topic
from textcls_spark.text.strings import StringArray

OFF_TOPIC = "足球 " + samples.generate_distinct_texts(1)[0]


@pytest.fixture(scope="module")
def noisy_model():
    return samples.train_in_memory(
        *samples.generate_documents(3000, purity=0.3, shares=[50, 35, 14, 1])
    )


def test_a_refusal_names_a_precision_that_is_accepted_and_the_labels_needed():
    model = samples.train_in_memory(*samples.generate_documents(40, purity=0.9))
    with pytest.raises(TextclsError, match=r"0\.99 is unreachable") as raised:
        model.deciding(min_precision=0.99).predict(["足球"])
    supported, label_count = re.search(
        r"most ([\d.]+)\. .* roughly (\d+)", str(raised.value)
    ).groups()
    assert 299 <= int(label_count) < 1000  # 0.99 ** 299 is under 0.05.
    assert model.deciding(min_precision=float(supported)).decision_rule.min_confidence > 0


@pytest.mark.parametrize("name", ["min_precision", "min_class_precision", "focus_precision"])
def test_shuffled_labels_are_refused(name):
    texts, labels = samples.generate_documents(400)
    random.Random(0).shuffle(labels)
    with pytest.raises(TextclsError, match="unreachable"):
        samples.train_in_memory(texts, labels, {f"decision.{name}": 0.9, "decision.focus": "体育"})


def test_the_reported_coverage_and_class_precisions_hold(noisy_model):
    model = noisy_model.deciding(min_precision=0.9)
    texts, labels = samples.generate_documents(6000, seed=1, purity=0.3, shares=[50, 35, 14, 1])
    report, predictions = model.describe()["thresholds"], np.array(model.predict(texts))
    assert report["overall"]["coverage"] == pytest.approx(
        np.mean(predictions.astype(bool)), abs=0.04
    )
    actual = (np.array(labels)[predictions == "财经"] == "财经").mean()
    assert report["classes"]["财经"]["precision"] == pytest.approx(actual, abs=0.03)
    assert f"Threshold {model.decision_rule.min_confidence:.4f}" in model.format_summary()


def test_each_class_meets_a_class_precision_or_is_set_aside(noisy_model):
    model = noisy_model.deciding(min_precision=0.5).deciding(min_class_precision=0.9)
    texts, labels = samples.generate_documents(6000, seed=1, purity=0.3, shares=[50, 35, 14, 1])
    predictions, labels = np.array(model.predict(texts)), np.array(labels)
    assert set(predictions) == {None, "体育", "财经", "科技"}
    assert (
        min((labels[predictions == name] == name).mean() for name in set(predictions) - {None})
        > 0.9
    )
    assert "美食: always set aside" in model.format_summary()


@pytest.mark.parametrize("layout", ["two classes", "hierarchy", "multilabel"])
def test_off_topic_text_keeps_its_prediction_unless_a_threshold_is_set(layout):
    texts, labels = samples.generate_documents(400, classes=2)
    changes = {"input.level_separator": "/"} if layout == "hierarchy" else {}
    convert = {"two classes": str, "hierarchy": "新闻/{}".format, "multilabel": lambda name: [name]}
    model = samples.train_in_memory(texts, list(map(convert[layout], labels)), changes)
    plain = replace(model, off_topic_detector=None)
    (actual,), (expected,) = (variant.classify([OFF_TOPIC]) for variant in (model, plain))
    assert actual["confidence"] < 0.1 < 0.5 < expected["confidence"]
    assert (actual["prediction"], actual["status"]) == (expected["prediction"], "ok")
    assert model.deciding(min_confidence=0.5).classify([OFF_TOPIC])[0]["status"] == "review"
    own_texts, _ = samples.generate_documents(1000, seed=1, classes=2)
    on_topic = np.concatenate(
        [batch.predictions.on_topic for batch in model.score_texts(own_texts)]
    )
    assert (on_topic < 0.5).mean() < 0.03


def test_familiarity_of_a_worked_example():
    model = samples.train_in_memory(["a b", "a", "b c", "d"], list("ppqr"))
    vocabulary = model.vectorizer.vocabulary
    counts = model.count_terms(StringArray.from_texts(["a a b unknown"] * 3))
    scores = off_topic.TermScores.from_counts(vocabulary, np.ones(1))
    expected = [(2 * np.log(5) + np.log(3)) / 4, np.log(3) / 4, 0]
    actual = scores.compute_familiarities(counts, np.arange(3))
    assert actual == pytest.approx(expected, abs=0.02)
    assert np.array_equal(scores.add_table(3).compute_familiarities(counts, np.arange(3)), actual)


def test_a_model_of_reviews_doubts_articles(corpora):
    model = textcls_spark.train_model(
        *pq.read_table(corpora / "waimai/train", columns=["text", "label"]).to_pydict().values()
    )
    articles = pq.read_table(corpora / "fudan/test")["text"].to_pylist()[::50]
    assert np.mean([(row["confidence"] or 0) < 0.5 for row in model.classify(articles)]) > 0.95
