"""The nearest-centroid learner: predict the class whose mean vector has the highest cosine."""

from textcls_spark.classifiers.learner import FitResult, Learner, fit_separately
from textcls_spark.classifiers.linear import LinearModel
from textcls_spark.classifiers.svm.class_scores import normalize_columns
from textcls_spark.features.examples import ClassProfile, TrainingSet
from textcls_spark.settings import Settings


def fit_centroids(data: TrainingSet, settings: Settings) -> FitResult:
    return FitResult(
        LinearModel.from_weights(
            normalize_columns(ClassProfile.from_vectors(data.blocks, data.statistics).centroids)
        )
    )


LEARNER = Learner(fit_separately(fit_centroids), supports_multilabel=True)
