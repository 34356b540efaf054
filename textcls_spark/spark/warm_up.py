"""Preloading of libraries, kernels and the dictionary in Python workers."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from textcls_spark.spark import session
from textcls_spark.spark.blocks import SparkBlocks
from textcls_spark.spark.scope import SessionScope
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.strings import StringArray

_JOIN_TIMEOUT_SECONDS = 30


def warm_up_workers(scope: SessionScope) -> None:
    """Preload the workers. On a cluster, fail early if the executors cannot run the package."""
    tasks = scope.spark.range(scope.parallelism, numPartitions=scope.parallelism)
    warm_up_blocks = SparkBlocks(scope, tasks).map_partitions(_load_worker_kernels)
    if not session.is_local(scope.spark):
        warm_up_blocks.collect()
        return

    def collect_in_background() -> None:
        with suppress(Exception):  # Any error recurs in the job's tasks, which report it.
            warm_up_blocks.collect()

    thread = threading.Thread(target=collect_in_background, daemon=True)
    thread.start()
    # A daemon thread that is inside Arrow when the interpreter exits aborts the process.
    atexit.register(thread.join, _JOIN_TIMEOUT_SECONDS)


def load_kernels() -> None:
    analyzer = Analyzer()
    analyzer.count_all_terms(StringArray.from_texts(["预热"]), analyzer.build_index())


def _load_worker_kernels(_: Iterator[Any]) -> Iterator[None]:
    load_kernels()
    yield None
