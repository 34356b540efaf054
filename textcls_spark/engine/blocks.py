"""The collection interface that every job is written against, and its eager in-memory form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, TypeVar

Block = TypeVar("Block")
Piece = TypeVar("Piece")
Result = TypeVar("Result")
Step = Callable[[Iterator[Any]], Iterable[Any]]  # from one partition's blocks to its new blocks
FAN_IN = 8  # the number of partial results that are merged in one call


class Blocks(ABC, Generic[Block]):
    """A lazy, partitioned collection. No result may depend on the order or the size of blocks.

    Functions run on executors or on threads, so they must be picklable and must not modify their
    blocks or any state that they share.
    """

    parallelism: int  # the number of tasks that can run concurrently
    is_single_machine = False  # If so, one task may use `parallelism` threads, and copy less.

    @abstractmethod
    def map_partitions(
        self, function: Callable[[Iterator[Block]], Iterable[Result]]
    ) -> Blocks[Result]:
        """Apply `function` to the blocks of each partition."""

    @abstractmethod
    def shuffle_by_task(
        self: Blocks[tuple[int, Piece]], task_count: int, tasks_per_partition: int = 1
    ) -> Blocks[tuple[int, Piece]]:
        """Move the pieces of `tasks_per_partition` consecutive tasks, in order, to a partition."""

    @abstractmethod
    def cache(self) -> Blocks[Block]:
        """Return the same blocks, computed only once."""

    def cache_and_reduce(
        self: Blocks[tuple[bool, Any]], merge: Callable[[list[Result]], Result]
    ) -> tuple[Blocks[Any], Result]:
        """Cache (flag, block) pairs now. Return the unflagged blocks, and the merge of the others.

        A partition may have one flagged block. Iterative solvers carry their state this way.
        """
        cached = self.cache()
        result = cached.map_partitions(partial(_select_by_flag, True)).tree_reduce(merge)
        return cached.map_partitions(partial(_select_by_flag, False)), result

    def release_cache(self) -> None:
        """Free the storage of cached blocks, where dropping the reference does not."""

    @abstractmethod
    def collect(self) -> list[Block]: ...

    def iterate_blocks(self) -> Iterator[Block]:
        """Yield the blocks in order, without holding them all where the engine can avoid it."""
        return iter(self.collect())

    def cache_and_summarize(
        self, summarize: Callable[[Block], Result]
    ) -> tuple[Blocks[Block], list[Result]]:
        """Cache the blocks now, and return them with a summary of each."""
        cached = self.cache()
        return cached, cached.map(summarize).collect()

    def map(self, function: Callable[[Block], Result]) -> Blocks[Result]:
        return self.map_partitions(partial(map, function))

    def group_and_apply(
        self,
        route: Callable[[Block], Iterable[tuple[int, Piece]]],
        function: Callable[[int, list[Piece]], Result],
        task_count: int,
        tasks_per_partition: int = 1,
    ) -> Blocks[Result]:
        """Call `function` once for each task index, on the pieces that `route` addresses to it."""
        pieces = self.map_partitions(partial(_route_blocks, route))
        shuffled = pieces.shuffle_by_task(task_count, tasks_per_partition)
        return shuffled.map_partitions(partial(_apply_by_task, function))

    def reduce_partitions(self, merge: Callable[[list[Block]], Block]) -> Blocks[Block]:
        """Merge each partition's blocks into one."""
        return self.map_partitions(partial(merge_incrementally, merge))

    def tree_reduce(self, merge: Callable[[list[Block]], Block]) -> Block:
        """Merge all blocks into one. The driver receives only partial results."""
        return merge(self.reduce_partitions(merge).collect())


class InMemoryBlocks(Blocks[Block]):
    """One eager partition, with which a task runs a whole learner."""

    parallelism = 1

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = list(blocks)

    def map_partitions(
        self, function: Callable[[Iterator[Block]], Iterable[Result]]
    ) -> Blocks[Result]:
        return InMemoryBlocks(function(iter(self._blocks)))

    def shuffle_by_task(self: Any, task_count: int, tasks_per_partition: int = 1) -> Blocks[Any]:
        return InMemoryBlocks(sorted(self._blocks, key=itemgetter(0)))

    def cache(self) -> Blocks[Block]:
        return self

    def collect(self) -> list[Block]:
        return self._blocks


def merge_incrementally(
    merge: Callable[[list[Block]], Block], blocks: Iterable[Block]
) -> Iterator[Block]:
    """Yield the merge of `blocks`, if there are any, while holding at most FAN_IN of them."""
    pending: list[Block] = []
    for block in blocks:
        pending.append(block)
        if len(pending) == FAN_IN:
            pending = [merge(pending)]
    if pending:
        yield merge(pending)


def _route_blocks(route: Callable[[Any], Iterable[Any]], blocks: Iterator[Any]) -> Iterator[Any]:
    for block in blocks:
        yield from route(block)


def _apply_by_task(
    function: Callable[[int, list[Piece]], Result], addressed: Iterator[tuple[int, Piece]]
) -> Iterator[Result]:
    for task, pieces in groupby(addressed, itemgetter(0)):
        yield function(task, [piece for _, piece in pieces])


def _select_by_flag(expected_flag: bool, flagged: Iterator[tuple[bool, Any]]) -> Iterator[Any]:
    return (block for flag, block in flagged if flag == expected_flag)
