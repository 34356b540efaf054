"""Blocks on a thread pool. The kernels, NumPy and Arrow release the GIL."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from textcls_spark.engine.blocks import Block, Blocks, Result, Step, merge_incrementally
from textcls_spark.files import explain_write_errors
from textcls_spark.progress import ProgressLog

_MAX_UNSPILLED_BYTES = 16 << 20


@dataclass(frozen=True)
class ThreadBlocks(Blocks[Block]):
    """The calling thread advances `list_partitions`, and a worker iterates each partition."""

    is_single_machine = True
    thread_count: int
    list_partitions: Callable[[], Iterable[Iterable[Block]]]
    partition_count: int  # an estimate

    @classmethod
    def from_blocks(cls, thread_count: int, blocks: Sequence[Block]) -> ThreadBlocks[Block]:
        """Return a collection with a partition for each of `blocks`."""
        return cls(thread_count, lambda: ([block] for block in blocks), len(blocks))

    @property
    def parallelism(self) -> int:  # type: ignore[override]
        return self.thread_count

    def map_partitions(
        self, function: Callable[[Iterator[Block]], Iterable[Result]]
    ) -> ThreadBlocks[Result]:
        def list_partitions() -> Iterator[Iterator[Result]]:
            return (_apply_lazily(function, partition) for partition in self.list_partitions())

        return ThreadBlocks(self.thread_count, list_partitions, self.partition_count)

    def shuffle_by_task(
        self: Any, task_count: int, tasks_per_partition: int = 1
    ) -> ThreadBlocks[Any]:
        def list_partitions() -> Iterator[Iterator[Any]]:
            partitions: dict[int, deque[Any]] = defaultdict(deque)
            for piece in sorted(self.iterate_blocks(), key=itemgetter(0)):
                partitions[piece[0] // tasks_per_partition].append(piece)
            return map(_drain_queue, partitions.values())

        partition_count = -(-task_count // tasks_per_partition)
        return ThreadBlocks(self.thread_count, list_partitions, partition_count)

    def cache(self) -> ThreadBlocks[Block]:
        sources, partitions, lock = [self], list[list[Block]](), threading.Lock()

        def list_partitions() -> list[list[Block]]:
            with lock:  # An ensemble fits its members from several threads.
                if sources:
                    partitions[:] = sources[0]._compute_partitions()
                    sources.clear()  # This frees the caches that only the source refers to.
                return partitions

        return replace(self, list_partitions=list_partitions)

    def spill_and_summarize(
        self, summarize: Callable[[Block], Result]
    ) -> tuple[ThreadBlocks[Block], list[Result]]:
        """As `cache_and_summarize`, into a temporary file. Each block becomes a partition."""
        spill_file = _SpillFile()
        stored = self.map(lambda block: (spill_file.write_block(block), summarize(block))).collect()
        locations = ThreadBlocks.from_blocks(self.thread_count, [item[0] for item in stored])
        blocks = locations.map_partitions(partial(map, spill_file.read_block))
        return blocks, [summary for _, summary in stored]

    def group_partitions(self, group_size: int) -> ThreadBlocks[Block]:
        """Concatenate each `group_size` consecutive partitions."""

        def list_partitions() -> Iterator[Iterator[Block]]:
            partitions = iter(self.list_partitions())
            while group := deque(islice(partitions, group_size)):
                yield chain.from_iterable(_drain_queue(group))

        group_count = -(-self.partition_count // group_size)
        return ThreadBlocks(self.thread_count, list_partitions, group_count)

    def append_blocks(self, other: ThreadBlocks[Block]) -> ThreadBlocks[Block]:
        return ThreadBlocks(
            self.thread_count,
            lambda: chain(self.list_partitions(), other.list_partitions()),
            self.partition_count + other.partition_count,
        )

    def collect(self) -> list[Block]:
        return list(self.iterate_blocks())

    def iterate_blocks(self) -> Iterator[Block]:
        return chain.from_iterable(self._compute_partitions())

    def tree_reduce(self, merge: Callable[[list[Block]], Block]) -> Block:
        partial_results = self.reduce_partitions(merge).iterate_blocks()
        merged = list(merge_incrementally(merge, partial_results))
        return merged[0] if merged else merge([])

    def _compute_partitions(self) -> Iterator[list[Block]]:
        """Yield each partition in order. At most two for each thread are in memory."""
        pool = ThreadPoolExecutor(self.thread_count, "textcls")
        pending: deque[Future[list[Block]]] = deque()
        progress, done_count = ProgressLog(), 0

        def wait_for_next() -> list[Block]:
            nonlocal done_count
            # A task's own pool is silent: the pool that runs the task reports it.
            while threading.current_thread() is threading.main_thread():
                total = max(self.partition_count, done_count + len(pending))
                progress.report_progress(f"{done_count} of about {total} tasks done")
                if wait([pending[0]], timeout=1).done:
                    break
            done_count += 1
            return pending.popleft().result()

        try:
            for partition in self.list_partitions():
                pending.append(pool.submit(list, partition))
                if len(pending) >= 2 * self.thread_count:
                    yield wait_for_next()
            while pending:
                yield wait_for_next()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class _SpillFile:
    """Pickled blocks in an unlinked temporary file, which stays in memory while it is small."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_UNSPILLED_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write_block(self, block: Any) -> tuple[int, int]:
        """Return the offset and the size of the stored `block`."""
        data = pickle.dumps(block, pickle.HIGHEST_PROTOCOL)
        with self._lock, explain_write_errors(f"The temporary directory {tempfile.gettempdir()}"):
            offset = self._file.seek(0, 2)
            self._file.write(data)
        return offset, len(data)

    def read_block(self, location: tuple[int, int]) -> Any:
        offset, size = location
        with self._lock:
            self._file.seek(offset)
            data = self._file.read(size)
        return pickle.loads(data)


def _apply_lazily(step: Step, blocks: Iterable[Any]) -> Iterator[Any]:
    """Call `step` in the thread that iterates the result."""
    yield from step(iter(blocks))


def _drain_queue(queue: deque[Any]) -> Iterator[Any]:
    """Yield the items of `queue` and drop its references, so that a task can free them."""
    while queue:
        yield queue.popleft()
