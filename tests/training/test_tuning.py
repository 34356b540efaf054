import numpy as np
import pytest

from tests import samples
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.settings import Settings
from textcls_spark.training.splitting import build_fold, compute_sampling_rates


def test_explicit_settings_are_not_tuned_and_tuned_values_are_stored():
    model = samples.train_in_memory(
        *samples.generate_documents(200), {"svm.c": 7, "emphasis.lead": 0.4}
    )
    assert (model.settings.svm.c, model.settings.emphasis.lead) == (7, 0.4)
    assert model.metadata["chosen"]["svm.bayes"] == model.settings.svm.bayes
    assert "svm.c" not in model.metadata["chosen"]


def test_validation_rows_are_excluded_from_selection_and_scaling():
    corpus = samples.build_corpus(["a", "b", "a secret", "b"], list("pqpq"))
    validation_mask = np.array([False, False, True, False])
    fold = build_fold(corpus.documents.collect()[0], validation_mask, corpus.statistics, Settings())
    assert (fold.vocabulary.terms.to_display_strings(), fold.vocabulary.df.tolist()) == (
        ["a", "b"],
        [1, 2],
    )


def test_large_classes_are_downsampled_first():
    sizes = np.array([100_000, 5000, 30])
    rates = compute_sampling_rates(ClassStatistics(105_030, sizes, sizes, 105_030, False), 2030)
    assert rates[:3] * sizes == pytest.approx([1000, 1000, 30])


def test_confidence_is_calibrated_after_downsampling():
    options = {"purity": 0.2, "shares": [10, 3, 1, 1]}
    model = samples.train_in_memory(
        *samples.generate_documents(5000, **options), {"tuning.sample_entries": 25_000}
    )
    texts, labels = samples.generate_documents(5000, seed=1, **options)
    confidence = np.array([result["confidence"] for result in model.classify(texts)])
    is_correct = np.array(model.predict(texts)) == labels
    assert model.metadata["validation"]["documents"] < 3500
    bin_errors = np.bincount((confidence * 10).astype(int), confidence - is_correct)
    assert np.abs(bin_errors).sum() / 5000 < 0.03


@pytest.mark.parametrize(
    ("texts", "labels"),
    [(["足球", "股票"], "ab"), (["足球", "篮球", "股票", "芯片", "软件"], "aabcc")],
)
def test_classes_of_one_or_two_documents_are_learned(texts, labels):
    assert samples.train_in_memory(texts, list(labels)).predict(texts) == list(labels)


@pytest.mark.parametrize("labels", ["abcdef", "aaaaab"])
def test_validation_is_skipped_with_fewer_than_two_splittable_classes(labels):
    model = samples.train_in_memory(samples.generate_documents(6)[0], list(labels))
    assert model.metadata["validation"] is None
    assert "Nothing was validated" in model.format_summary()


def test_the_summary_counts_the_classes_that_were_validated():
    model = samples.train_in_memory(samples.generate_documents(8)[0], list("aaabbbcd"))
    assert "from 2 of the 4 classes" in model.format_summary()


def test_the_supervised_score_ignores_an_explicit_unlabelled_weight():
    texts, labels = samples.generate_documents(2000, purity=0.25)
    labels[40:] = [None] * 1960
    changes = {"classifier.name": "naive-bayes", "naive_bayes.alpha": 0.1}
    supervised, weighted = (
        samples.train_in_memory(texts, labels, changes | {"naive_bayes.unlabelled_weight": weight})
        for weight in (0, 1)
    )
    validation = weighted.metadata["validation"]
    assert validation["measure_without_unlabelled"] == supervised.metadata["validation"]["measure"]
    assert validation["measure_without_unlabelled"] != validation["measure"]
