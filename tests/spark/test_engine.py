import sys
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from py4j.protocol import Py4JError
from pyspark import SparkContext

from tests.integration.processes import run
from tests.spark import tasks
from textcls_spark.errors import TextclsError
from textcls_spark.features.examples import sum_tuples
from textcls_spark.spark import blocks, shipping
from textcls_spark.spark.blocks import SparkBlocks
from textcls_spark.spark.failures import translate_spark_errors


def build_range_blocks(engine, count):
    return SparkBlocks(engine.scope, engine.spark.range(count, numPartitions=count)).map(
        tasks.get_first_value
    )


def test_each_task_receives_its_large_blocks_in_a_separate_partition(engine):
    cached = build_range_blocks(engine, 3).map(partial(np.full, 400_000)).cache()
    results = cached.group_and_apply(
        partial(tasks.route_to_all_tasks, 5), tasks.sum_with_partition_id, 5
    ).collect()
    assert results == [(task, 1_200_000, task) for task in range(5)]


def test_the_driver_receives_few_partial_sums_from_many_partitions(engine, monkeypatch):
    received, collect_blocks = [], blocks._collect_blocks
    monkeypatch.setattr(
        blocks, "_collect_blocks", lambda frame: received.extend(collect_blocks(frame)) or received
    )
    assert build_range_blocks(engine, 36).map(tasks.wrap_in_tuple).tree_reduce(sum_tuples) == (630,)
    assert len(received) == 1


def test_a_worker_unpickles_a_large_function_once():
    payloads = iter([b"\x80\x04K\x07."])
    assert [shipping.load_function("digest", payloads.__next__) for _ in range(2)] == [7, 7]


def test_a_user_error_on_an_executor_is_raised_without_its_traceback(engine):
    with pytest.raises(TextclsError, match=r"^no 0 allowed$"), translate_spark_errors():
        build_range_blocks(engine, 1).map(tasks.raise_user_error).collect()


def test_streamed_blocks_are_not_retained_in_the_driver_jvm(engine):
    jvm = engine.spark._jvm

    def measure_heap_megabytes():
        jvm.System.gc()
        return (
            jvm.Runtime.getRuntime().totalMemory() - jvm.Runtime.getRuntime().freeMemory()
        ) >> 20

    initial_megabytes = measure_heap_megabytes()
    assert (
        sum(
            map(
                len,
                build_range_blocks(engine, 10).map(tasks.generate_random_bytes).iterate_blocks(),
            )
        )
        == 80 << 20
    )
    assert measure_heap_megabytes() - initial_megabytes < 60


def test_a_stopped_jvm_is_reported_with_a_hint():
    with (
        pytest.raises(TextclsError, match=r"JVM has stopped.*spark.driver.memory"),
        translate_spark_errors(),
    ):
        raise ConnectionRefusedError


def test_a_stopped_jvm_is_not_reported_as_a_missing_class(monkeypatch):
    stopped_jvm = Mock(**{"System.nanoTime.side_effect": ConnectionRefusedError})
    monkeypatch.setattr(SparkContext, "_jvm", stopped_jvm)
    with pytest.raises(TextclsError, match="JVM has stopped"), translate_spark_errors():
        raise Py4JError("SimplePythonFunction does not exist in the JVM")


LOST_MAP_OUTPUT_SCRIPT = """
import sys
from functools import partial
from tests.spark.test_engine import build_range_blocks, tasks
from textcls_spark.settings.jobs import RunSettings
from textcls_spark.spark.engine import SparkEngine
from textcls_spark.spark.session import open_spark_session
solver = partial(tasks.sum_after_losing_map_outputs, sys.argv[1], sys.argv[1] + "/lost")
run = RunSettings(master="local[2]", spark={"spark.local.dir": sys.argv[1]})
with open_spark_session("lost", run) as spark:
    blocks = build_range_blocks(SparkEngine(spark), 3)
    blocks = blocks.group_and_apply(partial(tasks.route_to_all_tasks, 5), solver, 5)
    print(sorted(blocks.collect()))
"""


@pytest.mark.integration
def test_a_lost_map_output_is_recomputed(tmp_path):
    """Use a separate session: Spark unregisters the block manager that lost the output."""
    output = run([sys.executable, "-c", LOST_MAP_OUTPUT_SCRIPT, tmp_path])
    assert str([(task, 3) for task in range(5)]) in output
    assert (tmp_path / "lost").exists()


def test_an_executors_unexpected_error_keeps_its_cause(engine):
    with (
        pytest.raises(TextclsError, match="TypeError: object of type 'int' has no len"),
        translate_spark_errors(),
    ):
        build_range_blocks(engine, 1).map(len).collect()
