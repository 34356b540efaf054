"""The default model compared with scikit-learn's best variant on each corpus's test split."""

import random
from argparse import Namespace
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.sparse import hstack
from sklearn.metrics import average_precision_score, f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

import textcls_spark
from benchmarks import corpora
from benchmarks.measuring import compute_scores, format_scores, print_header, print_row
from benchmarks.peers.with_sklearn import build_vectorizer
from benchmarks.running import share_spark_session, train_and_load


def measure_accuracy(options: Namespace) -> None:
    """Accuracy, macro-F1 and calibration on every corpus."""
    print_header(
        "Accuracy / macro-F1",
        "Corpus",
        "textcls",
        "scikit-learn's best",
        "Standard error",
        "Calibration error",
        "textcls without repeats",
    )
    for name in options.only or corpora.SINGLE_LABEL_NAMES:
        training_split, (texts, labels) = corpora.read_splits(options.corpora / name)
        results = textcls_spark.train_model(*training_split).classify(texts)
        predictions = np.array([result["prediction"] for result in results], object)
        scores, is_correct = compute_scores(labels, predictions), predictions == labels
        confidence = np.array([result["confidence"] or 0 for result in results])
        calibration_error = np.abs(
            np.bincount((confidence * 14.999).astype(int), confidence - is_correct)
        ).sum() / len(is_correct)
        training_texts = set(training_split[0])
        unseen_indices = [index for index, text in enumerate(texts) if text not in training_texts]
        unseen_scores = compute_scores(
            [labels[index] for index in unseen_indices], predictions[unseen_indices]
        )
        sklearn_scores = (
            ""
            if "sklearn" in options.skip
            else format_scores(_compute_best_sklearn_scores(training_split, texts, labels))
        )
        print_row(
            name,
            format_scores(scores),
            sklearn_scores,
            f"{100 * is_correct.std() / len(is_correct) ** 0.5:.2f}",
            f"{calibration_error:.3f}",
            format_scores(unseen_scores),
        )


def measure_multilabel_accuracy(options: Namespace) -> None:
    """Exact-match accuracy and macro-F1 on events."""
    training_split, (texts, labels) = corpora.read_splits(options.corpora / "events")
    binarizer = MultiLabelBinarizer().fit(training_split[1])

    def score_indicators(predicted) -> tuple[float, float]:
        truth = binarizer.transform(labels)
        macro_f1 = f1_score(truth, predicted, average="macro", zero_division=0)
        return 100 * (truth == predicted).all(axis=1).mean(), 100 * macro_f1

    predictions = textcls_spark.train_model(*training_split).predict(texts)
    indicators = binarizer.transform(training_split[1])
    peer_scores = [
        score_indicators(OneVsRestClassifier(svm).fit(train_x, indicators).predict(test_x))
        for svm, train_x, test_x in _list_sklearn_variants(training_split[0], texts)
    ]
    print_header("Accuracy / macro-F1 on events", "textcls", "scikit-learn's best")
    print_row(
        format_scores(score_indicators(binarizer.transform([row or [] for row in predictions]))),
        format_scores(np.max(peer_scores, axis=0)),
    )


def _compute_best_sklearn_scores(training_split, texts, labels) -> tuple[float, float]:
    """Return the maximum of each metric over the variants: an optimistic test-set estimate."""
    results = [
        compute_scores(labels, svm.fit(train_x, training_split[1]).predict(test_x))
        for svm, train_x, test_x in _list_sklearn_variants(training_split[0], texts)
    ]
    return tuple(np.max(results, axis=0))


def _list_sklearn_variants(training_texts, texts):
    """Yield an SVM and two matrices: words or also characters, plain or balanced."""
    matrix_pairs = [
        (transformer.fit_transform(training_texts), transformer.transform(texts))
        for _, transformer in build_vectorizer(use_char_ngrams=True).transformer_list
    ]
    for count, class_weight in product((1, 2), (None, "balanced")):
        splits = zip(*matrix_pairs[:count], strict=True)
        matrices = (hstack(split, "csr") / count**0.5 for split in splits)
        yield LinearSVC(class_weight=class_weight), *matrices


@share_spark_session
def compare_dag_variants(options: Namespace) -> None:
    """DAG node orders, branching and voting, with the other settings at their tuned values."""
    order_settings = {
        "Label order": ("svm.order=labels",),
        "Farthest first": ("svm.order=distance",),
        "Most accurate first": ("svm.order=accuracy",),
    }
    print_header(
        "Accuracy / macro-F1",
        "Corpus",
        *order_settings,
        "Both branches under 0.2",
        "Vote",
    )
    for name in ("fudan", "titles", "iflytek", "20news"):
        source = options.corpora / name / "train"
        texts, labels = corpora.read_split(options.corpora / name / "test")
        default_model = train_and_load(options, source)
        tuned_flags = [
            f"--set={key}={value}" for key, value in default_model.metadata["chosen"].items()
        ]
        models = [
            train_and_load(
                options, source, *tuned_flags, "--set=tuning.folds=0", f"--set={setting}"
            )
            for (setting,) in order_settings.values()
        ]
        models += [
            replace(default_model, classifier=replace(default_model.classifier, **change))
            for change in ({"branch_margin": 0.2}, {"uses_voting": True})
        ]
        print_row(
            name, *(format_scores(compute_scores(labels, model.predict(texts))) for model in models)
        )


@share_spark_session
def measure_special_cases(options: Namespace) -> None:
    """A rare class, and stop words."""
    texts, labels = corpora.read_split(options.corpora / "waimai/test")
    print_header("Accuracy / macro-F1 on waimai", "No stop words", "stopwordsiso")
    models = [
        train_and_load(options, options.corpora / "waimai/train", *flags)
        for flags in ((), ("--stop-words=iso",))
    ]
    print_row(*(format_scores(compute_scores(labels, model.predict(texts))) for model in models))

    rows = list(zip(*reversed(corpora.read_split(options.corpora / "waimai/train")), strict=True))
    majority_rows, minority_rows = ([row for row in rows if row[0] == label] for label in "01")
    downsampled_rows = majority_rows + random.Random(0).sample(
        minority_rows, round(0.003 * len(majority_rows))
    )
    model = train_and_load(
        options, corpora.cache_corpus(options.work / "thinned", lambda: iter(downsampled_rows), 2)
    )
    is_positive = np.array(labels) == "1"
    weights = np.where(is_positive, 0.003 * (~is_positive).sum() / is_positive.sum(), 1)
    print_header(
        "Class 1 of waimai at 0.3%, with the test weighted likewise",
        "Setting",
        "Precision",
        "Recall",
        "Area",
    )
    for name, decision in ("default", {}), ("recall 0.5", {"focus_recall": 0.5}):
        results = model.deciding(focus="1", **decision).classify(texts)
        is_predicted = np.array([prediction["prediction"] == "1" for prediction in results])
        average_precision = average_precision_score(
            is_positive,
            [result["focus_probability"] or 0 for result in results],
            sample_weight=weights,
        )
        precision = weights[is_predicted & is_positive].sum() / max(
            weights[is_predicted].sum(), 1e-9
        )
        print_row(
            name,
            *(
                f"{value:.3f}"
                for value in (precision, is_predicted[is_positive].mean(), average_precision)
            ),
        )
