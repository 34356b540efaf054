"""The bounded sample on which `tuning` works, and its folds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.classifiers.learners import get_learner
from textcls_spark.engine.thread_blocks import ThreadBlocks
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.documents import Documents
from textcls_spark.settings import Settings
from textcls_spark.training.self_training import Labeller, PoolPlan
from textcls_spark.training.splitting import (
    FOLD_COUNT,
    Fold,
    Splitter,
    build_fold,
    compute_sampling_rates,
    find_rarest_classes,
)

_MAX_SAMPLE_DOCUMENTS = 100_000
_MAX_SCORES = 20_000_000
_MIN_SAMPLE_NNZ, _MAX_SAMPLE_NNZ = 4_000_000, 16_000_000
# The sample grows towards this many documents of each class, up to _MAX_GROWN_NNZ.
_DOCUMENTS_PER_CLASS, _MAX_GROWN_NNZ = 500, 32_000_000
_MIN_COST_BUDGET = 80_000_000  # nnz times the number of solvers, summed over all folds
_DENSE_DISCOUNT = 4  # A dense value costs a solver less than a term does.
_MAX_POOL_DOCUMENTS, _MAX_POOL_NNZ = 30_000, 4_000_000
_COST_SHARE = 0.15  # of the final fit's cost, which the folds may take if that is more


class SamplingPlan(NamedTuple):
    settings: Settings
    statistics: ClassStatistics
    sampling_rates: Array  # [classes + 1] per class; the last is for unlabelled rows
    nnz: int  # of the corpus, before selection
    coverage: float  # the share of `nnz` that `selection.terms` leaves
    pool_plan: PoolPlan | None = None  # If set, the other fields describe the labelled rows.

    @classmethod
    def from_corpus(
        cls,
        statistics: ClassStatistics,
        nnz: int,
        dense_row_nnz: int,
        vocabulary: TermCounts | None,
        settings: Settings,
    ) -> SamplingPlan:
        class_count = statistics.class_count
        if not statistics.document_count:
            return cls(settings, statistics, np.ones(class_count + 1), 0, 1.0)
        row_nnz = max(nnz, 1) / statistics.document_count + dense_row_nnz / _DENSE_DISCOUNT
        max_documents = min(_MAX_SAMPLE_DOCUMENTS, FOLD_COUNT * _MAX_SCORES // class_count)
        sample_nnz = min(max(nnz // 10, _MIN_SAMPLE_NNZ), _MAX_SAMPLE_NNZ)
        grown_size = min(max_documents, _MAX_GROWN_NNZ / row_nnz) / class_count
        if settings.tuning.sample_entries:
            sample_nnz, grown_size = settings.tuning.sample_entries, 0
        sampling_rates = compute_sampling_rates(
            statistics,
            min(max_documents, sample_nnz / row_nnz),
            min(grown_size, _DOCUMENTS_PER_CLASS),
        )
        selection, coverage = settings.selection, 1.0
        if vocabulary and selection.scope == "global" and vocabulary.term_count >= selection.terms:
            coverage = int(vocabulary.df.sum()) / max(nnz, 1)
        return cls(settings, statistics, sampling_rates, nnz, coverage)

    def with_pool(self, pool_plan: PoolPlan) -> SamplingPlan:
        rates = np.append(self.sampling_rates[:-1], pool_plan.sampling_rate)
        return self._replace(sampling_rates=rates, pool_plan=pool_plan)

    def sample_block(self, block: Documents) -> Documents:
        rates = self.sampling_rates[find_rarest_classes(block.rows, self.statistics.class_sizes)]
        is_sampled = hash_to_uniform(block.rows.hashes, self.settings.classifier.seed) < rates
        block = block._replace(rows=block.rows._replace(weights=block.rows.weights / rates))
        return block.filter_rows(is_sampled)


def compute_pool_rate(
    pool_size: int, row_nnz: float, dense_row_nnz: int, class_count: int
) -> float:
    max_rows = _MAX_POOL_NNZ / max(row_nnz + dense_row_nnz / _DENSE_DISCOUNT, 1)
    return min(1, min(_MAX_POOL_DOCUMENTS, max_rows, _MAX_SCORES / class_count) / pool_size)


def broadcast_sample(
    plan: SamplingPlan, task_count: int, block: Documents
) -> Iterator[tuple[int, Documents]]:
    sample = plan.sample_block(block)
    return ((task_index, sample) for task_index in range(task_count))


def fit_pool_labeller(plan: SamplingPlan, task_index: int, blocks: list[Documents]) -> Labeller:
    """Return the labeller of the whole pool. `blocks` are the parts of the sample."""
    assert plan.pool_plan
    return plan.pool_plan.scale_to_pool(plan.pool_plan.fit_labeller(_merge_sample(plan, blocks)))


def _merge_sample(plan: SamplingPlan, blocks: list[Documents]) -> Documents:
    """Return the rows in canonical order, with the corpus's mean weight."""
    sample, statistics = Documents.concatenate_parts(blocks), plan.statistics
    sample = sample.take_rows(sample.rows.compute_canonical_order())
    weights = sample.rows.weights
    if len(described := weights[sample.rows.is_labelled] if plan.pool_plan else weights):
        weights = weights * (statistics.weight_sum / statistics.document_count) / described.mean()
    return sample._replace(rows=sample.rows._replace(weights=weights))


def build_folds(plan: SamplingPlan, blocks: list[Documents], thread_count: int) -> list[Fold]:
    """`blocks` are the parts of the sample. In the folds, a row's split key is its group."""
    settings, statistics, sample = plan.settings, plan.statistics, _merge_sample(plan, blocks)
    pool = None
    if plan.pool_plan:  # The folds are those of the labelled rows alone.
        is_labelled = sample.rows.is_labelled
        sample, pool = sample.filter_rows(is_labelled), sample.filter_rows(~is_labelled)
        pool, blocks = pool.filter_rows(~np.isin(pool.rows.hashes, sample.rows.hashes)), [sample]
    if not sample.rows.row_count:
        return []
    splitter = Splitter.fit(
        ThreadBlocks.from_blocks(thread_count, blocks),
        ClassStatistics.from_rows(sample.rows, statistics.class_count, statistics.is_multilabel),
        settings,
    )
    fold_indices, groups = splitter.assign_folds(sample.rows), splitter.find_groups(sample.rows)
    sample = sample._replace(rows=sample.rows._replace(split_keys=groups))
    if statistics.unlabelled_count:
        fold_indices[~sample.rows.is_labelled] = -1
    if len(np.unique(sample.rows.labels[fold_indices[sample.rows.label_row_indices] >= 0])) < 2:
        return []  # A validation score requires at least two classes.
    relative_cost = get_learner(settings).build_search_space(settings, statistics).relative_cost
    affordable_nnz = max(_MIN_COST_BUDGET / relative_cost, _COST_SHARE * plan.nnz)
    max_folds = min(
        affordable_nnz / max(len(sample.counts.terms), 1),
        FOLD_COUNT * _MAX_SCORES / (len(fold_indices) * statistics.class_count),
    )
    fold_count = 1 if splitter.by_time else int(np.clip(max_folds, 1, settings.tuning.folds))
    masks = [fold_indices == fold_index for fold_index in range(fold_count)]
    masks = [mask for mask in masks if mask.any() and not mask.all()]

    def build_masked_fold(mask: Array) -> Fold:
        if not (plan.pool_plan and pool):
            return build_fold(sample, mask, statistics, settings, plan.coverage)
        training = Documents.concatenate_parts([sample.filter_rows(~mask), pool])
        training = plan.pool_plan.label_sample(training)
        rows = Documents.concatenate_parts([training, sample.filter_rows(mask)])
        is_validation = np.arange(rows.rows.row_count) >= training.rows.row_count
        return build_fold(rows, is_validation, statistics, settings)

    folds = ThreadBlocks.from_blocks(thread_count, masks).map(build_masked_fold)
    return [
        fold
        for fold in folds.collect()
        if fold.vocabulary.term_count and np.count_nonzero(fold.statistics.class_sizes) > 1
    ]
