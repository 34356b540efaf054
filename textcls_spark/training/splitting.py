"""The division of a corpus into folds, for tuning, calibration, `compare` and `audit`."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.engine.blocks import Blocks
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.documents import Documents, RowMetadata
from textcls_spark.features.selection import SelectionConfig, limit_coverage, select_terms
from textcls_spark.settings import Settings
from textcls_spark.text.counts import CountMatrix
from textcls_spark.text.terms import TermIndex
from textcls_spark.training.components import KeyMap, link_keys
from textcls_spark.training.near_duplicates import find_near_duplicates

FOLD_COUNT = 5
TEST_SET_KEY = -(2**62)
_MAX_STRATIFIED_GROUPS = 200_000
_MIN_TEMPLATE_TEXTS = 20


class Fold(NamedTuple):
    vocabulary: TermCounts
    statistics: ClassStatistics
    training: CountMatrix
    training_rows: RowMetadata
    validation: CountMatrix
    validation_rows: RowMetadata


class MarkedSplit:
    """Fold 0 is a test set, whose rows have TEST_SET_KEY as their split key."""

    def assign_folds(self, rows: RowMetadata) -> Array:
        return np.where(rows.split_keys == TEST_SET_KEY, 0, -1)


class Splitter(NamedTuple):
    """Folds in which near-duplicates, and the rows of a group, stay together. It works per block.

    A bounded sample of the groups is stratified by class, and the others go by hash. If `by_time`,
    fold 0 is the latest fifth of each class. A class's only group gets -1, which is no fold.
    """

    class_sizes: Array
    fold_count: int
    by_time: bool
    seed: int
    linked_groups: KeyMap  # from a text's or a group's hash to that of its component
    sample_folds: KeyMap = KeyMap.build_empty()  # by group
    start_times: Array = np.empty(0)  # [classes + 1] the earliest timestamp in fold 0

    @classmethod
    def fit(
        cls,
        documents: Blocks[Documents],
        statistics: ClassStatistics,
        settings: Settings,
        fold_count: int = FOLD_COUNT,
    ) -> Splitter:
        by_time, class_sizes = settings.input.time_col is not None, statistics.class_sizes
        describe_rows = partial(_describe_rows, statistics, by_time)
        pairs = find_near_duplicates(documents, statistics.document_count, describe_rows)
        linked_groups = link_keys(pairs[~_find_templates(pairs), :, 0])
        fold_count = FOLD_COUNT if by_time else fold_count
        splitter = cls(class_sizes, fold_count, by_time, settings.classifier.seed, linked_groups)
        sample_groups = partial(
            splitter._sample_groups, _MAX_STRATIFIED_GROUPS / statistics.document_count
        )
        groups, sort_keys, strata = documents.map(sample_groups).tree_reduce(_merge_samples)
        sizes, ranks = np.bincount(strata)[strata], np.arange(len(strata))
        folds = ranks % fold_count
        if by_time:
            folds = (sizes - 1 - ranks + strata.searchsorted(strata)) * fold_count // sizes
        folds[sizes == 1] = -1
        start_times = np.full(len(class_sizes) + 1, np.iinfo(np.int64).max)
        np.minimum.at(start_times, strata[folds == 0], sort_keys[folds == 0])
        return splitter._replace(
            sample_folds=KeyMap.from_items(groups, folds), start_times=start_times
        )

    def find_groups(self, rows: RowMetadata) -> Array:
        keys = _get_group_keys(rows, self.by_time)
        return self.linked_groups.get_values(keys, keys)

    def assign_folds(self, rows: RowMetadata) -> Array:
        groups = self.find_groups(rows)
        folds = (hash_to_uniform(groups, self.seed + 5) * self.fold_count).astype(int)
        if self.by_time:  # A linked row may have an earlier copy, so it stays in training.
            start_times = self.start_times[find_rarest_classes(rows, self.class_sizes)]
            is_unlinked = ~self.linked_groups.find_keys(rows.hashes)[1]
            folds = np.where((rows.split_keys >= start_times) & is_unlinked, 0, -1)
        return self.sample_folds.get_values(groups, folds)

    def _sample_groups(self, sampling_rate: float, block: Documents) -> Array:
        """Return the group, sort key and stratum of each sampled row, as three rows."""
        rows, groups = block.rows, self.find_groups(block.rows)
        sort_keys = rows.split_keys
        if not self.by_time:
            sort_keys = (hash_to_uniform(rows.hashes, self.seed + 1) * 2**53).astype(np.int64)
        sample = np.stack([groups, sort_keys, find_rarest_classes(rows, self.class_sizes)])
        return sample[:, hash_to_uniform(groups, 0) < sampling_rate]


def _get_group_keys(rows: RowMetadata, by_time: bool) -> Array:
    return rows.hashes if by_time else rows.split_keys


def _describe_rows(statistics: ClassStatistics, by_time: bool, rows: RowMetadata) -> Array:
    """Return each row's group key, its text's hash, and its class's size."""
    sizes = np.append(statistics.class_sizes, statistics.document_count)
    class_sizes = sizes[find_rarest_classes(rows, statistics.class_sizes)]
    return np.stack([_get_group_keys(rows, by_time), rows.hashes, class_sizes], axis=1)


def _find_templates(pairs: Array) -> Array:
    """Mark the pairs of different texts in components that exceed one fold's share of a class.

    Such texts follow a template that new documents will follow too, and no fold could hold them.
    """
    hashes, components = pairs[..., 1], link_keys(pairs[..., 1])
    _, indices, text_counts = np.unique(components.values, return_inverse=True, return_counts=True)
    pair_components = indices[components.find_keys(hashes[:, 0])[0]]
    limits = np.full(len(text_counts), _MIN_TEMPLATE_TEXTS)
    np.maximum.at(limits, pair_components, pairs[..., 2].max(axis=1) // FOLD_COUNT)
    return (text_counts > limits)[pair_components] & (hashes[:, 0] != hashes[:, 1])


def _merge_samples(samples: list[Array]) -> Array:
    """Keep each group's row with the lowest sort key, and order them by stratum and sort key."""
    sample = np.concatenate(samples, axis=1)
    sample = sample[:, np.lexsort(sample[::-1])]
    sample = sample[:, np.unique(sample[0], return_index=True)[1]]
    return sample[:, np.lexsort(sample)]


def compute_sampling_rates(
    statistics: ClassStatistics, sample_size: float, min_class_size: float = 0
) -> Array:
    """Return per-class rates that downsample the largest classes first, preserving rare ones."""
    sizes = np.append(
        statistics.class_sizes, max(statistics.document_count - statistics.class_sizes.sum(), 0)
    )
    target_size = sample_size * sizes.sum() / statistics.document_count
    sorted_sizes = np.sort(sizes)
    smaller_class_totals = sorted_sizes.cumsum() - sorted_sizes
    size_limits = (target_size - smaller_class_totals) / np.arange(len(sizes), 0, -1)
    return np.minimum(
        max(size_limits.max(), min_class_size, 2 * FOLD_COUNT) / np.maximum(sizes, 1), 1
    )


def build_fold(
    sample: Documents,
    validation_mask: Array,
    statistics: ClassStatistics,
    settings: Settings,
    coverage: float = 1.0,
) -> Fold:
    """`coverage` is the share of its non-zeros that selection leaves the whole corpus."""
    training_indices = np.flatnonzero(~validation_mask)
    validation_indices = np.flatnonzero(validation_mask)
    training = sample.take_rows(training_indices)
    training_statistics = ClassStatistics.from_rows(
        training.rows, statistics.class_count, statistics.is_multilabel
    )
    counts, config = TermCounts.from_documents(training), SelectionConfig.from_settings(settings)
    selection = limit_coverage(counts, training_statistics, config.selection, coverage)
    vocabulary = select_terms(counts, training_statistics, config._replace(selection=selection))
    term_indices = TermIndex(vocabulary.terms.keys).find_indices(sample.terms.keys)
    training_counts = sample.counts.take_rows(training_indices, term_indices)
    validation_counts = sample.counts.take_rows(validation_indices, term_indices)
    validation_rows = sample.rows.take_rows(validation_indices)
    return Fold(
        vocabulary,
        training_statistics,
        training_counts,
        training.rows,
        validation_counts,
        validation_rows,
    )


def find_rarest_classes(rows: RowMetadata, class_sizes: Array) -> Array:
    """Return each row's rarest class index, or `len(class_sizes)` for an unlabelled row."""
    classes_by_size = np.append(np.argsort(class_sizes, kind="stable"), len(class_sizes))
    ranks = np.full(rows.row_count, len(class_sizes))
    np.minimum.at(ranks, rows.label_row_indices, np.argsort(classes_by_size)[rows.labels])
    return classes_by_size[ranks]
