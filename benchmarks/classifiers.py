"""Every classifier compared with its closest equivalent in scikit-learn."""

from argparse import Namespace
from collections import Counter
from functools import partial

from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm
from sklearn.decomposition import TruncatedSVD
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import f1_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import textcls_spark
from benchmarks import corpora
from benchmarks.measuring import (
    Program,
    compute_scores,
    format_scores,
    get_size_megabytes,
    measure_min_seconds,
    print_header,
    print_row,
)
from benchmarks.peers.with_sklearn import NearestCentroid
from benchmarks.running import share_spark_session, time_training, train_and_load
from benchmarks.speed import compare_training, prepare_fudan
from textcls_spark.text.strings import StringArray


def _build_tree(**options):
    return DecisionTreeClassifier(criterion="entropy", random_state=0, **options)


def _build_lsi_pipeline(settings):
    return make_pipeline(
        TruncatedSVD(settings.lsi.dimensions), Normalizer(), svm.LinearSVC(C=settings.svm.c)
    )


def _build_voting_classifier(settings):
    members = (
        svm.LinearSVC(),
        naive_bayes.MultinomialNB(alpha=0.01),
        linear_model.RidgeClassifier(0.3),
    )
    return ensemble.VotingClassifier([(str(index), member) for index, member in enumerate(members)])


# Maps each flag to a factory that builds the scikit-learn estimator from the tuned settings.
ESTIMATOR_FACTORIES = {
    "--classifier=svm": lambda settings: svm.LinearSVC(C=settings.svm.c),
    "--set=svm.strategy=one-vs-rest": lambda settings: svm.LinearSVC(C=settings.svm.c),
    "--set=svm.strategy=crammer-singer": lambda settings: svm.LinearSVC(
        C=settings.svm.c, multi_class="crammer_singer", tol=0.1
    ),
    "--set=svm.kernel=rbf": lambda settings: make_pipeline(
        Nystroem(gamma=1, n_components=settings.svm.landmarks, random_state=0),
        svm.LinearSVC(C=settings.svm.c),
    ),
    "--classifier=naive-bayes": lambda settings: naive_bayes.MultinomialNB(
        alpha=settings.naive_bayes.alpha
    ),
    "--classifier=centroid": lambda settings: NearestCentroid(),
    "--classifier=knn": lambda settings: neighbors.KNeighborsClassifier(
        settings.knn.k, metric="cosine", weights=lambda distances: 1 - distances
    ),
    "--classifier=least-squares": lambda settings: linear_model.RidgeClassifier(
        settings.least_squares.ridge
    ),
    "--classifier=perceptron": lambda settings: linear_model.Perceptron(),
    "--classifier=mlp": lambda settings: MLPClassifier((64,), max_iter=8, learning_rate_init=0.005),
    "--classifier=tree": lambda settings: _build_tree(),
    "--classifier=rules": lambda settings: _build_tree(),
    "--classifier=genetic": lambda settings: _build_tree(),
    "--classifier=bagging": lambda settings: ensemble.BaggingClassifier(
        _build_tree(), 10, n_jobs=-1
    ),
    "--classifier=boosting": lambda settings: ensemble.AdaBoostClassifier(
        _build_tree(min_samples_leaf=5), n_estimators=10
    ),
    "--classifier=voting": _build_voting_classifier,
    "--lsi=plain": _build_lsi_pipeline,
    "--lsi=class-aware": _build_lsi_pipeline,
}


@share_spark_session
def compare_classifiers(options: Namespace) -> None:
    """Each classifier's time, size, and accuracy against scikit-learn on the same vectors."""
    corpus_names = ("titles", "fudan")
    columns = [column for name in corpus_names for column in (name, "scikit-learn")]
    duration_columns = [f"Seconds, {scale_factor}x" for scale_factor in options.times]
    print_header(
        "Accuracy / macro-F1", "Flag", *columns, *duration_columns, "MB", "Predicts a second"
    )
    time_training(options, options.corpora / "waimai/test")  # Warm up the Spark session.
    for flag, build_estimator in ESTIMATOR_FACTORIES.items():
        if not options.only or any(substring in flag for substring in options.only):
            cells = []
            for name in corpus_names:
                seconds = time_training(options, options.corpora / name / "train", flag)
                cells += _compare_scores(options, name, build_estimator)
            model_megabytes, throughput = (
                get_size_megabytes(options.work / "trained"),
                _measure_throughput(options),
            )
            durations = [
                seconds
                if scale_factor == 1
                else time_training(options, prepare_fudan(options, 10), flag)
                for scale_factor in options.times
            ]
            print_row(
                f"`{flag.replace('=', ' ', 1)}`",
                *cells,
                *durations,
                model_megabytes,
                f"{throughput:,.0f}",
            )


def _measure_throughput(options: Namespace) -> float:
    """Return the prediction throughput on Fudan in documents per second, on one core."""
    model = textcls_spark.load(options.work / "trained")
    texts = corpora.read_split(options.corpora / "fudan/test")[0][::5]
    with threadpool_limits(1):
        return len(texts) / measure_min_seconds(partial(model.predict, texts), 2)


def _compare_scores(options: Namespace, name: str, build_estimator) -> tuple[str, str]:
    model = textcls_spark.load(options.work / "trained")
    training_split, (texts, labels) = corpora.read_splits(options.corpora / name)
    scores = format_scores(compute_scores(labels, model.predict(texts)))
    if "sklearn" in options.skip:
        return scores, ""
    train_x, test_x = (
        model.vectorizer.transform_counts(model.count_terms(StringArray.from_texts(split_texts)))
        .to_scipy()
        .sorted_indices()
        for split_texts in (training_split[0], texts)
    )
    return scores, format_scores(
        compute_scores(
            labels, build_estimator(model.settings).fit(train_x, training_split[1]).predict(test_x)
        )
    )


def measure_bayes_and_centroid(options: Namespace) -> None:
    """Naive Bayes and centroid on Fudan 10x, compared with scikit-learn."""
    for flag in "--classifier=naive-bayes", "--classifier=centroid":
        programs = [Program("textcls", (flag,), engine="spark"), Program("sklearn", (flag,))]
        compare_training(
            options,
            "others-10x",
            prepare_fudan(options, 10),
            options.corpora / "fudan/test",
            programs,
        )


@share_spark_session
def compare_lsi_variants(options: Namespace) -> None:
    """Plain and class-aware LSI on Fudan's small and large classes."""
    (_, training_labels), (texts, labels) = corpora.read_splits(options.corpora / "fudan")
    class_sizes = Counter(training_labels)
    groups = [
        [name for name in class_sizes if (class_sizes[name] < 100) == is_small]
        for is_small in (True, False)
    ]
    columns = [
        f"{kind}, {group_name}"
        for kind in ("plain", "class-aware")
        for group_name in ("small", "large")
    ]
    print_header(
        f"Macro-F1 on {len(groups[0])} classes under 100 documents, and the rest", "Size", *columns
    )
    for dimensions in (25, 100, 400):
        cells = []
        for kind in ("plain", "class-aware"):
            flags = f"--lsi={kind}", f"--set=lsi.dimensions={dimensions}"
            model = train_and_load(options, options.corpora / "fudan/train", *flags)
            predictions = list(map(str, model.predict(texts)))
            cells += [
                100 * f1_score(labels, predictions, labels=group, average="macro")
                for group in groups
            ]
        print_row(dimensions, *cells)


def compare_readable_models(options: Namespace) -> None:
    """The rule learners beside the tree and the default, as whole local processes."""
    print_header("Accuracy / macro-F1", "Classifier", "titles", "Seconds", "fudan", "Seconds")
    for classifier in ("svm", "tree", "rules", "genetic"):
        program, cells = Program("textcls", (f"--classifier={classifier}",), "local"), []
        program.train_model(options.corpora / "waimai/test", options.work / "trained")  # compiles
        for name in ("titles", "fudan"):
            cost = program.train_model(options.corpora / name / "train", options.work / "trained")
            texts, labels = corpora.read_split(options.corpora / name / "test")
            predictions = textcls_spark.load(options.work / "trained").predict(texts)
            cells += format_scores(compute_scores(labels, predictions)), cost.seconds
        print_row(f"`{classifier}`", *cells)
