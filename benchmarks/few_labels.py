"""Learning from ten labels a class, with the rest of the training split as the pool."""

import logging
import time
import warnings
from argparse import Namespace
from unittest.mock import patch

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import textcls_spark
from benchmarks.corpora import read_split, read_splits
from benchmarks.measuring import compute_scores, measure_min_seconds, print_header, print_row
from benchmarks.peers.with_sklearn import build_vectorizer
from textcls_spark.features.encoder import Encoder
from textcls_spark.text.strings import StringArray

ENCODERS = (
    "google-bert/bert-base-chinese",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
LABELS_PER_CLASS, DRAW_COUNT = 10, 3


def draw_labels(texts, labels, seed):
    """Return the labelled texts, their labels, and the other texts."""
    texts, labels = np.array(texts, object), np.array(labels, object)
    order = np.random.default_rng(seed + 100).permutation(len(texts))
    rows = np.concatenate([order[labels[order] == c][:LABELS_PER_CLASS] for c in np.unique(labels)])
    return list(texts[rows]), list(labels[rows]), list(np.delete(texts, rows))


def measure_self_training(options: Namespace) -> None:
    """Without and with --unlabelled, beside naive Bayes with EM and SelfTrainingClassifier."""
    logging.getLogger("textcls").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    methods = {
        "Labels alone": lambda x, y, pool: textcls_spark.train_model(x, y),
        "--unlabelled": lambda x, y, pool: textcls_spark.train_model(x, y, None, pool),
        "Naive Bayes with EM": lambda x, y, pool: textcls_spark.train_model(
            x, y, {"classifier.name": "naive-bayes"}, pool
        ),
    }
    if "sklearn" not in options.skip:
        methods["SelfTrainingClassifier"] = _self_train_with_sklearn
    print_header("Accuracy (seconds), the mean of three draws", "Corpus", *methods)
    for name in options.only or ("titles", "waimai", "shopping", "iflytek"):
        training, test = read_splits(options.corpora / name)
        print_row(name, *(_measure_draws(fit, training, test) for fit in methods.values()))


def _self_train_with_sklearn(texts, labels, pool):
    """Its default threshold of 0.75 selects nothing here, so it takes 60% in three rounds."""
    classifier = SelfTrainingClassifier(
        LogisticRegression(C=10, max_iter=30, class_weight="balanced"),
        criterion="k_best",
        k_best=len(pool) // 5,
        max_iter=3,
    )
    targets = np.array(labels + [-1] * len(pool), object)
    vectorizer = build_vectorizer(True).set_params(
        **{f"tfidfvectorizer-{n}__min_df": 2 for n in (1, 2)}
    )
    return make_pipeline(vectorizer, classifier).fit(texts + pool, targets)


def _measure_draws(fit, training, test) -> str:
    results = []
    for seed in range(DRAW_COUNT):
        draw, start = draw_labels(*training, seed), time.perf_counter()
        model = fit(*draw)
        seconds = time.perf_counter() - start
        results.append((compute_scores(test[1], model.predict(test[0]))[0], seconds))
    return "{:.1f} ({:.1f})".format(*np.mean(results, axis=0))


def measure_pool_scaling(options: Namespace) -> None:
    """The time of self-training on pools of headlines that are spliced within a class."""
    training, test = read_splits(options.corpora / "titles")
    (texts, labels, _), rng = draw_labels(*training, 0), np.random.default_rng(0)
    by_class = np.array(training[0], object)[np.argsort(training[1], kind="stable")]
    class_size = len(by_class) // len(set(labels))
    print_header("Self-training", "Pool", "Seconds", "For each 100,000", "Accuracy")
    for size in (100_000, 300_000, 1_000_000):
        first = rng.integers(len(by_class), size=size)
        second = first - first % class_size + rng.integers(class_size, size=size)
        pool = [a[:10] + b[10:] for a, b in zip(by_class[first], by_class[second], strict=True)]
        start = time.perf_counter()
        model = textcls_spark.train_model(texts, labels, None, pool)
        seconds, (accuracy, _) = (
            time.perf_counter() - start,
            compute_scores(test[1], model.predict(test[0])),
        )
        print_row(f"{size:,}", seconds, seconds * 100_000 / size, accuracy)


def measure_encoder(options: Namespace) -> None:
    """Each encoder on titles, beside logistic regression on the same embeddings."""
    training, test = read_splits(options.corpora / "titles")
    articles = StringArray.from_texts(read_split(options.corpora / "fudan/test")[0][:200])
    for name in ENCODERS:
        if options.only and not any(part in name for part in options.only):
            continue
        encoder, texts = Encoder.from_name(name, 128), training[0] + test[0]
        print_header(name, "Work", "Result")
        start = time.perf_counter()
        embeddings = dict(
            zip(texts, encoder.encode_texts(StringArray.from_texts(texts)), strict=True)
        )
        print_row("Headlines a second", len(texts) / (time.perf_counter() - start))
        seconds = measure_min_seconds(lambda encoder=encoder: encoder.encode_texts(articles), 1)
        print_row("Articles a second", articles.row_count / seconds)
        _measure_with_embeddings(encoder, embeddings, training, test)


def _measure_with_embeddings(encoder, embeddings, training, test) -> None:
    """Each text has been encoded once, so the seconds leave encoding out."""

    def look_up_texts(texts):
        return np.array([embeddings[text] for text in texts])

    def fit_regression(texts, labels, _):
        steps = (
            FunctionTransformer(look_up_texts),
            StandardScaler(),
            LogisticRegression(C=0.01, max_iter=500),
        )
        return make_pipeline(*steps).fit(texts, labels)

    settings, train_model = {"dense.encoder": encoder.name}, textcls_spark.train_model
    student_settings = settings | {"dense.distill": True}
    with (
        patch.object(Encoder, "from_name", lambda *_: encoder),
        patch.object(Encoder, "encode_texts", lambda _, t: look_up_texts(t.to_arrow().to_pylist())),
    ):
        for name, fit in {
            "--encoder": lambda x, y, pool: train_model(x, y, settings),
            "Logistic regression": fit_regression,
            "--encoder --unlabelled": lambda x, y, pool: train_model(x, y, settings, pool),
            "The student": lambda x, y, pool: train_model(x, y, student_settings, pool),
        }.items():
            print_row(f"Ten labels a class, {name}", _measure_draws(fit, training, test))
        texts, labels, pool = draw_labels(*training, 0)
        default, student = (
            train_model(*training),
            train_model(texts, labels, student_settings, pool),
        )
        for name, model in ("the default", default), ("the student", student):
            seconds = measure_min_seconds(lambda model=model: model.predict(test[0]), 9)
            print_row(f"Predicts a second, {name}", f"{len(test[0]) / seconds:,.0f}")
        full = train_model(*training, settings)
        unsure_share = np.mean(
            [(r["confidence"] or 0) < 0.8 for r in full.text_model.classify(test[0])]
        )
        for name, model in {
            "no encoder": default,
            "--encoder": full,
            f"--encode-below 0.8, which encodes {unsure_share:.0%}": full.deciding(
                encode_below=0.8
            ),
            "logistic regression": fit_regression(*training, None),
        }.items():
            print_row(
                f"All labels, {name}", f"{compute_scores(test[1], model.predict(test[0]))[0]:.2f}"
            )
