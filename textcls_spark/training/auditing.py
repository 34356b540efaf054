"""Models that have not seen the rows that they score, and their verdict on each row's label."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.base import ClassifierModel
from textcls_spark.classifiers.learners import check_learner_support, get_learner
from textcls_spark.errors import TextclsError
from textcls_spark.evaluation.calibration import MulticlassCalibration, MultilabelCalibration
from textcls_spark.evaluation.label_noise import NoiseModel
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import RowMetadata
from textcls_spark.model.labels import Labels
from textcls_spark.model.model import Model
from textcls_spark.progress import StageTimer
from textcls_spark.settings import Settings
from textcls_spark.text.strings import StringArray
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.pipeline import fit_calibration
from textcls_spark.training.splitting import FOLD_COUNT, Splitter
from textcls_spark.training.validation import TuningResult

SUGGESTION_COUNT = 3
_MAX_SMALL_BYTES = 20_000_000  # Below it, more folds are affordable.


class Verdicts(NamedTuple):
    error_probabilities: Array  # NaN for a row that no model can score
    predicted: Array  # [documents, classes] booleans
    top_classes: Array  # [documents, at most SUGGESTION_COUNT]


class _BlendedModel(NamedTuple):
    members: Sequence[ClassifierModel]
    weights: Sequence[float]

    def compute_scores(self, x: CsrMatrix) -> Array:
        parts = zip(self.members, self.weights, strict=True)
        return np.sum([weight * member.compute_scores(x) for member, weight in parts], axis=0)


class Auditor(NamedTuple):
    labels: Labels
    splitter: Splitter
    fold_models: dict[int, Model]
    noise_model: NoiseModel | None  # None if multilabel

    @classmethod
    def fit(cls, corpus: Corpus, settings: Settings, stage_timer: StageTimer) -> Auditor:
        """Tune as `train` does, and then fit on the whole corpus without each fold."""
        check_learner_support(settings, corpus.statistics)
        with stage_timer("choosing settings"):
            members = _tune_members(corpus, settings)
        noise_model, weights = None, [1.0]
        if corpus.statistics.is_multilabel:
            calibration = fit_calibration(members[0].validation_scores, corpus.statistics)
        else:
            weights, noise_model = _fit_blend(members, corpus.statistics.class_sizes)
            calibration = MulticlassCalibration(noise_model.inverse_temperature)
        is_small = corpus.text_bytes < _MAX_SMALL_BYTES
        fold_count = 2 * FOLD_COUNT if is_small else FOLD_COUNT
        with stage_timer(f"fitting {fold_count} folds"):
            splitter = Splitter.fit(corpus.documents, corpus.statistics, settings, fold_count)
            fit_fold = partial(_fit_fold, splitter, members, weights, calibration)
            models = (
                corpus.run_tasks(fit_fold, fold_count)
                if is_small and corpus.fits_task
                else [fit_fold(corpus, fold) for fold in range(fold_count)]
            )
        if not any(models):
            raise TextclsError(
                "audit needs a class with two documents that are not near-duplicates. Add more."
            )
        fold_models = {fold: model for fold, model in enumerate(models) if model}
        return cls(corpus.labels, splitter, fold_models, noise_model)

    def judge_rows(self, texts: StringArray, rows: RowMetadata) -> Verdicts:
        """With several labels, the error probability is that of the most doubtful label."""
        class_count, folds = len(self.labels.names), self.splitter.assign_folds(rows)
        truth, top_count = rows.to_indicator_matrix(class_count), min(SUGGESTION_COUNT, class_count)
        errors, predicted = np.full(rows.row_count, np.nan), np.zeros_like(truth)
        top_classes = np.zeros((rows.row_count, top_count), np.int64)
        for fold, model in self.fold_models.items():
            fold_rows = np.flatnonzero(folds == fold)
            for scored in model.score_strings(texts.take_rows(fold_rows)):
                predictions = scored.predictions
                indices = fold_rows[scored.rows][predictions.is_scored]
                probabilities = predictions.probabilities[predictions.is_scored, :class_count]
                top_classes[indices] = np.argsort(-probabilities, kind="stable")[:, :top_count]
                if self.noise_model:
                    errors[indices] = self.noise_model.compute_error_probabilities(
                        probabilities, truth[indices]
                    )
                    predicted[indices, top_classes[indices, 0]] = True
                else:
                    errors[indices] = np.abs(probabilities - truth[indices]).max(axis=1)
                    predicted[indices] = predictions.predicted[predictions.is_scored, :class_count]
        return Verdicts(errors, predicted, top_classes)


def _tune_members(corpus: Corpus, settings: Settings) -> list[TuningResult]:
    """Naive Bayes joins the classifier, as it ranks the improbable classes better."""
    vocabulary = corpus.select_vocabulary(settings)
    first = corpus.tune_settings(vocabulary, settings)
    if corpus.statistics.is_multilabel or settings.lsi.kind != "none":
        return [first]
    bayes_settings = first.settings.with_changes({"classifier.name": "naive-bayes"})
    return [first, corpus.tune_settings(vocabulary, bayes_settings)]


def _fit_blend(
    members: Sequence[TuningResult], class_sizes: Array
) -> tuple[list[float], NoiseModel]:
    """Return weights that average the members' log odds, and the noise model of that blend."""
    fits = [NoiseModel.fit(member.validation_scores, class_sizes) for member in members]
    weights = [fit.inverse_temperature / len(fits) for fit in fits]
    validations = [member.validation_scores for member in members if member.validation_scores]
    if len(validations) < len(members):
        return weights, fits[0]._replace(inverse_temperature=1.0)
    # A costlier member is validated on only the first of the same folds.
    shortest = min(validations, key=lambda validation: len(validation.weights))
    parts = (validation.scores[: len(shortest.weights)] for validation in validations)
    blend = shortest._replace(scores=np.average(list(parts), 0, weights) * sum(weights))
    return weights, NoiseModel.fit(blend, class_sizes).fit_confusions(blend)


def _fit_fold(
    splitter: Splitter,
    members: Sequence[TuningResult],
    weights: Sequence[float],
    calibration: MulticlassCalibration | MultilabelCalibration,
    corpus: Corpus,
    fold: int,
) -> Model | None:
    training = corpus.select_folds(splitter, fold, is_kept=False).recount_classes()
    is_split = training.statistics.document_count < corpus.statistics.document_count
    if not is_split or np.count_nonzero(training.statistics.class_sizes) < 2:
        return None
    settings = members[0].settings
    vectorizer, training_set = training.vectorize_documents(
        training.select_vocabulary(settings), settings
    )
    classifiers = [
        get_learner(member.settings).fit(training_set, member.settings).model for member in members
    ]
    classifier = _BlendedModel(classifiers, weights)
    return Model(
        Settings(), corpus.labels, corpus.analyzer, vectorizer, classifier, calibration, None
    )
