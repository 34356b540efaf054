import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from tests import samples
from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.text.strings import StringArray


@pytest.fixture(scope="module")
def low_confidence_model():
    return samples.train_in_memory(*samples.generate_documents(2000, purity=0.2))


def get_column(results, name):
    return np.array([result[name] for result in results])


def test_unscorable_texts_have_a_status_and_no_prediction(model):
    results = model.classify([None, " \u3000", "zzz", "足" * 7_000_000, "足球"])
    assert get_column(results, "status").tolist() == [
        "empty",
        "empty",
        "no_known_terms",
        "too_long",
        "ok",
    ]
    assert get_column(results, "prediction").tolist() == [None] * 4 + ["体育"]


def test_low_confidence_documents_get_review_status_and_a_suggestion(low_confidence_model):
    texts, _ = samples.generate_documents(300, seed=1, purity=0.2)
    results = low_confidence_model.deciding(min_confidence=0.8).classify(texts)
    review_mask = get_column(results, "confidence") < 0.8
    assert 0 < review_mask.mean() < 1
    assert np.array_equal(get_column(results, "status") == "review", review_mask)
    assert [result["prediction"] is None for result in results] == review_mask.tolist()
    assert get_column(results, "suggestion").tolist() == low_confidence_model.predict(texts)


def test_min_precision_is_reached_on_test_documents(low_confidence_model):
    texts, labels = samples.generate_documents(3000, seed=1, purity=0.2)
    predictions = np.array(
        low_confidence_model.deciding(min_confidence=0.1).deciding(min_precision=0.8).predict(texts)
    )
    predicted_mask = np.array([prediction is not None for prediction in predictions])
    assert 0.8 < (predictions == labels)[predicted_mask].mean() < 0.86


def test_a_rare_class_is_predicted_and_its_recall_can_be_set():
    options = {"classes": 2, "purity": 0.5}
    model = samples.train_in_memory(*samples.generate_documents(8000, shares=[997, 3], **options))
    rare_texts, _ = samples.generate_documents(300, seed=1, shares=[0, 1], **options)
    default_recall = model.predict(rare_texts).count("财经") / 300
    focus_recall = (
        model.deciding(focus="财经", focus_recall=0.8).predict(rare_texts).count("财经") / 300
    )
    assert 0.3 < default_recall <= focus_recall
    assert focus_recall > 0.85
    with pytest.raises(UsageError, match="not a class"):
        model.deciding(focus="财").predict(rare_texts)


def test_focus_precision_is_reached_on_test_documents(low_confidence_model):
    texts, labels = samples.generate_documents(3000, seed=1, purity=0.2)
    results = low_confidence_model.deciding(focus="科技", focus_precision=0.75).classify(texts)
    predicted, truth = get_column(results, "prediction") == "科技", np.array(labels) == "科技"
    assert 0.75 < truth[predicted].mean() < 0.87
    assert get_column(results, "focus_probability").mean() == pytest.approx(truth.mean(), abs=0.02)


def test_min_precision_requires_validation_scores():
    with pytest.raises(TextclsError, match="needs validation documents"):
        samples.train_in_memory(
            *samples.generate_documents(50), {"tuning.folds": 0, "decision.min_precision": 0.9}
        )


def test_multilabel_f1_matches_one_vs_rest():
    def generate_multilabel_documents(seed):
        first, second = (
            samples.generate_documents(600, seed=seed + index, purity=0.5) for index in (0, 1)
        )
        rows = zip(*first, *second, strict=True)
        documents = [
            (f"{first_text}，{second_text}", sorted({first_label, second_label}))
            if index % 2
            else (first_text, [first_label])
            for index, (first_text, first_label, second_text, second_label) in enumerate(rows)
        ]
        return [list(part) for part in zip(*documents, strict=True)]

    (texts, labels), (test_texts, test_labels) = (
        generate_multilabel_documents(0),
        generate_multilabel_documents(2),
    )
    model, binarizer = samples.train_in_memory(texts, labels), MultiLabelBinarizer().fit(labels)
    x, test_x = (
        model.vectorizer.transform_counts(model.count_terms(StringArray.from_texts(batch)))
        .to_scipy()
        .toarray()
        for batch in (texts, test_texts)
    )
    reference = OneVsRestClassifier(LinearSVC()).fit(x, binarizer.transform(labels)).predict(test_x)
    actual = binarizer.transform([row_labels or [] for row_labels in model.predict(test_texts)])
    truth = binarizer.transform(test_labels)
    assert (
        f1_score(truth, actual, average="micro")
        > f1_score(truth, reference, average="micro") - 0.01
    )
    assert model.classify(["足球，比赛，冠军，教练，股票，银行，利率，基金"])[0]["prediction"] == [
        "体育",
        "财经",
    ]


def test_a_low_confidence_class_falls_back_to_its_parent():
    texts, labels = samples.generate_documents(900, classes=3, purity=0.7)
    paths = [
        f"体育/{'甲乙'[index % 2]}" if label == "体育" else f"{label}/全部"
        for index, label in enumerate(labels)
    ]
    model = samples.train_in_memory(texts, paths, {"input.level_separator": "/"}).deciding(
        min_confidence=0.8
    )
    sport, finance = model.classify(["足球，冠军，教练，比赛", "股票，银行，利率，基金"])
    assert (sport["prediction"], finance["prediction"]) == ("体育", "财经/全部")
    assert sport["levels"] == ["体育", sport["suggestion"]]
    assert (
        sport["level_confidences"][1] < 0.8 < sport["level_confidences"][0] == sport["confidence"]
    )
