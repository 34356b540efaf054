"""Training and prediction speed, compared with the baseline programs."""

import pickle
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import rjieba
from sklearn.feature_extraction.text import CountVectorizer

import textcls_spark
from benchmarks import corpora
from benchmarks.measuring import (
    Program,
    compute_output_scores,
    get_size_megabytes,
    measure_min_seconds,
    measure_process,
    print_header,
    print_row,
)
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.strings import StringArray

TEXTCLS, SKLEARN, MLLIB, FASTTEXT = map(Program, ("textcls", "sklearn", "mllib", "fasttext"))
TEXTCLS_ON_SPARK = Program("textcls", engine="spark")


def prepare_fudan(options: Namespace, copy_count: int = 10) -> Path:
    return corpora.cache_corpus(
        options.work / f"fudan-{copy_count}x",
        partial(corpora.generate_recombined_rows, options.corpora / "fudan/train", copy_count),
        max(16, 16 * copy_count // 10),
    )


def compare_training(
    options: Namespace, name: str, train_path: Path, test_path: Path, programs: Sequence[Program]
) -> None:
    print_header(
        f"Train, {name}",
        "Program",
        "Seconds",
        "Times ours",
        "Peak GB",
        "Accuracy",
        "Macro-F1",
        "Model MB",
    )
    textcls_seconds = None
    for program in (program for program in programs if program.name not in options.skip):
        model, output = options.work / f"{name}.{program.name}", options.work / "predictions"
        cost = program.train_model(train_path, model)
        program.predict_labels(test_path, model, output)
        textcls_seconds = textcls_seconds or cost.seconds
        label = " ".join([program.name, *program.flags])
        print_row(
            label,
            cost.seconds,
            cost.seconds / textcls_seconds,
            cost.gigabytes,
            *compute_output_scores(output),
            get_size_megabytes(model),
        )


def measure_fudan_training(options: Namespace) -> None:
    """Train on Fudan."""
    TEXTCLS.train_model(
        options.corpora / "waimai/test", options.work / "warm"
    )  # Fill the JIT cache.
    programs = [TEXTCLS_ON_SPARK, SKLEARN, MLLIB, FASTTEXT]
    compare_training(
        options, "fudan", options.corpora / "fudan/train", options.corpora / "fudan/test", programs
    )
    seconds = TEXTCLS.train_model(options.corpora / "fudan/train", options.work / "warm").seconds
    print(f"\nOn the local engine: {seconds:.1f} s")


def measure_large_training(options: Namespace) -> None:
    """Train on Fudan 10x."""
    programs = [TEXTCLS_ON_SPARK, SKLEARN]
    compare_training(
        options, "fudan-10x", prepare_fudan(options, 10), options.corpora / "fudan/test", programs
    )


def measure_short_text_training(options: Namespace) -> None:
    """Train on two million headlines."""
    generate_rows = partial(
        corpora.generate_spliced_rows, options.corpora / "titles/train", 2_000_000
    )
    train_path = corpora.cache_corpus(options.work / "short", generate_rows)
    compare_training(
        options,
        "short",
        train_path,
        options.corpora / "titles/test",
        [TEXTCLS_ON_SPARK, Program("sklearn", ("--chars",))],
    )


def measure_many_class_training(options: Namespace) -> None:
    """Train on 1,000 classes."""
    train_path = corpora.cache_corpus(
        options.work / "classes-train", partial(corpora.generate_many_class_rows, 100_000, 4), 4
    )
    test_path = corpora.cache_corpus(
        options.work / "classes-test", partial(corpora.generate_many_class_rows, 20_000, 5), 4
    )
    compare_training(options, "classes", train_path, test_path, [TEXTCLS, SKLEARN])
    model, (texts, _) = (
        textcls_spark.load(options.work / "classes.textcls"),
        corpora.read_split(test_path),
    )
    throughput = len(texts) / measure_min_seconds(partial(model.predict, texts), 2)
    print(f"\n{throughput:,.0f} documents a second on one core")


def measure_spark_prediction(options: Namespace) -> None:
    """Predict Fudan 10x on Spark, with the models that `fudan` trained."""
    print_header("Predict, fudan-10x", "Program", "Seconds", "Times ours", "Peak GB")
    textcls_seconds = None
    for program in (
        program for program in (TEXTCLS_ON_SPARK, MLLIB) if program.name not in options.skip
    ):
        cost = program.predict_labels(
            prepare_fudan(options, 10),
            options.work / f"fudan.{program.name}",
            options.work / "predictions",
        )
        textcls_seconds = textcls_seconds or cost.seconds
        print_row(program.name, cost.seconds, cost.seconds / textcls_seconds, cost.gigabytes)


def measure_local_prediction(options: Namespace) -> None:
    """Predict with no JVM on one core."""
    print_header("Predict with no JVM", "Work", "textcls", "scikit-learn", "Ratio")
    for name, flags in ("fudan", ()), ("titles", ("--chars",)):
        paths = {
            program: options.work / f"{name}.{program.name}"
            for program in (TEXTCLS, Program("sklearn", flags))
        }
        for program, path in paths.items():
            if not path.exists():
                program.train_model(options.corpora / name / "train", path)
        textcls_path, sklearn_path = paths.values()
        models = textcls_spark.load(textcls_path), pickle.loads(sklearn_path.read_bytes())
        texts, _ = corpora.read_split(options.corpora / name / "test")
        throughputs = [
            len(texts) / measure_min_seconds(partial(model.predict, texts), 2) for model in models
        ]
        print_row(
            f"{name} in bulk, documents a second", *throughputs, throughputs[0] / throughputs[1]
        )

    def predict_individually(model: object) -> None:
        for text in texts[:500]:
            model.predict([text])

    latencies = [
        measure_min_seconds(partial(predict_individually, model)) / 500 * 1e6 for model in models
    ]
    print_row("One headline, microseconds", *latencies, latencies[1] / latencies[0])
    startup_program = (
        f"import textcls_spark; textcls_spark.load({str(textcls_path)!r}).predict(['你好'])"
    )
    seconds = min(
        measure_process([sys.executable, "-c", startup_program]).seconds for _ in range(3)
    )
    print(f"\nImport, load and the first prediction: {seconds:.2f} s")


def measure_segmentation(options: Namespace) -> None:
    """Convert raw text to term counts on one core."""
    import jieba

    def count_with_arrow(texts: list[str]) -> None:
        tokens = pa.array(map(rjieba.cut, texts), pa.list_(pa.string()))
        terms = tokens.flatten().dictionary_encode().indices.to_numpy()
        row_term_keys = tokens.value_parent_indices().to_numpy().astype(np.int64) << 32 | terms
        np.unique(row_term_keys, return_counts=True)

    column = pq.read_table(options.corpora / "fudan/train")["text"].combine_chunks()
    texts, analyzer = column.to_pylist(), Analyzer()
    jieba.setLogLevel(60)
    jieba.initialize()
    methods = {
        "textcls": (
            lambda _: analyzer.count_all_terms(
                StringArray.from_arrow(column), analyzer.build_index()
            ),
            texts,
        ),
        "rjieba, Arrow and NumPy": (count_with_arrow, texts),
        "rjieba, CountVectorizer": (CountVectorizer(analyzer=rjieba.cut).fit_transform, texts[::4]),
        "jieba, CountVectorizer": (CountVectorizer(analyzer=jieba.lcut).fit_transform, texts[::50]),
    }
    print_header("Text to counts, Fudan", "Way", "MB a second", "Ours is faster by")
    textcls_throughput = None
    for name, (count_terms, sample_texts) in methods.items():
        throughput = (
            sum(len(text.encode()) for text in sample_texts)
            / 1e6
            / measure_min_seconds(partial(count_terms, sample_texts), 2)
        )
        textcls_throughput = textcls_throughput or throughput
        print_row(name, throughput, textcls_throughput / throughput)
