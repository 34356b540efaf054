"""The contract that every classifier satisfies."""

import numpy as np
import pytest

import textcls_spark
from tests import samples
from textcls_spark.classifiers.learners import LEARNERS
from textcls_spark.settings import get_choices

KEYWORDS = {label: words[:8] for label, words in samples.WORDS.items()}
CASES = {name: {"classifier.name": name} for name in LEARNERS} | {
    "vote": {"svm.strategy": "vote"},
    "one-vs-rest": {"svm.strategy": "one-vs-rest"},
    "crammer-singer": {"svm.strategy": "crammer-singer"},
    "rbf": {"svm.kernel": "rbf", "svm.landmarks": 100},
    "lsi": {"lsi.kind": "plain"},
    "class-aware lsi": {"lsi.kind": "class-aware", "classifier.name": "knn"},
    "complement": {"classifier.name": "naive-bayes", "naive_bayes.kind": "complement"},
    "bernoulli": {"classifier.name": "naive-bayes", "naive_bayes.kind": "bernoulli"},
    "id3": {"classifier.name": "tree", "tree.kind": "id3", "tree.window": 0.3},
    "sharded mlp": {
        "classifier.name": "mlp",
        "classifier.shard_entries": 1500,
        "mlp.hidden": "16,8",
    },
    "sharded knn": {"classifier.name": "knn", "classifier.shard_entries": 1500},
    "sharded tree": {"classifier.name": "tree", "classifier.shard_entries": 1500},
    "sharded perceptron": {"classifier.name": "perceptron", "classifier.shard_entries": 1500},
    "boosted svm": {"classifier.name": "boosting", "ensemble.base": "svm", "ensemble.rounds": 3},
    "voting with keywords": {
        "classifier.name": "voting",
        "ensemble.members": "keywords,centroid,knn",
    },
}


def test_classifier_name_choices_match_the_registry():
    assert get_choices("classifier.name") == list(LEARNERS)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("case", CASES)
def test_classifier_satisfies_the_contract(case, class_count, tmp_path):
    changes = {**CASES[case], "tuning.folds": 1}
    if "keywords" in case:
        changes["keywords.words"] = dict(list(KEYWORDS.items())[:class_count])
    texts, labels = samples.generate_documents(300, classes=class_count, purity=0.75)
    test_texts, test_labels = samples.generate_documents(
        100, seed=1, classes=class_count, purity=0.75
    )
    model = samples.train_in_memory(texts, labels, changes).deciding(top_k=9)
    predictions = model.classify(test_texts)
    assert samples.compute_accuracy(model, test_texts, test_labels) > 0.75

    for prediction in (prediction for prediction in predictions if prediction["status"] == "ok"):
        assert prediction["top_labels"][0] == prediction["prediction"]
        assert prediction["top_confidences"] == sorted(prediction["top_confidences"], reverse=True)
        assert prediction["top_confidences"][0] == prediction["confidence"]
    sums = [sum(prediction["top_confidences"] or ()) for prediction in predictions]
    assert (np.median(sums), max(sums)) == pytest.approx((1, 1))
    assert np.mean([prediction["confidence"] or 0 for prediction in predictions]) > 0.75

    reordered = samples.train_in_memory(texts[::-1], labels[::-1], changes, blocks=3)
    assert reordered.predict(test_texts) == model.predict(test_texts)
    assert (
        textcls_spark.load(samples.save_model(model, tmp_path)).classify(test_texts) == predictions
    )
    assert [model.predict([text])[0] for text in test_texts] == model.predict(test_texts)
    assert model.predict([None, "", " \n", "zzz qqq"]) == [None] * 4
