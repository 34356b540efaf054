"""Tuning of settings on a bounded training sample.

Each task receives the sample, and for each fold selects, scales and fits on the other folds only.
Feature configs are compared on the first folds that hold _MIN_SCREENING_DOCUMENTS, and the best
one's variants on all folds. Executors divide the feature configs among themselves;
on one machine, threads share one task.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.classifiers.learners import get_learner
from textcls_spark.engine.blocks import Blocks
from textcls_spark.engine.thread_blocks import ThreadBlocks
from textcls_spark.evaluation.measures import ClassCounts
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.dense import DenseTransformer
from textcls_spark.features.documents import Documents, RowMetadata
from textcls_spark.settings import Settings
from textcls_spark.training.sampling import SamplingPlan, broadcast_sample, build_folds
from textcls_spark.training.splitting import Fold
from textcls_spark.training.validation import (
    FittedFold,
    TuningResult,
    compute_metric,
    concatenate_outputs,
    fit_fold,
    validate_choice,
)

_STANDARD_ERRORS_PER_STEP = 0.4
_PAIRED_STANDARD_ERRORS = 2.0  # of a variant's difference from the default
_MIN_ERROR_RATE, _SATURATED_METRIC = 0.01, 0.95
_MIN_SCREENING_DOCUMENTS = 3000


class TuningPlan(NamedTuple):
    sampling: SamplingPlan
    candidates: list[list[Settings]]  # each feature config's variants
    labels: tuple[str, ...]
    dense: DenseTransformer | None
    vocabulary_keys: Array  # of the final model
    statistics: ClassStatistics  # of the final model


class _Choice(NamedTuple):
    score: float  # penalized
    variant_index: int
    is_saturated: bool = False  # If so, no other candidate is chosen.


def tune_settings(corpus: Blocks[Documents], plan: TuningPlan) -> TuningResult:
    """Return the candidate with the best penalized validation score; the earlier one on a tie."""
    default_result = TuningResult(plan.candidates[0][0], plan.candidates[0])
    if not (plan.sampling.settings.tuning.folds and plan.sampling.statistics.document_count):
        return default_result
    task_count, thread_count = min(len(plan.candidates), corpus.parallelism), 1
    if corpus.is_single_machine:
        task_count, thread_count = 1, corpus.parallelism
    task_results = corpus.group_and_apply(
        partial(broadcast_sample, plan.sampling, task_count),
        partial(_evaluate_feature_configs, plan, task_count, thread_count),
        task_count,
    ).collect()
    results = [result for results in task_results for result in results]
    return min(results, key=itemgetter(0))[1] if results else default_result


def list_candidates(settings: Settings, statistics: ClassStatistics) -> list[list[Settings]]:
    """Return each feature config's variants, without duplicates caused by explicit `settings`."""
    search_space = get_learner(settings).build_search_space(settings, statistics)
    feature_configs = _deduplicate_settings(
        [settings.with_defaults(feature_config) for feature_config in search_space.feature_configs]
    )
    return [
        _deduplicate_settings(
            [feature_config.with_defaults(variant) for variant in search_space.variants]
        )
        for feature_config in feature_configs
    ]


def _deduplicate_settings(candidates: list[Settings]) -> list[Settings]:
    return list({candidate.model_dump_json(): candidate for candidate in candidates}.values())


def _evaluate_feature_configs(
    plan: TuningPlan, task_count: int, thread_count: int, task_index: int, blocks: list[Documents]
) -> list[tuple[tuple[bool, float, int], TuningResult]]:
    """Return this task's best result after its sort key, or [] if no fold is usable."""
    if not (folds := build_folds(plan.sampling, blocks, thread_count)):
        return []
    candidates = _drop_repeated_vector_spaces(list(enumerate(plan.candidates)), blocks)
    candidates = candidates[task_index::task_count]
    row_offsets = compute_offsets([fold.validation_rows.row_count for fold in folds])
    screening_count = int(row_offsets.searchsorted(_MIN_SCREENING_DOCUMENTS))
    screening_folds, other_folds = folds[:screening_count], folds[screening_count:]

    def fit_folds(configs: list[list[Settings]], folds: list[Fold]) -> Iterator[FittedFold]:
        work = ThreadBlocks.from_blocks(thread_count, list(product(configs, folds)))
        return work.map(partial(fit_fold, plan.labels, plan.dense)).iterate_blocks()

    fitted_stream, best = fit_folds([variants for _, variants in candidates], screening_folds), None
    for config_index, variants in candidates:
        fitted_folds = list(islice(fitted_stream, len(screening_folds)))
        choice = _choose_variant(screening_folds, fitted_folds, variants, config_index == 0)
        sort_key = not choice.is_saturated, -choice.score, config_index
        if best is None or sort_key < best[0]:
            best = sort_key, variants, fitted_folds, choice
        if choice.is_saturated:
            break
    if best is None:
        return []
    sort_key, variants, fitted_folds, choice = best
    if other_folds:
        fitted_folds += fit_folds([variants], other_folds)
        choice = _choose_variant(folds, fitted_folds, variants, variants is plan.candidates[0])
    result = validate_choice(
        plan.statistics,
        plan.vocabulary_keys,
        thread_count,
        folds,
        fitted_folds,
        variants,
        choice.variant_index,
    )
    return [(sort_key, result)]


def _drop_repeated_vector_spaces(
    candidates: list[tuple[int, list[Settings]]], blocks: list[Documents]
) -> list[tuple[int, list[Settings]]]:
    """`emphasis.lead` has no effect if texts are all lead, and another `svm.c` repays no fit."""
    _, (default, *_) = candidates[0]
    has_tail = any(
        (block.counts.lead_occurrences != block.counts.occurrences).any() for block in blocks
    )
    if default.weighting.norm != "l2" or has_tail:
        return candidates
    distinct: dict[str, tuple[int, list[Settings]]] = {}
    for config_index, variants in candidates:
        key = variants[0].model_dump_json(exclude={"emphasis": {"lead"}, "svm": {"c"}})
        distinct.setdefault(key, (config_index, variants))
    return list(distinct.values())


def _choose_variant(
    folds: list[Fold], fitted_folds: list[FittedFold], variants: list[Settings], is_default: bool
) -> _Choice:
    """Return the variant with the best penalized score.

    A default that is nearly perfect is kept. Its few errors cannot rank the candidates, and
    such a validation set is usually easier than new documents, for which the defaults are safest.
    """
    rows = RowMetadata.concatenate_parts([fold.validation_rows for fold in folds])
    truth = rows.to_indicator_matrix(folds[0].statistics.class_count)
    outputs = [concatenate_outputs(fitted_folds, index) for index in range(len(variants))]
    metrics = [compute_metric(output, truth, rows.weights) for output in outputs]
    error_rate = np.mean(outputs[0] != truth.argmax(axis=1)) if outputs[0].ndim == 1 else 1
    if is_default and error_rate < _MIN_ERROR_RATE and metrics[0] > _SATURATED_METRIC:
        return _Choice(metrics[0], 0, is_saturated=True)
    # Some of many candidates score higher by chance, so each step from the default is penalized.
    # The variance has a floor: it vanishes near 100%, where one rare-class document still matters.
    standard_errors = np.sqrt(
        [max(metric * (1 - metric), 0.1) / rows.row_count for metric in metrics]
    )
    config_penalties = variant_penalties = _STANDARD_ERRORS_PER_STEP * standard_errors
    if outputs[0].ndim == 1:  # A gain that rests on a few heavy or rare-class rows is noise.
        influences = _compute_influences(np.array(outputs), truth, rows.weights)
        paired_errors = np.sqrt(np.square(influences - influences[0]).sum(axis=1))
        variant_penalties = np.maximum(variant_penalties, _PAIRED_STANDARD_ERRORS * paired_errors)
    penalties = variant_penalties * (np.arange(len(variants)) > 0) + config_penalties * (
        not is_default
    )
    penalized_scores = np.round(metrics - penalties, 9)
    return _Choice(float(penalized_scores.max()), int(penalized_scores.argmax()))


def _compute_influences(predictions: Array, truth: Array, weights: Array) -> Array:
    """Return each prediction's first-order share [variants, rows] of the validation metric."""
    labels, class_count = truth.argmax(axis=1), truth.shape[1]
    hits, predicted, actual = ClassCounts.from_predictions(
        labels, predictions[0], weights, class_count
    )
    totals, is_correct = (predicted + actual)[predictions] + weights + 1e-12, predictions == labels
    f1_shares = (
        2 * (is_correct - hits[predictions] / totals) / totals / max(np.count_nonzero(actual), 1)
    )
    return weights * (is_correct / max(weights.sum(), 1e-12) + f1_shares) / 2
