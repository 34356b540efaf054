"""Solve the SVMs that are too large for a task, all in the same passes over row shards.

The method is CoCoA+ (Ma, Smith, Jaggi, Jordan, Richtarik and Takac, ICML 2015) on the objective of
`dual`, with Nesterov's momentum and a restart whenever the dual objective falls. Rows are hashed
into groups. In a round, each group starts from the same w and improves its own alphas, visiting
its shards in turn, and the groups' changes of w are added. The number of rounds depends on the
number of groups, but not on that of shards or of problems.

The fit stops once the mean relative duality gap is under `svm.gap`, and a problem once its own is
under half of that. For any primal value P and dual value D(alpha), the
distance of w(alpha) from the exact solution is at most sqrt(2 (P - D)).
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from textcls_spark.arrays import Array, compute_offsets, split_by_size
from textcls_spark.classifiers.shards import compute_shard_keys
from textcls_spark.classifiers.svm.problems import Solution, SolverConfig
from textcls_spark.classifiers.svm.shard_round import Round, RoundSums, Shard
from textcls_spark.classifiers.svm.solver_block import SolverBlock
from textcls_spark.classifiers.svm.weight_layout import WeightLayout
from textcls_spark.engine.blocks import Blocks
from textcls_spark.features.examples import TrainingSet
from textcls_spark.progress import log

_MIN_GROUPS, _MAX_GROUPS, _GROUP_NNZ = 8, 512, 25_000_000
_MAX_PARTITION_NNZ = 200_000_000
_WEIGHT_BATCH_SIZE = 128_000_000  # A task holds three arrays of this size, and the driver four.


def solve_in_shards(
    blocks: Blocks[SolverBlock], data: TrainingSet, config: SolverConfig
) -> list[list[Solution]]:
    """Return one solution per binary problem and value of C, indexed in that order."""
    nnz, svm = data.profile.nnz, config.svm
    group_count = svm.shard_groups or min(
        _MIN_GROUPS * math.ceil(nnz / (_MIN_GROUPS * _GROUP_NNZ)), _MAX_GROUPS
    )
    max_group_rows = math.ceil(data.statistics.document_count / group_count)
    group_size = min(math.ceil(nnz / (group_count * svm.largest_task)), max_group_rows)
    partition_count = max(blocks.parallelism, nnz // _MAX_PARTITION_NNZ)
    shards = blocks.group_and_apply(
        partial(_partition_block, group_count * group_size),
        partial(_merge_shard, group_size),
        group_count * group_size,
        tasks_per_partition=group_size * max(1, group_count // partition_count),
    )
    layout = WeightLayout.from_class_pairs(config.problems.class_pairs, data)
    solutions: list[list[Solution]] = []
    for start, stop in split_by_size(compute_offsets(layout.sizes), _WEIGHT_BATCH_SIZE):
        path = [
            _run_rounds(shards, _Driver(config, c, layout, range(start, stop), group_count, data))
            for c in config.c_path
        ]
        solutions += map(list, zip(*path, strict=True))
    return solutions


class _ProblemState:
    def __init__(self, size: int, max_norm: float) -> None:
        self.weights = self.previous_weights = np.zeros(size, np.float32)
        self.step, self.factor = max_norm / 2**29, 1.0
        self.primal, self.dual, self.rounds_since_restart = math.inf, 0.0, 0

    @property
    def momentum(self) -> float:
        return max(self.rounds_since_restart - 1, 0) / (self.rounds_since_restart + 2)

    @property
    def relative_gap(self) -> float:
        return 1 - self.dual / self.primal if self.primal else 0.0


class _Driver:
    """The weights and the objectives of a batch of problems, between rounds."""

    def __init__(
        self,
        config: SolverConfig,
        c: float,
        layout: WeightLayout,
        indices: range,
        group_count: int,
        data: TrainingSet,
    ) -> None:
        self.config, self._c, self._layout, self._group_count = config, c, layout, group_count
        # The objective at w = 0 bounds |w|^2 / 2.
        max_objectives = c * config.problems.costs.max(axis=1) * data.statistics.weight_sum
        self._states = {
            index: _ProblemState(layout.sizes[index], math.sqrt(2 * max_objectives[index]))
            for index in indices
        }

    @property
    def mean_gap(self) -> float:
        return sum(state.relative_gap for state in self._states.values()) / len(self._states)

    def list_unconverged(self) -> list[int]:
        max_gap = self.config.svm.gap
        indices = [
            index for index, state in self._states.items() if state.relative_gap > max_gap / 2
        ]
        return indices if self.mean_gap > max_gap else []

    def plan_round(self, number: int) -> Round:
        indices = np.array(self.list_unconverged())
        states = [self._states[index] for index in indices]
        weights = np.empty(self._layout.sizes[indices].sum(), np.float32)
        for state, view in zip(states, self._layout.split_weights(weights, indices), strict=True):
            view[:] = state.weights + state.momentum * (state.weights - state.previous_weights)
        factors, momenta, steps = np.array(
            [(state.factor, state.momentum, state.step) for state in states]
        ).T
        scale = float(self._group_count)
        return Round(
            self.config,
            self._c,
            self._layout,
            scale,
            number,
            indices,
            factors,
            momenta,
            steps,
            weights,
        )

    def apply_sums(self, finished: Round, sums: RoundSums) -> None:
        terms = sum(sums.objective_terms[group] for group in sorted(sums.objective_terms))
        starts, changes = (
            self._layout.split_weights(array, finished.indices)
            for array in (finished.weights, sums.weight_changes)
        )
        for index, start, change, (loss, linear, diagonal) in zip(
            finished.indices, starts, changes, np.asarray(terms), strict=True
        ):
            state = self._states[index]
            state.previous_weights = state.weights
            state.weights = start + np.multiply(change, state.step, dtype=np.float32)
            state.primal = min(state.primal, loss + self._compute_squared_norm(index, start) / 2)
            quadratic = diagonal + self._compute_squared_norm(index, state.weights) / 2
            if (
                diagonal and linear > 0
            ):  # Without an upper bound, any multiple of alpha is feasible.
                state.factor = linear / (2 * quadratic)
                state.weights *= np.float32(state.factor)
            dual = state.factor * linear - state.factor**2 * quadratic
            state.rounds_since_restart = state.rounds_since_restart + 1 if dual > state.dual else 0
            state.dual = dual

    def list_solutions(self) -> list[Solution]:
        terms, unconverged = (
            np.arange(self._layout.feature_count, dtype=np.uint32),
            self.list_unconverged(),
        )
        return [
            self.config.build_solution(
                index, self._expand_weights(index, state.weights), terms, index not in unconverged
            )
            for index, state in self._states.items()
        ]

    def _expand_weights(self, index: int, stored: Array) -> Array:
        zeros = np.zeros(self._layout.feature_count + 1, np.float32)
        return self._layout.expand_weights(index, stored, zeros)

    def _compute_squared_norm(self, index: int, stored: Array) -> float:
        return float(np.square(self._expand_weights(index, stored)).sum())


def _run_rounds(shards: Blocks[Shard], driver: _Driver) -> list[Solution]:
    for number in range(driver.config.svm.most_rounds):
        current, previous_shards = driver.plan_round(number), shards
        solved = shards.map_partitions(current.solve_partition)
        shards, sums = solved.cache_and_reduce(RoundSums.merge_parts)
        driver.apply_sums(current, sums)
        previous_shards.release_cache()
        log.info(f"          round {number + 1}: the duality gap is {driver.mean_gap:.0%}")
        if not driver.list_unconverged():
            break
    shards.release_cache()
    return driver.list_solutions()


def _partition_block(shard_count: int, block: SolverBlock) -> Iterator[tuple[int, SolverBlock]]:
    shard_indices = (compute_shard_keys(block.rows) * shard_count).astype(int)
    order = np.argsort(shard_indices)
    present, starts = np.unique(shard_indices[order], return_index=True)
    return zip(present.tolist(), map(block.take_rows, np.split(order, starts[1:])), strict=False)


def _merge_shard(group_size: int, shard_index: int, parts: list[SolverBlock]) -> Shard:
    block = SolverBlock.concatenate_parts(parts)
    return Shard(
        shard_index // group_size, block.take_rows(block.rows.compute_canonical_order()), {}
    )
