"""On the first run, a second process compiles the learning kernels while this one does the text's.

Numba compiles under one lock, so threads cannot do this.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

from textcls_spark.engine.blocks import InMemoryBlocks
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.documents import Documents, RowMetadata
from textcls_spark.io.readers.tokenizer import Dialect, tokenize_records
from textcls_spark.model.labels import Labels
from textcls_spark.progress import StageTimer
from textcls_spark.settings import Settings
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.counts import CountMatrix
from textcls_spark.text.strings import StringArray
from textcls_spark.text.terms import TermList
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.pipeline import train_pipeline

_ROW_COUNT = 90  # enough for the splitter to take the equal rows of a class as a template


def precompile_kernels() -> None:
    """The child only fills the cache. If it fails, this process compiles on demand."""
    command = [sys.executable, "-c", f"import {__name__} as m; m.compile_learning_kernels()"]
    silenced = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **silenced):  # type: ignore[call-overload]
        analyzer = Analyzer()
        analyzer.count_all_terms(StringArray.from_texts(["预热"]), analyzer.build_index())


def compile_learning_kernels() -> None:
    """Tokenize a line of CSV, and train on one-term documents that need no segmenting."""
    tokenize_records(b"a\n", Dialect(b",", has_quotes=True), 2, [])
    offsets, classes = np.arange(_ROW_COUNT + 1), np.arange(_ROW_COUNT) % 3
    ones, hashes = np.ones(_ROW_COUNT, np.int32), np.arange(_ROW_COUNT)
    counts = CountMatrix(offsets, classes.astype(np.int32), ones, ones.astype(np.uint8), ones)
    terms = TermList(np.array([2, 6, 10]), StringArray.from_texts("abc"))
    rows = RowMetadata.build_unlabelled(hashes, hashes).with_labels(classes)
    blocks = InMemoryBlocks([Documents(counts, terms, rows)])
    statistics = ClassStatistics.from_rows(rows, 3, False)
    corpus = Corpus(
        blocks, Analyzer(), Labels(tuple("abc")), statistics, _ROW_COUNT, _ROW_COUNT, 10**6
    )
    train_pipeline(corpus, Settings(), StageTimer())
