"""Linear least-squares fit: |XW - Y|^2 + ridge |W|^2, with Y = +1 for a row's classes, else -1.

This is one-vs-rest with a loss that also penalizes margins above 1, so it uses the SVM solvers.
"""

from collections.abc import Sequence

from textcls_spark.classifiers import svm
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.examples import TrainingSet
from textcls_spark.settings import Settings

_SVM_SETTINGS = {
    "svm.strategy": "one-vs-rest",
    "svm.kernel": "linear",
    "svm.loss": "squared",
    "svm.balance": 0,
    "svm.intercept": True,
}


def fit_least_squares_variants(data: TrainingSet, variants: Sequence[Settings]) -> list[FitResult]:
    svm_variants = [
        variant.with_changes({**_SVM_SETTINGS, "svm.c": 0.5 / variant.least_squares.ridge})
        for variant in variants
    ]
    return svm.fit_variants(data, svm_variants)


def build_search_space(settings: Settings, statistics: ClassStatistics) -> SearchSpace:
    return SearchSpace(
        variants=[{"least_squares.ridge": ridge} for ridge in (0.3, 1, 3)],
        relative_cost=statistics.class_count,
    )


LEARNER = Learner(fit_least_squares_variants, build_search_space, supports_multilabel=True)
