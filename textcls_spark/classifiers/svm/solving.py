"""The choice of a solver for each binary problem, and warnings about the solutions."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.svm.negatives import NegativeSampler
from textcls_spark.classifiers.svm.problems import BinaryProblems, Solution, SolverConfig
from textcls_spark.classifiers.svm.shards import solve_in_shards
from textcls_spark.classifiers.svm.solver_block import SolverBlock
from textcls_spark.classifiers.svm.tiles import solve_in_tiles
from textcls_spark.features.examples import TrainingSet, sum_tuples
from textcls_spark.settings import Settings
from textcls_spark.settings.learning import SvmSettings

_MAX_UNREPORTED_PRUNING = 0.15  # of the squared weights, on average and beyond `svm.prune`


def solve_problems(
    data: TrainingSet,
    class_pairs: Array,
    variants: Sequence[Settings],
    sampler: NegativeSampler | None = None,
) -> dict[float, list[Solution]]:
    """Return the solution of each binary problem in `class_pairs`, by value of C."""
    svm, c_path = variants[0].svm, sorted({variant.svm.c for variant in variants})
    blocks = data.blocks.map(partial(SolverBlock.from_examples, sampler))
    negative_nnz = np.zeros(data.class_count)
    if sampler and data.profile.nnz > min(svm.largest_task, data.max_task_nnz):
        (negative_nnz,) = blocks.map(SolverBlock.count_negative_nnz).tree_reduce(sum_tuples)
    elif sampler:  # Every problem fits a task, so an estimate suffices to balance the tasks.
        negative_nnz += data.profile.nnz * sampler.probabilities.sum() / data.class_count
    problems = BinaryProblems.from_class_pairs(class_pairs, data, svm, negative_nnz)
    is_large, solutions = problems.nnz > svm.largest_task, dict[int, list[Solution]]()
    for solver, mask in (solve_in_tiles, ~is_large), (solve_in_shards, is_large):
        if len(indices := np.flatnonzero(mask)):
            seed = variants[0].classifier.seed
            config = SolverConfig(problems.take_problems(indices), svm, c_path, seed)
            solutions.update(zip(indices.tolist(), solver(blocks, data, config), strict=True))
    return {
        c: [solutions[index][step] for index in range(len(class_pairs))]
        for step, c in enumerate(c_path)
    }


def list_warnings(
    labels: tuple[str, ...], class_pairs: Array, solutions: list[Solution], svm: SvmSettings
) -> tuple[str, ...]:
    unconverged = [
        f"{labels[positive]} against {labels[negative] if negative >= 0 else 'the rest'}"
        for (positive, negative), solution in zip(class_pairs, solutions, strict=True)
        if not solution.converged
    ]
    warnings = []
    if unconverged:
        examples = "; ".join(unconverged[:10]) + ("; ..." if len(unconverged) > 10 else "")
        warnings.append(
            f"{len(unconverged)} of {len(class_pairs)} SVMs did not converge ({examples}). "
            "Raise svm.most_passes (svm.most_rounds for a sharded fit) or lower svm.c."
        )
    pruned_shares = np.array([solution.pruned_share for solution in solutions])
    if pruned_shares.mean() > svm.prune + _MAX_UNREPORTED_PRUNING:
        warnings.append(
            f"svm.most_weights={svm.most_weights} pruned up to {pruned_shares.max():.0%} of an "
            f"SVM's squared weights, and {pruned_shares.mean():.0%} on average, which may lower "
            "accuracy. Raise it."
        )
    return tuple(warnings)
