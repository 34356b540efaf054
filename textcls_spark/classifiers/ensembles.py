"""The ensemble model and its learners: bagging, boosting (SAMME: Zhu et al., 2009), voting."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.classifiers.base import ClassifierModel, score_in_batches
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace, fit_separately
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import WEIGHT_GRID
from textcls_spark.features.examples import Examples, TrainingSet, sum_tuples
from textcls_spark.settings import Settings

LearnersByName = Mapping[str, Learner]
_MAX_CONCURRENT_MEMBERS = 10
_POISSON_CDF = np.cumsum([math.exp(-1) / math.factorial(n) for n in range(12)])


@dataclass(frozen=True, eq=False)
class EnsembleModel:
    members: tuple[ClassifierModel, ...]
    weights: Array

    def compute_scores(self, x: CsrMatrix) -> Array:
        """Return each class's fraction of the votes. A member with constant scores abstains.

        The members' min-max normalized scores break ties and rank the remaining classes.
        """
        vote_sums = np.zeros(())
        tie_break_weight = self.weights.min() / (2 * len(self.members))
        for member, weight in zip(self.members, self.weights, strict=True):
            scores = member.compute_scores(x)
            min_scores, max_scores = (
                scores.min(axis=1, keepdims=True),
                scores.max(axis=1, keepdims=True),
            )
            is_top_class = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
            votes = is_top_class & (max_scores > min_scores)
            vote_sums = (
                vote_sums
                + weight * votes
                + tie_break_weight * (scores - min_scores) / (max_scores - min_scores + 1e-12)
            )
        return (vote_sums / self.weights.sum()).astype(np.float32)


def fit_bagging(learners: LearnersByName, data: TrainingSet, settings: Settings) -> FitResult:
    """Fit members on bootstrap samples, drawn as Poisson row weights to need no coordination."""
    data, base_learner = replace(data, blocks=data.blocks.cache()), learners[settings.ensemble.base]
    seeds = settings.classifier.seed * 1000 + 10 + np.arange(settings.ensemble.rounds)
    samples = [data.blocks.map(partial(_resample_block, seed)) for seed in seeds.tolist()]
    return _fit_concurrently(
        [(base_learner, replace(data, blocks=blocks)) for blocks in samples], settings
    )


def fit_boosting(learners: LearnersByName, data: TrainingSet, settings: Settings) -> FitResult:
    base_learner, class_count, cached_blocks = (
        learners[settings.ensemble.base],
        data.class_count,
        data.blocks.cache(),
    )
    # A tree with zero training error would stop boosting after one round.
    settings, weighted_data = (
        settings.with_defaults({"tree.smallest_leaf": 5}),
        replace(data, blocks=cached_blocks),
    )
    fits, member_weights, scale = list[FitResult](), list[float](), 1.0
    for _ in range(settings.ensemble.rounds):
        fit = base_learner.fit_untuned(weighted_data, settings)
        correct_sums, error_sums = weighted_data.blocks.map(
            partial(_sum_weights_by_outcome, fit.model, class_count)
        ).tree_reduce(sum_tuples)
        error_rate = error_sums.sum() / (correct_sums + error_sums).sum()
        if not 0 < error_rate < 1 - 1 / class_count:
            return _combine_fits(fits, member_weights) if error_rate and fits else fit
        fits.append(fit)
        member_weights.append(math.log((1 - error_rate) / error_rate * (class_count - 1)))
        class_weight_sums = correct_sums + error_sums * math.exp(member_weights[-1])
        normalizer = data.statistics.weight_sum / class_weight_sums.sum()
        scale *= normalizer
        blocks = cached_blocks.map(
            partial(
                _reweight_block,
                [fit.model for fit in fits],
                member_weights.copy(),
                scale,
                class_count,
            )
        )
        weighted_data = replace(
            data,
            blocks=blocks,
            statistics=data.statistics._replace(class_weight_sums=class_weight_sums * normalizer),
        )
    return _combine_fits(fits, member_weights)


def fit_voting(learners: LearnersByName, data: TrainingSet, settings: Settings) -> FitResult:
    return _fit_concurrently(
        [(learners[name], data) for name in settings.ensemble.members], settings
    )


def build_ensemble_learner(
    learners: LearnersByName,
    fit_ensemble: Callable[[LearnersByName, TrainingSet, Settings], FitResult],
) -> Learner:
    return Learner(
        fit_separately(partial(fit_ensemble, learners)), lambda *_: SearchSpace(relative_cost=1000)
    )


def _fit_concurrently(
    tasks: Sequence[tuple[Learner, TrainingSet]], settings: Settings
) -> FitResult:
    """Fit `tasks` in threads, so that a member with a single Spark task leaves no core idle."""
    with ThreadPoolExecutor(
        min(tasks[0][1].blocks.parallelism, _MAX_CONCURRENT_MEMBERS)
    ) as executor:
        fits = list(executor.map(lambda task: task[0].fit_untuned(task[1], settings), tasks))
    return _combine_fits(fits, [1.0] * len(fits))


def _combine_fits(fits: Sequence[FitResult], weights: Sequence[float]) -> FitResult:
    warnings = dict.fromkeys(warning for fit in fits for warning in fit.warnings)
    return FitResult(
        EnsembleModel(tuple(fit.model for fit in fits), np.array(weights)), tuple(warnings)
    )


def _replace_weights(block: Examples, weights: Array) -> Examples:
    return block._replace(
        rows=block.rows._replace(weights=np.round(weights * WEIGHT_GRID) / WEIGHT_GRID)
    )


def _resample_block(seed: int, block: Examples) -> Examples:
    sample_counts = _POISSON_CDF.searchsorted(hash_to_uniform(block.rows.hashes, seed))
    return _replace_weights(block, block.rows.weights * sample_counts)


def _find_errors(model: ClassifierModel, class_count: int, block: Examples) -> Array:
    return score_in_batches(model, block.x, class_count).argmax(axis=1) != block.rows.labels


def _sum_weights_by_outcome(
    model: ClassifierModel, class_count: int, block: Examples
) -> tuple[Any, ...]:
    """Return the per-class weight sums of the correctly and the incorrectly classified rows."""
    rows, is_error = block.rows, _find_errors(model, class_count, block)
    return tuple(
        np.bincount(rows.labels, rows.weights * mask, class_count) for mask in (~is_error, is_error)
    )


def _reweight_block(
    models: list[ClassifierModel],
    member_weights: list[float],
    scale: float,
    class_count: int,
    block: Examples,
) -> Examples:
    log_factors = sum(
        weight * _find_errors(model, class_count, block)
        for model, weight in zip(models, member_weights, strict=True)
    )
    return _replace_weights(block, block.rows.weights * scale * np.exp(log_factors))
