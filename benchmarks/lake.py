"""Accuracy and cost at scale: selection, sharded fits, many classes and many partitions."""

from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import textcls_spark
from benchmarks import corpora
from benchmarks.measuring import (
    Program,
    compute_output_scores,
    compute_scores,
    format_scores,
    print_header,
    print_row,
)
from benchmarks.speed import TEXTCLS, compare_training, prepare_fudan


def compare_selection_guard(options: Namespace) -> None:
    """5,000 terms on every corpus, with and without the guard against rare terms."""
    variants = {"Plain CHI": {"guard_rare_terms": False}, "Default": {}, "IG": {"score": "ig"}}
    print_header("Accuracy / macro-F1 with 5,000 terms, untuned", "Corpus", *variants)
    for name in options.only or corpora.SINGLE_LABEL_NAMES:
        training_split, (texts, labels) = corpora.read_splits(options.corpora / name)
        models = (
            textcls_spark.train_model(
                *training_split, {"selection": {"terms": 5000, **changes}, "tuning.folds": 0}
            )
            for changes in variants.values()
        )
        print_row(name, *(format_scores(compute_scores(labels, m.predict(texts))) for m in models))


def measure_sharded_fit(options: Namespace) -> None:
    """Fudan and shopping, with a task limit of an eighth of the largest pair."""
    _print_sharding_header()
    for name in ("fudan", "shopping"):
        for engine in options.only or ("local", "spark"):
            source = options.corpora / name / "train"
            _train_with_limit(options, name, source, engine, None)
            _train_with_limit(options, name, source, engine, _find_largest_pair(options) // 8)


def measure_linear_scaling(options: Namespace) -> None:
    """Fudan 10x with a limit of a 32nd of its largest pair, and 3x and 30x under that limit."""
    _print_sharding_header()
    _train_with_limit(options, "fudan", prepare_fudan(options, 10), "spark", None)
    largest_task = _find_largest_pair(options) // 32
    for copy_count in (10, 3, 30):
        _train_with_limit(
            options, "fudan", prepare_fudan(options, copy_count), "spark", largest_task
        )


def _print_sharding_header() -> None:
    names = "Engine", "svm.largest_task", "Seconds", "Driver GB", "Worker GB", "Accuracy / macro-F1"
    print_header("Sharded fits", "Input", *names)


def _train_with_limit(
    options: Namespace, name: str, source: Path, engine: str, largest_task: int | None
) -> None:
    model, output = options.work / "sharded", options.work / "predictions"
    flags = (f"--set=svm.largest_task={largest_task}",) if largest_task else ()
    cost = Program("textcls", flags, engine).train_model(source, model)
    TEXTCLS.predict_labels(options.corpora / name / "test", model, output)
    print_row(
        name if source.name == "train" else source.name,
        engine,
        largest_task or "default",
        cost.seconds,
        cost.driver_gigabytes,
        cost.worker_gigabytes,
        "{:.2f} / {:.2f}".format(*compute_output_scores(output)),
    )


def _find_largest_pair(options: Namespace) -> int:
    """Return the non-zeros of the two largest classes of the last model."""
    cells = textcls_spark.load(options.work / "sharded").vectorizer.vocabulary.cells
    return int(np.sort(np.bincount(cells.classes, cells.document_counts))[-2:].sum())


def measure_poets(options: Namespace) -> None:
    """Train on 344 uneven classes of real text."""
    programs = [TEXTCLS, Program("omikuji"), Program("sklearn", ("--chars",))]
    directory = options.corpora / "poets"
    compare_training(options, "poets", directory / "train", directory / "test", programs)


def measure_model_size(options: Namespace) -> None:
    """Train on 1,000 classes whose texts draw on 20,000 random words."""
    train_path, test_path = (
        corpora.cache_corpus(
            options.work / f"random-words-{row_count}",
            partial(corpora.generate_random_word_rows, row_count),
            4,
        )
        for row_count in (100_000, 5000)
    )
    compare_training(options, "random-words", train_path, test_path, [TEXTCLS])


def measure_partition_count(options: Namespace) -> None:
    """The driver's memory for shopping in 20 and in 2,000 partitions, with a 1 GB JVM."""
    table = pq.read_table(options.corpora / "shopping/train")
    print_header("Train, shopping", "Partitions", "Seconds", "Driver's Python, GB")
    for count in (20, 2000):
        (source := options.work / f"shopping-{count}").mkdir(exist_ok=True)
        for index, rows in enumerate(np.array_split(np.arange(len(table)), count)):
            pq.write_table(table.take(rows), source / f"part-{index}.parquet")
        properties = "driver.memory=1g", "sql.files.openCostInBytes=1g"  # a partition per file
        flags = tuple(f"--conf=spark.{assignment}" for assignment in properties)
        cost = Program("textcls", flags).train_model(source, options.work / "partitioned")
        print_row(count, cost.seconds, f"{cost.driver_gigabytes:.2f}")
