"""Fitting class by class, in parallel, on a bounded sample that each task receives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.errors import UsageError
from textcls_spark.features import chi_ig
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet
from textcls_spark.settings import Settings

Result = TypeVar("Result")
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_NNZ = 50_000, 16_000_000
_MIN_CLASS_ROWS = 200  # A smaller class is not sampled.


class ClassSample(NamedTuple):
    """The sample from one class's point of view. Its rows are `start` to `stop`."""

    x: CsrMatrix
    rows_by_term: CsrMatrix
    weights: Array
    start: int
    stop: int

    def rank_terms(self, max_count: int, min_support: int, is_positive: bool = True) -> Array:
        """Return the top terms by CHI, of those more (or less) frequent in the class."""
        terms = self.x.indices[self.x.offsets[self.start] : self.x.offsets[self.stop]]
        supports = np.bincount(terms, minlength=self.x.column_count)
        tables = chi_ig.build_tables(
            supports, self.rows_by_term.row_nnz, np.array(self.stop - self.start), self.x.row_count
        )
        association = (tables.a * tables.d - tables.b * tables.c) * (1 if is_positive else -1)
        counts = tables.a if is_positive else tables.b
        (candidates,) = np.nonzero((association > 0) & (counts >= min_support))
        order = np.argsort(-chi_ig.compute_chi(tables)[candidates], kind="stable")
        return candidates[order[:max_count]]


def fit_each_class(
    data: TrainingSet,
    settings: Settings,
    min_weight: float,
    fit_class: Callable[[ClassSample], Result],
) -> list[Result]:
    if data.terms is None:
        raise UsageError("This classifier needs terms, which LSI replaces. Remove --lsi.")
    sizes, task_count = data.statistics.class_sizes, min(data.blocks.parallelism, data.class_count)
    rate = min(_MAX_SAMPLE_ROWS / sizes.sum(), _MAX_SAMPLE_NNZ / max(data.profile.nnz, 1))
    rates = np.minimum(np.maximum(rate, _MIN_CLASS_ROWS / np.maximum(sizes, 1)), 1)
    parts = data.blocks.group_and_apply(
        partial(_broadcast_sample, rates, min_weight, settings.classifier.seed, task_count),
        partial(_fit_classes, fit_class, data.class_count, task_count),
        task_count,
    ).collect()
    return [result for _, result in sorted((r for part in parts for r in part), key=itemgetter(0))]


def _broadcast_sample(
    rates: Array, min_weight: float, seed: int, task_count: int, block: Examples
) -> Iterator[tuple[int, Examples]]:
    rows, row_rates = block.rows, rates[block.rows.labels]
    is_sampled = (hash_to_uniform(rows.hashes, seed + 9) < row_rates) & (rows.weights > 0)
    block = Examples(
        block.x.drop_values_below(min_weight), rows._replace(weights=rows.weights / row_rates)
    )
    sample = block if is_sampled.all() else block.take_rows(np.flatnonzero(is_sampled))
    return ((task_index, sample) for task_index in range(task_count))


def _fit_classes(
    fit_class: Callable[[ClassSample], Result],
    class_count: int,
    task_count: int,
    task_index: int,
    parts: list[Examples],
) -> list[tuple[int, Result]]:
    sample = Examples.concatenate_parts(parts)
    x, rows = sample.take_rows(sample.rows.compute_canonical_order())
    offsets = rows.labels.searchsorted(np.arange(class_count + 1)).tolist()
    view_class = partial(ClassSample, x, x.compute_transpose(), rows.weights)
    return [
        (index, fit_class(view_class(*offsets[index : index + 2])))
        for index in range(task_index, class_count, task_count)
    ]
