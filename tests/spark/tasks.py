"""Functions that executors import by name."""

import os
from contextlib import suppress
from pathlib import Path

from pyspark import TaskContext

from textcls_spark.errors import TextclsError


def get_first_value(batch):
    return batch.column(0)[0].as_py()


def wrap_in_tuple(value):
    return (value,)


def route_to_all_tasks(task_count, block):
    return [(task, block) for task in range(task_count)]


def sum_with_partition_id(task, blocks):
    return task, int(sum(blocks).sum()), TaskContext.get().partitionId()


def raise_user_error(value):
    raise TextclsError(f"no {value} allowed")


def generate_random_bytes(_):
    return os.urandom(8 << 20)


def sum_after_losing_map_outputs(shuffle_directory, marker, task, blocks):
    """Sum `blocks`. The first task deletes every map output, to simulate a lost executor."""
    with suppress(FileExistsError):
        Path(marker).touch(exist_ok=False)
        for path in Path(shuffle_directory).rglob("shuffle_*"):
            path.unlink()
    return task, sum(blocks)
