"""The executors' part of one round of `shards`: local solves, and the sums for the duality gap.

A shard's alphas are a task's output, so lineage can recompute them. The changes of the weights are
fixed-point integers, which add exactly in any order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.svm import dual
from textcls_spark.classifiers.svm.problems import SolverConfig
from textcls_spark.classifiers.svm.solver_block import RowSelector, SolverBlock
from textcls_spark.classifiers.svm.weight_layout import WeightLayout
from textcls_spark.jit import compile_kernel

_LOCAL_PASSES = 2  # More barely lower the number of rounds.


class Shard(NamedTuple):
    group: int
    block: SolverBlock
    alphas: dict[int, Array]  # by problem: [2, rows], after the last round and the one before


class RoundSums(NamedTuple):
    weight_changes: Array  # int32, in the order of `Round.weights`
    objective_terms: dict[int, Array]  # by group: [problems, 3] see `_sum_objective_terms`

    @classmethod
    def merge_parts(cls, parts: list[RoundSums]) -> RoundSums:
        changes = [part.weight_changes for part in parts]
        terms = dict(item for part in parts for item in part.objective_terms.items())
        return cls(sum(changes[1:], changes[0]), terms)


class Round(NamedTuple):
    config: SolverConfig
    c: float
    layout: WeightLayout
    scale: float  # sigma: each group acts as if this many groups took its step
    number: int
    indices: Array  # of the problems that have not converged; the next arrays follow them
    factors: Array  # that rescale the last alphas
    momenta: Array
    steps: Array  # the weight of one fixed-point unit
    weights: Array  # extrapolated by `momenta`, and concatenated

    def solve_partition(self, shards: Iterator[Shard]) -> Iterator[tuple[bool, Shard | RoundSums]]:
        """Yield (False, each updated shard), and then (True, their sums)."""
        sums = RoundSums(np.zeros(len(self.weights), np.int32), {})
        local_weights = np.empty_like(self.weights)
        for group, group_shards in groupby(shards, attrgetter("group")):
            local_weights[:] = self.weights
            sums.objective_terms[group] = np.zeros((len(self.indices), 3))
            for shard in group_shards:
                yield False, self._solve_shard(shard, local_weights, sums.objective_terms[group])
            arrays = self.weights, local_weights, sums.weight_changes
            for step, old, new, changes in zip(
                self.steps, *self._split_arrays(arrays), strict=True
            ):
                _add_fixed_point_changes(old, new, changes, np.float32(1 / (step * self.scale)))
        if sums.objective_terms:
            yield True, sums

    def _split_arrays(self, arrays: Iterable[Array]) -> list[list[Array]]:
        return [self.layout.split_weights(array, self.indices) for array in arrays]

    def _solve_shard(self, shard: Shard, local_weights: Array, objective_terms: Array) -> Shard:
        """The subproblem is an ordinary dual problem in alphas and costs times `scale`."""
        x, selector, layout = (
            shard.block.x,
            RowSelector(shard.block, self.config.problems),
            self.layout,
        )
        buffer, new_alphas = np.zeros(layout.feature_count + 1, np.float32), {}
        views = zip(*self._split_arrays([self.weights, local_weights]), strict=True)
        for position, (global_view, local_view) in enumerate(views):
            index = int(self.indices[position])
            problem = selector.build_problem(index, self.c)
            if not len(problem.rows):
                continue
            options = self.config.build_options(index)._replace(
                tolerance=0.0, max_passes=_LOCAL_PASSES, seed=self.config.seed + self.number
            )
            margins = np.zeros(len(problem.rows))
            if self.number:
                w = layout.expand_weights(index, global_view, buffer)
                margins = dual.compute_margins(x, problem, w)
            last, previous = shard.alphas.get(index, np.zeros((2, len(problem.rows)), np.float32))
            last = last * np.float32(self.factors[position])
            alphas = self.scale * (last + self.momenta[position] * (last - previous)).astype(float)
            w = layout.expand_weights(index, local_view, buffer)
            scaled_problem = problem._replace(costs=self.scale * problem.costs)
            dual.solve_dual(x, scaled_problem, options, alphas, w)
            layout.store_weights(index, w, local_view)
            alphas /= self.scale
            new_alphas[index] = np.array([alphas, last], np.float32)
            objective_terms[position] += _sum_objective_terms(
                problem.costs, options, margins, alphas
            )
        return shard._replace(alphas=new_alphas)


def _sum_objective_terms(
    costs: Array, options: dual.SolverOptions, margins: Array, alphas: Array
) -> tuple[float, float, float]:
    """Return the loss at `margins`, and the dual's linear and diagonal terms at `alphas`."""
    slacks = np.maximum(1 - margins, options.min_alpha)
    if not options.is_squared:
        return (costs * slacks).sum(), alphas.sum(), 0.0
    diagonal_terms = alphas**2 / np.maximum(4 * costs, 1e-300)
    return (costs * slacks**2).sum(), alphas.sum(), diagonal_terms.sum()


@compile_kernel
def _add_fixed_point_changes(old: Array, new: Array, changes: Array, factor: np.float32) -> None:
    for position in range(len(changes)):
        changes[position] += np.int32(np.rint((new[position] - old[position]) * factor))
