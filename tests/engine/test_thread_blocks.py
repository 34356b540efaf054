import threading
import time
from itertools import count

import pytest

from textcls_spark import progress
from textcls_spark.engine.thread_blocks import ThreadBlocks


def test_partitions_run_concurrently_and_keep_their_order():
    barrier = threading.Barrier(3, timeout=30)

    def wait_for_others(index):
        barrier.wait()
        time.sleep(0.02 * (2 - index % 3))
        return index

    assert ThreadBlocks.from_blocks(3, range(9)).map(wait_for_others).collect() == list(range(9))


def test_a_stream_reads_ahead_by_a_bounded_number_of_partitions():
    indices = count()
    stream = ThreadBlocks(2, lambda: ([index] for index in indices), 10**9).iterate_blocks()
    assert [next(stream) for _ in range(10)] == list(range(10))
    assert next(indices) <= 14


def test_nothing_runs_before_an_action_and_a_cache_runs_once():
    calls = []
    blocks = ThreadBlocks.from_blocks(2, range(5)).map(lambda n: calls.append(n) or n).cache()
    assert calls == []
    assert (blocks.tree_reduce(sum), blocks.collect(), len(calls)) == (10, list(range(5)), 5)


def test_each_task_gets_its_pieces_in_block_order():
    blocks = ThreadBlocks.from_blocks(4, range(10))
    groups = blocks.group_and_apply(lambda n: [(n % 3, n)], lambda *group: group, 3)
    assert groups.collect() == [(0, [0, 3, 6, 9]), (1, [1, 4, 7]), (2, [2, 5, 8])]


def test_spilled_blocks_read_back_past_the_memory_limit():
    expected = [bytes([index]) * (6 << 20) for index in range(5)]
    blocks, sizes = ThreadBlocks.from_blocks(2, expected).spill_and_summarize(len)
    assert (blocks.collect() == expected, sizes) == (True, [6 << 20] * 5)


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        ThreadBlocks.from_blocks(2, [1, 0, 2]).map(lambda n: 1 / n).collect()


def test_a_long_pass_reports_its_progress(monkeypatch):
    messages = []
    monkeypatch.setattr(progress, "PROGRESS_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(progress.log, "info", lambda _, message: messages.append(message))
    assert ThreadBlocks.from_blocks(1, [1, 2, 3]).map(str).collect() == ["1", "2", "3"]
    assert list(dict.fromkeys(messages)) == [f"{count} of about 3 tasks done" for count in range(3)]
