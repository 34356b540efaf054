"""Naive Bayes model and learner: multinomial, complement (Rennie et al., 2003), Bernoulli.

With unlabelled rows, fitting continues by EM (Nigam et al., 2000), which alternates between
assigning soft labels and recounting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.errors import UsageError
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, TrainingSet, sum_by_class, sum_tuples
from textcls_spark.settings import Settings
from textcls_spark.settings.classifiers import NaiveBayesSettings

_MIN_PROBABILITY = 0.01  # Smaller probabilities are dropped, which keeps the sums sparse.


@dataclass(frozen=True, eq=False)
class NaiveBayesModel:
    """A term's weight in a class is `unseen`, plus a sparse `seen` weight if they co-occur."""

    seen: LinearModel
    unseen: Array  # [classes]
    is_binary: bool

    def compute_scores(self, x: CsrMatrix) -> Array:
        x = self.prepare_inputs(x)
        row_sums = np.bincount(x.row_indices, x.values, x.row_count)
        return self.seen.compute_scores(x) + np.outer(row_sums, self.unseen).astype(np.float32)

    def compute_contributions(
        self, x: CsrMatrix, first_classes: Array, second_classes: Array
    ) -> tuple[Array, Array]:
        x = self.prepare_inputs(x)
        contributions, constants = self.seen.compute_contributions(x, first_classes, second_classes)
        return contributions + x.values * (
            self.unseen[first_classes] - self.unseen[second_classes]
        )[x.row_indices], constants

    def prepare_inputs(self, x: CsrMatrix) -> CsrMatrix:
        return x._replace(values=np.ones_like(x.values)) if self.is_binary else x


def fit_naive_bayes_variants(data: TrainingSet, variants: Sequence[Settings]) -> list[FitResult]:
    is_binary = variants[0].naive_bayes.kind == "bernoulli"
    term_sums, weight_sums = data.blocks.map(
        partial(_count_labelled, data.class_count, is_binary)
    ).tree_reduce(sum_tuples)
    if not is_binary and (term_sums.data < 0).any():
        raise UsageError("naive-bayes needs vectors with no negative values. Remove --lsi.")
    fits = []
    for options in (variant.naive_bayes for variant in variants):
        model = _estimate_model(term_sums, weight_sums, options)
        unlabelled_weight = options.unlabelled_weight if data.statistics.unlabelled_count else 0
        for _ in range(options.rounds if unlabelled_weight else 0):
            soft_counts = data.blocks.map(partial(_count_unlabelled, model)).tree_reduce(sum_tuples)
            model = _estimate_model(
                term_sums + unlabelled_weight * soft_counts[0],
                weight_sums + unlabelled_weight * soft_counts[1],
                options,
            )
        fits.append(FitResult(model))
    return fits


def build_search_space(settings: Settings, statistics: ClassStatistics) -> SearchSpace:
    if statistics.unlabelled_count:  # The default is without EM.
        variants = [{"naive_bayes.unlabelled_weight": weight} for weight in (0, 0.01, 0.1, 1)]
        return SearchSpace([{"naive_bayes.alpha": alpha} for alpha in (0.1, 0.01)], variants, 4)
    return SearchSpace(
        variants=[{"naive_bayes.alpha": alpha} for alpha in (0.01, 0.001, 0.03, 0.1, 1)]
    )


LEARNER = Learner(fit_naive_bayes_variants, build_search_space, uses_unlabelled=True)


def _estimate_model(
    term_sums: Any, weight_sums: Array, options: NaiveBayesSettings
) -> NaiveBayesModel:
    """Estimate the model, omitting the part of each term's weight that all classes share."""
    counts, alpha = CsrMatrix.from_matrix(term_sums.sorted_indices()), options.alpha
    classes, observed_sums = counts.indices, counts.values.astype(float)
    class_totals = np.bincount(classes, observed_sums, counts.column_count)
    log_priors = np.log(np.maximum(weight_sums, 1e-12) / weight_sums.sum())
    if options.kind == "multinomial":
        weights, unseen = (
            np.log1p(observed_sums / alpha),
            -np.log(class_totals + alpha * counts.row_count),
        )
    elif options.kind == "complement":
        term_totals = np.bincount(counts.row_indices, observed_sums)[counts.row_indices] + alpha
        weights, log_priors = -np.log1p(-observed_sums / term_totals), np.zeros_like(log_priors)
        unseen = np.log(class_totals.sum() - class_totals + alpha * counts.row_count)
    else:
        log_absences = np.log1p(-observed_sums / (weight_sums[classes] + alpha))
        weights, unseen = (
            np.log1p(observed_sums / alpha) - log_absences,
            -np.log(weight_sums + alpha),
        )
        log_priors += np.bincount(classes, log_absences, counts.column_count)
        log_priors += counts.row_count * np.log1p(-alpha / (weight_sums + 2 * alpha))
    linear = LinearModel.from_weights(
        counts._replace(values=weights.astype(np.float32)), log_priors - log_priors.max()
    )
    return NaiveBayesModel(linear, unseen - unseen.max(), options.kind == "bernoulli")


def _count_labelled(class_count: int, is_binary: bool, block: Examples) -> tuple[Any, ...]:
    rows, values = block.rows, np.ones_like(block.x.values) if is_binary else block.x.values
    weight_sums = np.bincount(rows.labels, rows.weights[rows.label_row_indices], class_count)
    return sum_by_class(block, class_count, values), weight_sums


def _count_unlabelled(model: NaiveBayesModel, block: Examples) -> tuple[Any, ...]:
    from scipy.sparse import csr_matrix
    from scipy.special import softmax

    x, rows = block.take_rows(np.flatnonzero(np.diff(block.rows.label_offsets) == 0))
    posteriors = softmax(model.compute_scores(x).astype(float), axis=1)
    posteriors = np.where(posteriors < _MIN_PROBABILITY, 0, posteriors) * rows.weights[:, None]
    return (
        csr_matrix(posteriors.T) @ model.prepare_inputs(x).to_scipy()
    ).T.tocsr(), posteriors.sum(axis=0)
