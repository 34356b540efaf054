"""Seeded documents, and training without Spark."""

import hashlib
import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textcls_spark.arrays import compute_offsets
from textcls_spark.classifiers.learners import apply_learner_defaults
from textcls_spark.engine.blocks import InMemoryBlocks
from textcls_spark.features import keywords
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import RowMetadata, segment_batches
from textcls_spark.features.examples import ClassProfile, Examples, TrainingSet
from textcls_spark.files import LocalFileSystem
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.model.labels import Labels
from textcls_spark.progress import StageTimer
from textcls_spark.settings import Settings
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.strings import StringArray
from textcls_spark.training import pipeline
from textcls_spark.training.corpus import Corpus

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests/cases"
TOPICS = {
    "体育": "足球 篮球 比赛 冠军 教练 球员 联赛 决赛 进球 球迷 裁判 金牌",
    "财经": "股票 银行 利率 基金 投资 贷款 债券 汇率 利润 上市 股东 保险",
    "科技": "芯片 软件 手机 电脑 算法 网络 程序 数据 机器人 卫星 电池 屏幕",
    "美食": "火锅 饺子 面条 豆腐 酱油 厨师 餐厅 味道 蛋糕 烤鸭 米饭 辣椒",
}
WORDS = {label: words.split() for label, words in TOPICS.items()}
COMMON_WORDS = ["今天", "我们", "北京", "记者", "表示", "已经", "非常", "消息", "最近", "大家"]


def generate_documents(count, seed=0, classes=4, purity=0.45, shares=None):
    """Return texts and labels. Each word is class-specific with probability `purity`."""
    rng, class_names = random.Random(seed), list(WORDS)[:classes]
    noise_words = COMMON_WORDS * 3 + [word for words in WORDS.values() for word in words]
    labels = rng.choices(class_names, shares, k=count)
    pools = [
        [WORDS[label] if rng.random() < purity else noise_words for _ in range(10)]
        for label in labels
    ]
    return ["，".join(map(rng.choice, document_pools)) for document_pools in pools], labels


def generate_distinct_texts(count):
    """Return texts that share almost no word."""
    rng = random.Random(0)
    return ["".join(f" w{index}x" for index in rng.sample(range(9000), 12)) for _ in range(count)]


def add_reposts(texts):
    """Return `texts`, then each with a prefix, then each with a signature and other spacing."""
    signed = [text.replace(" ", "  ") + " 来源：新闻网" for text in texts]
    return [*texts, *(f"【转载】{text}" for text in texts), *signed]


def build_rows(classes, hashes=None, weights=None):
    """`classes` has a list of class indices for each row."""
    hashes = np.arange(len(classes)) * 7919 if hashes is None else np.array(hashes)
    weights = np.ones(len(classes)) if weights is None else np.array(weights, float)
    class_indices = np.array(
        [class_index for row_classes in classes for class_index in row_classes], np.int64
    )
    return RowMetadata(
        compute_offsets([len(row_classes) for row_classes in classes]),
        class_indices,
        weights,
        hashes,
        hashes,
        np.zeros(len(classes), bool),
        np.empty((len(classes), 0), np.float32),
    )


def build_corpus(texts, labels, analyzer=None, blocks=1, separator=None):
    """A label may be a list of names, or None for an unlabelled document."""
    analyzer, is_multilabel = analyzer or Analyzer(), isinstance(labels[0], list)
    label_lists = [
        row_labels if is_multilabel else [] if row_labels is None else [row_labels]
        for row_labels in labels
    ]
    label_set = Labels.from_names(
        [name for row_labels in label_lists for name in row_labels], "string", separator
    )
    hashes = [int(hashlib.md5(text.encode()).hexdigest()[:15], 16) for text in texts]
    row_metadata, strings = (
        build_rows([label_set.find_indices(row_labels) for row_labels in label_lists], hashes),
        StringArray.from_texts(texts),
    )
    index_blocks = np.array_split(np.arange(len(texts)), blocks)
    documents = [
        next(
            segment_batches(
                analyzer, [(strings.take_rows(row_indices), row_metadata.take_rows(row_indices))]
            )
        )
        for row_indices in index_blocks
    ]
    statistics = ClassStatistics.from_rows(row_metadata, len(label_set.names), is_multilabel)
    nnz = sum(len(block.counts.terms) for block in documents)
    return Corpus(
        InMemoryBlocks(documents), analyzer, label_set, statistics, len(strings.data), nnz, 10**9
    )


def train_in_memory(texts, labels, changes=None, blocks=1):
    settings = apply_learner_defaults(Settings.from_changes(changes or {}))
    analyzer = Analyzer(user_dictionary=keywords.build_dictionary_entries(settings))
    corpus = build_corpus(texts, labels, analyzer, blocks, settings.input.level_separator)
    return pipeline.train_pipeline(corpus, settings, StageTimer())


def build_training_set(x, y, weights=None, blocks=3, task_entries=10**9):
    row_metadata, class_count = build_rows([[label] for label in y], weights=weights), max(y) + 1
    examples, statistics = (
        Examples(CsrMatrix.from_matrix(x), row_metadata),
        ClassStatistics.from_rows(row_metadata, class_count, False),
    )
    example_blocks = InMemoryBlocks(
        examples.take_rows(row_indices) for row_indices in np.array_split(np.arange(len(y)), blocks)
    )
    labels = tuple(map(str, range(class_count)))
    return TrainingSet(
        example_blocks,
        labels,
        statistics,
        ClassProfile.from_vectors(example_blocks, statistics),
        task_entries,
    )


def build_tfidf_matrix(count=300, seed=0, **options):
    """Return a scikit-learn TF-IDF matrix and the class indices."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, labels = generate_documents(count, seed, **{"purity": 0.3, **options})
    terms = sorted({*COMMON_WORDS, *(word for words in WORDS.values() for word in words)})
    x = TfidfVectorizer(vocabulary=terms, use_idf=False).fit_transform(texts)
    return x, np.unique(labels, return_inverse=True)[1]


def save_model(model, path):
    ModelDirectory(LocalFileSystem(), str(path)).save_version(model)
    return path


def write_parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def write_labelled_parquet(path, count=200, **options):
    texts, labels = generate_documents(count, **options)
    return write_parquet(
        path, id=[f"{index:03d}" for index in range(count)], text=texts, label=labels
    )


def write_noisy_parquet(path, count=300, wrong_share=0.5, **options):
    """The first `wrong_share` of the rows have the next class's label."""
    texts, labels = generate_documents(count, **options)
    names, wrong_count = list(WORDS), int(wrong_share * count)
    wrong_labels = [names[(names.index(label) + 1) % len(names)] for label in labels[:wrong_count]]
    return write_parquet(path, text=texts, label=wrong_labels + labels[wrong_count:])


def read_last_record(model_directory):
    return json.loads(max((model_directory / "_runs").glob("*.json")).read_text())


def read_rows(path):
    return pq.read_table(path).to_pylist()


def compute_accuracy(model, texts, labels):
    return np.mean(
        [
            prediction == label
            for prediction, label in zip(model.predict(texts), labels, strict=True)
        ]
    )


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
