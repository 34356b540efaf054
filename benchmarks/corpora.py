"""Large corpora, generated from a seed and cached in the working directory."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from textcls_spark.text import jieba_data

Rows = Iterator[tuple[str, str]]  # label, text
SINGLE_LABEL_NAMES = ("fudan", "titles", "iflytek", "waimai", "shopping", "20news", "poets")


def read_split(path: Path) -> tuple[list[str], list]:
    table = pq.read_table(path)
    return table["text"].to_pylist(), table["label"].to_pylist()


def read_splits(corpus_directory: Path) -> tuple[tuple[list[str], list], tuple[list[str], list]]:
    return read_split(corpus_directory / "train"), read_split(corpus_directory / "test")


def cache_corpus(path: Path, generate_rows: Callable[[], Rows], file_count: int = 16) -> Path:
    if not path.exists():
        rows = list(generate_rows())
        random.Random(0).shuffle(rows)
        staging_path = path.with_suffix(".staging")
        staging_path.mkdir(parents=True, exist_ok=True)
        for part_index in range(file_count):
            labels, texts = zip(*rows[part_index::file_count], strict=True)
            ids = [f"{part_index}-{row_index}" for row_index in range(len(labels))]
            table = pa.table({"id": ids, "label": labels, "text": texts})
            pq.write_table(table, staging_path / f"part-{part_index}.parquet")
        staging_path.rename(path)
    return path


def generate_recombined_rows(source: Path, copy_count: int) -> Rows:
    """Yield `copy_count` copies of each document, resampling half its sentences within class."""
    rng, texts_by_label, seen_hashes = random.Random(1), defaultdict(list), set()
    texts, labels = read_split(source)
    documents = [re.split("(?<=[。！？])", text) for text in texts]
    for label, sentences in zip(labels, documents, strict=True):
        texts_by_label[label] += sentences
    for label, sentences in list(zip(labels, documents, strict=True)) * copy_count:
        text = "".join(
            rng.choice(texts_by_label[label]) if rng.random() < 0.5 else sentence
            for sentence in sentences
        )
        while hash(text) in seen_hashes:
            text += rng.choice(texts_by_label[label])
        seen_hashes.add(hash(text))
        yield label, text


def generate_spliced_rows(source: Path, row_count: int) -> Rows:
    """Yield rows that concatenate the halves of two random texts of the same class."""
    rng, texts_by_label = random.Random(2), defaultdict(list)
    texts, labels = read_split(source)
    for label, text in zip(labels, texts, strict=True):
        texts_by_label[label].append(text)
    for label in rng.choices(labels, k=row_count):
        first, second = rng.choices(texts_by_label[label], k=2)
        yield label, first[: len(first) // 2] + second[len(second) // 2 :]


def generate_many_class_rows(row_count: int, seed: int, class_count: int = 1000) -> Rows:
    """Yield texts that mix class terms, terms of a 20-class group, and background terms."""
    entries = [line.split() for line in jieba_data.read_resource("dict.txt").decode().splitlines()]
    words = [word for word, *_ in sorted(entries, key=lambda entry: -int(entry[1]))[:60_000]]
    topic_rng = random.Random(3)
    group_terms = [topic_rng.sample(words[500:], 200) for _ in range(class_count // 20)]
    class_terms = [
        topic_rng.sample(group_terms[class_index // 20], 20) + topic_rng.sample(words[500:], 40)
        for class_index in range(class_count)
    ]
    zipf_weights, rng = (
        list(accumulate(1 / rank for rank in range(1, len(words) + 1))),
        random.Random(seed),
    )
    for label in rng.choices(range(class_count), k=row_count):
        vocabularies = rng.choices(
            [class_terms[label], group_terms[label // 20], words], [2, 3, 5], k=rng.randint(8, 18)
        )
        yield (
            f"c{label}",
            "".join(
                rng.choices(
                    vocabulary,
                    cum_weights=zipf_weights[: len(vocabulary)]
                    if vocabulary is not words
                    else zipf_weights,
                )[0]
                for vocabulary in vocabularies
            ),
        )


def generate_random_word_rows(row_count: int, class_count: int = 1000) -> Rows:
    """Yield texts of 10 of a class's 30 words and 30 of all 20,000 random two-character words."""
    rng = random.Random(4)
    words = ["".join(chr(rng.randint(0x4E00, 0x9FA5)) for _ in "ab") for _ in range(20_000)]
    class_words = [rng.sample(words, 30) for _ in range(class_count)]
    rng.seed(row_count)
    for label in rng.choices(range(class_count), k=row_count):
        text_words = rng.choices(class_words[label], k=10) + rng.choices(words, k=30)
        yield f"c{label}", "".join(rng.sample(text_words, len(text_words)))
