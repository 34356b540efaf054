"""Whether confidence can be acted on: reposts, small samples, off-topic text and labels."""

import logging
import random
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

import textcls_spark
from benchmarks.corpora import read_split, read_splits
from benchmarks.measuring import Program, measure_process, print_header, print_row, remove_path

TARGET_PRECISION = 0.95
PREFIXES = ("【转载】", "转发：", "[热点] ", "回复@用户{}：")
SUFFIXES = (" 来源：新闻网", "（责任编辑：小王）", " ——来自手机客户端", " 作者{}")


def measure_reposts(options: Namespace) -> None:
    """Train with two reposted copies of each document."""
    print_header("Reposts", "Corpus", "Validation", "Test", "Precision at 0.95", "Coverage")
    for name in ("waimai", "titles"):
        (texts, labels), test = read_splits(options.corpora / name)
        rng = random.Random(0)
        prefixed = [rng.choice(PREFIXES).format(rng.randrange(1000)) + text for text in texts]
        signed = [
            f"{text[:3]} {text[3:]}{rng.choice(SUFFIXES).format(rng.randrange(1000))}"
            for text in texts
        ]
        model = textcls_spark.train_model(texts + prefixed + signed, labels * 3)
        metrics = model.deciding(min_precision=TARGET_PRECISION).evaluate(*test)
        print_row(
            name,
            f"{100 * model.metadata['validation']['measure']:.2f}",
            f"{50 * (metrics['accuracy'] + metrics['macro_f1']):.2f}",
            100 * metrics["answered_precision"],
            100 * (1 - metrics["set_aside_rate"]),
        )


def measure_thresholds(options: Namespace) -> None:
    """Ask small models for a precision, with the lower bound and with the point estimate."""
    logging.getLogger("textcls").setLevel(logging.ERROR)
    results = {key: [] for key in product((0.95, 0.9, 0.8), (0.95, 0))}
    shuffled_refusals = []
    for name, seed_count in ("titles", 7), ("waimai", 7), ("shopping", 7), ("iflytek", 2):
        (texts, labels), test = read_splits(options.corpora / name)
        test = [column[:: 1 + len(column) // 4000] for column in test]
        for size, seed in product((200, 500, 1000, 2000), range(seed_count)):
            rows = random.Random(seed).sample(range(len(texts)), size)
            sample_texts, sample_labels = ([column[i] for i in rows] for column in (texts, labels))
            model = textcls_spark.train_model(sample_texts, sample_labels)
            for (target, level), outcomes in results.items():
                outcomes.append(_evaluate_threshold(model, test, target, level))
            if seed == 0:
                random.Random(seed).shuffle(sample_labels)
                model = textcls_spark.train_model(sample_texts, sample_labels)
                shuffled_refusals.append(not _evaluate_threshold(model, test, 0.95, 0.95))
    print_header("Thresholds", "Target", "Bound level", "Runs", "Refused", "Missed", "Coverage")
    for (target, level), outcomes in results.items():
        accepted = [metrics for metrics in outcomes if metrics]
        print_row(
            str(target),
            str(level),
            len(outcomes),
            len(outcomes) - len(accepted),
            sum(metrics["answered_precision"] < target for metrics in accepted),
            100 * float(np.mean([1 - metrics["set_aside_rate"] for metrics in accepted])),
        )
    print(f"\nShuffled labels: {sum(shuffled_refusals)} of {len(shuffled_refusals)} refused")


def _evaluate_threshold(model, test, target: float, level: float) -> dict | None:
    try:
        return model.deciding(min_precision=target, bound_level=level).evaluate(*test)
    except textcls_spark.TextclsError:
        return None


def measure_off_topic(options: Namespace) -> None:
    """Score other corpora and random characters."""
    rng = random.Random(0)
    others = {name: read_split(options.corpora / name / "test")[0] for name in ("fudan", "iflytek")}
    others["random"] = [
        "".join(chr(rng.randint(0x4E00, 0x9FA5)) for _ in range(rng.randint(10, 200)))
        for _ in range(1000)
    ]
    names = (*others, "Own, newly", "Calibration error without", "With")
    print_header("Per cent under 0.5", "Model", *names)
    for name in ("waimai", "shopping", "titles"):
        train, test = read_splits(options.corpora / name)
        model = textcls_spark.train_model(*train)
        plain = replace(model, off_topic_detector=None)
        is_new = _find_unconfident(model, test[0]) & ~_find_unconfident(plain, test[0])
        print_row(
            name,
            *(100 * _find_unconfident(model, texts).mean() for texts in others.values()),
            100 * is_new.mean(),
            *(f"{variant.evaluate(*test)['calibration_error']:.4f}" for variant in (plain, model)),
        )


def _find_unconfident(model, texts: list[str]) -> np.ndarray:
    return np.array([(row["confidence"] or 0) < 0.5 for row in model.classify(texts)])


def measure_audit(options: Namespace) -> None:
    """Find 2% of flipped labels, beside cleanlab."""
    print_header("Flipped labels", "Corpus", "Program", "Per cent in the top 4%", "Seconds")
    source, output = options.work / "flipped.parquet", options.work / "audit"
    for name in options.only or ("titles", "shopping"):
        (texts, labels), rng = read_split(options.corpora / name / "train"), random.Random(0)
        flipped, classes = rng.sample(range(len(texts)), len(texts) // 50), sorted(set(labels))
        for row in flipped:
            labels[row] = rng.choice([label for label in classes if label != labels[row]])
        pq.write_table(pa.table({"id": range(len(texts)), "text": texts, "label": labels}), source)
        commands = {
            "textcls": ["textcls_spark", "audit", f"--input={source}", f"--output={output}"],
            "cleanlab": ["benchmarks.peers.with_cleanlab", source, output],
        }
        for program in (program for program in commands if program not in options.skip):
            remove_path(output)
            seconds = measure_process([sys.executable, "-m", *commands[program]]).seconds
            top_ids = pq.read_table(output)["id"].to_pylist()[: 2 * len(flipped)]
            print_row(name, program, 100 * float(np.isin(flipped, top_ids).mean()), seconds)


def measure_review(options: Namespace) -> None:
    """Label a review sheet of 500 rows, starting from ten labels a class."""
    print_header(
        "Accuracy after labelling", "Corpus", "Start", "Sheet", "500 random", "1,000 random"
    )
    for name in options.only or ("titles", "shopping", "iflytek"):
        train, test = read_splits(options.corpora / name)
        results = [_run_review_round(options.work, train, test, seed) for seed in range(3)]
        print_row(name, *(100 * np.mean(results, axis=0)))


def _run_review_round(work: Path, train, test, seed: int) -> list[float]:
    table = pa.table({"id": range(len(train[0])), "text": train[0], "label": train[1]})
    order, labels = np.random.default_rng(seed).permutation(len(table)), np.array(train[1])
    initial = np.concatenate([order[labels[order] == label][:10] for label in np.unique(labels)])
    pool, model, sheet = (
        order[~np.isin(order, initial)],
        work / "review-model",
        work / "review.xlsx",
    )

    def evaluate_with(added_rows: np.ndarray | None, *flags: object) -> float:
        rows = initial if added_rows is None else np.concatenate([initial, added_rows])
        pq.write_table(table.take(rows), work / "labelled.parquet")
        inputs = ("--input", *flags) if flags else ()
        Program("textcls", inputs).train_model(work / "labelled.parquet", model)
        return textcls_spark.load(model).evaluate(*test)["accuracy"]

    start_accuracy = evaluate_with(None)
    pq.write_table(table.take(pool).drop_columns("label"), work / "pool.parquet")
    remove_path(sheet)
    flags = f"--review={sheet}", "--set=output.review_rows=500", "--overwrite"
    Program("textcls").predict_labels(work / "pool.parquet", model, work / "predictions", *flags)
    book = openpyxl.load_workbook(sheet)
    for cells in book["review"].iter_rows(min_row=2):
        cells[-1].value = str(labels[int(cells[0].value)])
    book.save(sheet)
    return [
        start_accuracy,
        evaluate_with(None, sheet),
        # One draw varies by half a point, which is more than the difference on some corpora.
        np.mean([evaluate_with(rows) for rows in np.split(pool[:2500], 5)]),
        evaluate_with(pool[:1000]),
    ]
