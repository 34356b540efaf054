"""Labels for unlabelled documents (the pool), by self-training or from a teacher.

A labeller is fitted on a bounded sample in one task, and then labels the pool in one pass.

Self-training alternates between scoring the sample and keeping, in each class, a growing share of
its widest margins. It scores by naive Bayes over the terms, plus ridge regression over any
dense values: unlike an SVM, these learn from every row, and not from the doubtful ones. Each row is
scored by a model that was fitted without it, so an early mistake does not confirm itself.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.classifiers.base import ClassifierModel, score_in_batches
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.dense import DenseTransformer
from textcls_spark.features.documents import WEIGHT_GRID, Documents
from textcls_spark.features.examples import Examples
from textcls_spark.features.selection import SelectionConfig, select_terms
from textcls_spark.model.vectorizer import Vectorizer
from textcls_spark.settings import Settings
from textcls_spark.training.pool_filter import PoolFilter
from textcls_spark.training.validation import fit_in_memory

_PART_COUNT = 4
# The shares of the pool that the first and the last round keep, and the number of rounds. Dense
# values make the first scores far more accurate, and are harmed more by a sample of extreme rows.
_SPARSE_SCHEDULE, _DENSE_SCHEDULE = np.array([0.07, 0.75, 10]), np.array([0.5, 0.95, 5])
_QUOTA_EXPONENT = 0.5  # 0 would keep equal classes, and 1 would let the largest take over.
_POOL_WEIGHT = 1 / 3  # relative to a labelled row
_RELATIVE_SMOOTHING, _ABSOLUTE_SMOOTHING = 0.3, 0.05
_DENSE_SPREAD, _RIDGE = 2.0, 0.2
_UNSUPERVISED_FEATURES = {"emphasis.concentration": 0, "emphasis.idf_power": 1, "emphasis.lead": 0}


class Labeller(NamedTuple):
    vectorize_block: Callable[[Documents], Examples]
    classifier: ClassifierModel
    min_margins: Array  # [classes]
    pool_filter: PoolFilter
    weight: float

    def label_block(self, block: Documents) -> Documents:
        """Return the labelled rows of `block`, and the others to which it gives a class."""
        rows, x = block.rows, self.vectorize_block(block).x
        classes, margins = _find_best(score_in_batches(self.classifier, x, len(self.min_margins)))
        is_accepted = (margins > self.min_margins[classes]) & self.pool_filter.accept_rows(block)
        classes[rows.is_labelled] = rows.labels
        weights = np.where(rows.is_labelled, rows.weights, self.weight)
        block = block._replace(rows=rows.with_labels(classes)._replace(weights=weights))
        return block.filter_rows(rows.is_labelled | is_accepted)


class PoolPlan(NamedTuple):
    """How a labeller is fitted."""

    labels: tuple[str, ...]
    settings: Settings
    dense: DenseTransformer | None
    seeds: Documents | None  # a row of keywords for each class that has them
    sampling_rate: float  # of the pool
    self_trains: bool = True
    distills: bool = False

    def label_sample(self, sample: Documents) -> Documents:
        return self.fit_labeller(sample).label_block(sample)

    def fit_labeller(self, sample: Documents) -> Labeller:
        """`sample` has labelled and unlabelled rows, in canonical order."""
        labelled = sample.filter_rows(sample.rows.is_labelled)
        weight = _POOL_WEIGHT * (labelled.rows.weights.mean() if labelled.rows.row_count else 1)
        pool_filter = PoolFilter.fit(sample)
        if self.self_trains:
            on_topic = sample.filter_rows(sample.rows.is_labelled | pool_filter.accept_rows(sample))
            labeller = Labeller(*self._self_train(on_topic), pool_filter, weight)
            if not self.distills:
                return labeller
            labelled = labeller.label_block(sample)
        vectorizer = self._build_vectorizer(labelled, self.settings)
        examples = vectorizer.build_block_function()(labelled)
        (teacher,) = fit_in_memory(vectorizer, examples, self.labels, [self.settings])
        min_margins = np.zeros(len(self.labels))
        return Labeller(
            vectorizer.build_block_function(), teacher, min_margins, pool_filter, weight
        )

    def scale_to_pool(self, labeller: Labeller) -> Labeller:
        """Give the whole pool its sample's total weight, which is what validation measured."""
        steps = max(round(labeller.weight * self.sampling_rate * WEIGHT_GRID), 1)
        return labeller._replace(weight=steps / WEIGHT_GRID)

    def _build_vectorizer(self, sample: Documents, settings: Settings) -> Vectorizer:
        statistics = ClassStatistics.from_rows(sample.rows, len(self.labels), False)
        config = SelectionConfig.from_settings(settings)
        vocabulary = select_terms(TermCounts.from_documents(sample), statistics, config)
        return Vectorizer.from_vocabulary(vocabulary, statistics, settings, self.dense)

    def _self_train(self, sample: Documents) -> tuple[Any, LinearModel, Array]:
        if self.seeds:
            sample = Documents.concatenate_parts([sample, self.seeds])
        changes = {"selection.score": "df", "selection.scope": "global", "selection.min_df": 2}
        settings = self.settings.with_changes(_UNSUPERVISED_FEATURES | changes)
        vectorizer = self._build_vectorizer(sample, settings)
        vectorize_block = vectorizer.build_block_function()
        x, rows = vectorize_block(sample)
        estimator = _Estimator.from_matrix(x, vectorizer, len(self.labels))
        pool = np.flatnonzero(~rows.is_labelled)
        classes, weights = np.zeros(rows.row_count, np.int64), rows.is_labelled * 1.0
        classes[rows.is_labelled] = rows.labels
        parts = np.full(rows.row_count, -1)
        parts[pool] = hash_to_uniform(rows.hashes[pool], 17) * _PART_COUNT
        part_rows = [np.flatnonzero(parts == part) for part in range(_PART_COUNT)]
        part_matrices = list(map(x.take_rows, part_rows))
        scores = np.zeros((rows.row_count, len(self.labels)), np.float32)
        blend = min(estimator.value_norm, 1)
        first, last, round_count = (1 - blend) * _SPARSE_SCHEDULE + blend * _DENSE_SCHEDULE
        for share in np.linspace(first, last, round(round_count)):
            precision = estimator.compute_precision(classes, weights)
            for part, indices in enumerate(part_rows):
                model = estimator.fit_model(classes, weights * (parts != part), precision)
                scores[indices] = model.compute_scores(part_matrices[part])
            classes[pool], margins = _find_best(scores[pool])
            min_margins = _find_min_margins(classes[pool], margins, share, len(self.labels))
            weights[pool] = _POOL_WEIGHT * (margins > min_margins[classes[pool]])
        return vectorize_block, estimator.fit_model(classes, weights, precision), min_margins


class _Estimator(NamedTuple):
    counts: Any  # [rows, features] in SciPy's format: the terms and indicators, without `values`
    values: Array  # [rows, dense values]
    value_start: int  # the feature index of the first
    value_norm: float  # the root mean square over the rows
    class_count: int

    @classmethod
    def from_matrix(cls, x: CsrMatrix, vectorizer: Vectorizer, class_count: int) -> _Estimator:
        start, counts = vectorizer.vocabulary.term_count, x.to_scipy().copy()
        stop = start + (vectorizer.dense.value_count if vectorizer.dense else 0)
        values = counts[:, start:stop].toarray()
        counts.data[(start <= counts.indices) & (counts.indices < stop)] = 0
        counts.eliminate_zeros()
        norm = float(np.linalg.norm(values)) / len(values) ** 0.5
        return cls(counts, values, start, norm, class_count)

    def compute_precision(self, classes: Array, weights: Array) -> Array:
        """Return the inverse of the regularised covariance of `values`, over equal classes."""
        (rows,), width = np.nonzero(weights), self.values.shape[1]
        shares = weights[rows] / np.bincount(classes, weights)[classes[rows]]
        shares = (shares / shares.sum()).astype(np.float32)
        scaled = (self.values[rows] - shares @ self.values[rows]) * np.sqrt(shares)[:, None]
        ridge = _RIDGE * self.value_norm**2 / max(width, 1) + 1e-12
        return np.linalg.inv(scaled.T @ scaled + np.diag(np.full(width, ridge, np.float32)))

    def fit_model(self, classes: Array, weights: Array, precision: Array) -> LinearModel:
        """All classes get the same prior. The quotas decide their sizes."""
        from scipy.sparse import csr_matrix

        (rows,) = np.nonzero(weights)
        shape = self.class_count, len(weights)
        membership = csr_matrix((np.float32(weights[rows]), (classes[rows], rows)), shape)
        sums = membership @ self.counts
        totals = np.asarray(sums.sum(axis=1)).ravel() + 1e-9
        rates = sums.data / np.repeat(totals, np.diff(sums.indptr))
        mean_rates = np.bincount(sums.indices, rates, sums.shape[1]) / self.class_count
        smoothing = _RELATIVE_SMOOTHING * mean_rates + _ABSOLUTE_SMOOTHING / totals.mean()
        sums.data = np.log1p(rates / smoothing[sums.indices])
        by_class, intercepts = sums, np.zeros(self.class_count)
        if self.value_norm:
            sizes = np.asarray(membership.sum(axis=1))
            means = membership @ self.values / np.maximum(sizes, 1e-9)
            center = means.mean(axis=0)
            directions = (means - center) @ precision  # those of ridge regression
            intercepts = -directions @ center
            # The dense scores' spread between classes is set relative to the sparse ones'.
            sample = slice(None, None, 1 + len(weights) // 500)
            sparse_spread = (self.counts[sample] @ sums.T).toarray().std(axis=1).mean()
            dense_spread = (self.values[sample] @ directions.T + intercepts).std(axis=1).mean()
            scale = _DENSE_SPREAD * self.value_norm * sparse_spread / max(dense_spread, 1e-12)
            block = csr_matrix(directions * scale)
            indices = block.indices + self.value_start
            by_class = sums + csr_matrix((block.data, indices, block.indptr), sums.shape)
            intercepts = intercepts * scale
        matrix = CsrMatrix.from_matrix(by_class).compute_transpose()
        return LinearModel.from_weights(matrix, intercepts)


def _find_best(scores: Array) -> tuple[Array, Array]:
    """Return each row's best class, and its margin over the second."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return scores.argmax(axis=1), best - second


def _find_min_margins(classes: Array, margins: Array, share: float, class_count: int) -> Array:
    """Return for each class the margin above which it has its quota of `share` of the rows."""
    sizes = np.bincount(classes, minlength=class_count)
    quota_weights = sizes**_QUOTA_EXPONENT
    quotas = (share * len(classes) * quota_weights / max(quota_weights.sum(), 1)).astype(int)
    sorted_margins = np.append(margins[np.lexsort((-margins, classes))], 0)
    first_rejected = np.where(quotas < sizes, sizes.cumsum() - sizes + quotas, -1)
    return sorted_margins[first_rejected]
