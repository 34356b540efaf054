"""Solve binary problems in tiles, so that a row is shuffled a few times, not once per pair.

Classes are packed into groups of about equal size. A task holds the rows of two groups and solves
their binary problems in place. The tiling does not affect the result.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.svm import dual, pruning
from textcls_spark.classifiers.svm.problems import (
    REST,
    SAMPLED_REST,
    BinaryProblems,
    Solution,
    SolverConfig,
)
from textcls_spark.classifiers.svm.solver_block import RowSelector, SolverBlock
from textcls_spark.engine.blocks import Blocks
from textcls_spark.engine.thread_blocks import ThreadBlocks
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import TrainingSet

_MAX_FILTERED_SHARE = 0.9  # A task that needs more of a block receives it whole, with no copy.


def solve_in_tiles(
    blocks: Blocks[SolverBlock], data: TrainingSet, config: SolverConfig
) -> list[list[Solution]]:
    """Return one solution per binary problem and value of C, indexed in that order."""
    thread_count = blocks.parallelism if blocks.is_single_machine else 1
    tiles = plan_tiles(
        config.problems,
        data.profile.class_nnz,
        data.max_task_nnz,
        blocks.parallelism // thread_count,
    )
    solve_tile = partial(_solve_tile, config, tiles, math.ceil(thread_count / len(tiles)))
    tile_classes = [np.unique(config.problems.class_pairs[tile]) for tile in tiles]
    results = blocks.group_and_apply(partial(_route_block, tile_classes), solve_tile, len(tiles))
    solutions_by_problem = dict(item for result in results.collect() for item in result)
    # In a fold of a very small corpus, a tile can have no rows.
    empty_solution = Solution(np.empty(0, np.uint32), np.empty(0, np.float32), 0.0, True)
    return [
        solutions_by_problem.get(index, [empty_solution] * len(config.c_path))
        for index in range(len(config.problems.class_pairs))
    ]


def plan_tiles(
    problems: BinaryProblems, class_nnz: Array, max_task_nnz: int, core_count: int
) -> list[Array]:
    """Return the indices into `problems` for each task, in descending order of total nnz."""
    tile_keys = np.zeros(len(problems.nnz), int)
    if class_nnz.sum() > max_task_nnz and REST not in problems.class_pairs:
        groups = _pack_by_size(class_nnz, max_task_nnz / 2)
        group_count, (first, second) = groups.max() + 1, groups[problems.class_pairs].T
        second = np.where(first == second, (first + 1) % group_count, second)
        tile_keys = np.minimum(first, second) * group_count + np.maximum(first, second)
        is_sampled = problems.class_pairs[:, 1] == SAMPLED_REST  # Their rows span all groups.
        tile_keys[is_sampled] = -1 - _pack_by_size(problems.nnz[is_sampled], max_task_nnz)
    tiles, nnz_per_core = [], max(problems.nnz.sum() / core_count, 1)
    for tile_key in np.unique(tile_keys):
        tile = np.flatnonzero(tile_keys == tile_key)
        tile = tile[np.argsort(-problems.nnz[tile])]
        part_count = min(
            len(tile), max(1, math.ceil(problems.nnz[tile].sum() / nnz_per_core - 0.01))
        )
        tiles += [tile[part::part_count] for part in range(part_count)]
    return sorted(tiles, key=lambda tile: -problems.nnz[tile].sum())


def _pack_by_size(sizes: Array, capacity: float) -> Array:
    """Assign groups by first-fit decreasing. An item above `capacity` gets a separate group."""
    groups, loads = np.empty(len(sizes), int), list[float]()
    for index in np.argsort(-sizes):
        candidates = (group for group, load in enumerate(loads) if load + sizes[index] <= capacity)
        groups[index] = group = next(candidates, len(loads))
        if group == len(loads):
            loads.append(0)
        loads[group] += sizes[index]
    return groups


def _route_block(
    tile_classes: list[Array], block: SolverBlock
) -> Iterator[tuple[int, SolverBlock]]:
    for task_index, classes in enumerate(tile_classes):
        mask, needed = np.isin(block.rows.labels, classes), block._replace(negatives=None)
        if block.negatives and SAMPLED_REST in classes:
            mask[block.negatives.row_indices[np.isin(block.negatives.indices, classes)]] = True
            needed = block
        if REST in classes or mask.sum() > _MAX_FILTERED_SHARE * len(mask):
            yield task_index, needed
        elif mask.any():
            yield task_index, needed.take_rows(np.flatnonzero(mask))


def _solve_tile(
    config: SolverConfig,
    tiles: list[Array],
    thread_count: int,
    task_index: int,
    parts: list[SolverBlock],
) -> list[tuple[int, list[Solution]]]:
    block = SolverBlock.concatenate_parts(parts)
    tile = tiles[task_index]
    solve = partial(_solve_problems, config, block.x, RowSelector(block, config.problems))
    if thread_count == 1:
        return solve(tile)
    batch_count = min(len(tile), 4 * thread_count)
    batches = ThreadBlocks.from_blocks(
        thread_count, [tile[n::batch_count] for n in range(batch_count)]
    )
    return [item for results in batches.map(solve).collect() for item in results]


def _solve_problems(
    config: SolverConfig,
    x: CsrMatrix,
    selector: RowSelector,
    indices: Array,
) -> list[tuple[int, list[Solution]]]:
    w, is_seen = np.zeros(x.column_count + 1, np.float32), np.zeros(x.column_count, np.bool_)
    results = []
    for index in indices.tolist():
        problem = selector.build_problem(index)
        terms = pruning.find_used_columns(x, problem.rows, is_seen)
        results.append((index, list(_solve_c_path(x, problem, config, index, w, terms))))
        w[terms if len(terms) < x.column_count else slice(None)] = w[-1] = 0
    return results


def _solve_c_path(
    x: CsrMatrix,
    problem: dual.DualProblem,
    config: SolverConfig,
    index: int,
    w: Array,
    terms: Array,
) -> Iterator[Solution]:
    """Each value of C is warm-started from the previous one."""
    options, alphas, accuracy = config.build_options(index), np.zeros(len(problem.rows)), 1.0
    for c in config.c_path:
        converged = dual.solve_dual(
            x, problem._replace(costs=problem.costs * c), options, alphas, w
        )
        if config.svm.order == "accuracy":
            accuracy = dual.estimate_leave_one_out_accuracy(x, problem, alphas, w)
        yield config.build_solution(index, w, terms, converged, accuracy)
