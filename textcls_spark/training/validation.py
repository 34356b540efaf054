"""Fitting one fold, and what the folds say about the chosen settings."""

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.base import ClassifierModel, get_scoring_batch_size, score_in_batches
from textcls_spark.classifiers.learners import get_learner
from textcls_spark.engine.blocks import InMemoryBlocks
from textcls_spark.evaluation.calibration import ValidationScores
from textcls_spark.evaluation.measures import ClassCounts
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.dense import DenseTransformer
from textcls_spark.features.documents import RowMetadata
from textcls_spark.features.examples import Examples
from textcls_spark.features.off_topic import OffTopicDetector
from textcls_spark.model.vectorizer import Vectorizer
from textcls_spark.settings import Settings
from textcls_spark.training.familiarity import fit_off_topic_detector
from textcls_spark.training.splitting import Fold

_MIN_TOLERANCE, _TOLERANCE_FACTOR = 0.3, 1.6  # A fold's predictions need less than the final fit.


class TuningResult(NamedTuple):
    settings: Settings
    variants: list[Settings]  # of the chosen feature config
    score: float | None = None
    validation_scores: ValidationScores | None = None
    unknown_term_rate: float | None = None  # among the validation documents' terms
    supervised_score: float | None = None  # without the unlabelled documents
    off_topic_detector: OffTopicDetector | None = None


class FittedFold(NamedTuple):
    classifiers: list[ClassifierModel]  # one for each variant
    x: CsrMatrix  # the validation rows
    outputs: list[Array]  # each variant's predicted classes for `x`; its scores if multilabel


def fit_in_memory(
    vectorizer: Vectorizer, examples: Examples, labels: tuple[str, ...], variants: list[Settings]
) -> list[ClassifierModel]:
    """Fit coarsely, and without shards, since `examples` is in one task's memory already."""
    tolerance = max(_MIN_TOLERANCE, _TOLERANCE_FACTOR * variants[0].svm.tolerance)
    changes = {"svm.tolerance": tolerance, "svm.largest_task": 2**62}
    coarse_variants = [variant.with_changes(changes) for variant in variants]
    training_set = vectorizer.build_training_set(InMemoryBlocks([examples]), labels, 2**62)
    return [
        fit.model for fit in get_learner(variants[0]).fit_variants(training_set, coarse_variants)
    ]


def fit_fold(
    labels: tuple[str, ...], dense: DenseTransformer | None, work: tuple[list[Settings], Fold]
) -> FittedFold:
    variants, fold = work
    if fold.statistics.unlabelled_count:  # The supervised baseline is evaluated, but not selected.
        variants = [*variants, variants[0].with_changes({"naive_bayes.unlabelled_weight": 0})]
    vectorizer = Vectorizer.from_vocabulary(fold.vocabulary, fold.statistics, variants[0], dense)
    training = vectorizer.transform_counts(fold.training, fold.training_rows.features)
    examples = Examples(training, fold.training_rows.digest_features())
    classifiers = fit_in_memory(vectorizer, examples, labels, variants)
    x = vectorizer.transform_counts(fold.validation, fold.validation_rows.features)
    # All variants score one batch before the next, because they share intermediate results.
    outputs: list[list[Array]] = [[] for _ in classifiers]
    for batch in x.split_rows(get_scoring_batch_size(len(labels))):
        for parts, classifier in zip(outputs, classifiers, strict=True):
            scores = classifier.compute_scores(batch)
            parts.append(scores if fold.statistics.is_multilabel else scores.argmax(axis=1))
    return FittedFold(classifiers, x, list(map(np.concatenate, outputs)))


def validate_choice(
    statistics: ClassStatistics,  # of the final fit
    vocabulary_keys: Array,
    thread_count: int,
    folds: list[Fold],
    fitted_folds: list[FittedFold],
    variants: list[Settings],
    choice: int,
) -> TuningResult:
    """Targeted rows help to choose settings, but as a biased sample they measure nothing."""
    rows, class_count = (
        RowMetadata.concatenate_parts([fold.validation_rows for fold in folds]),
        statistics.class_count,
    )
    is_kept = ~rows.is_targeted
    truth, weights = rows.to_indicator_matrix(class_count)[is_kept], rows.weights[is_kept]
    if truth.any(axis=0).sum() < 2 and not is_kept.all():
        return TuningResult(variants[choice], variants)
    weights = weights / max(weights.mean(), 1e-12)
    scores = np.concatenate(
        [
            score_in_batches(fitted.classifiers[choice], fitted.x, class_count)
            for fitted in fitted_folds
        ]
    )
    detector, on_topic = fit_off_topic_detector(
        thread_count,
        folds,
        scores.argmax(axis=1),
        vocabulary_keys,
        statistics.class_sizes,
    )
    validation_scores = ValidationScores.from_groups(
        scores[is_kept], truth, weights, rows.split_keys[is_kept]
    )

    def compute_score(variant_index: int) -> float:
        outputs = concatenate_outputs(fitted_folds, variant_index)
        return compute_metric(outputs[is_kept], truth, weights)

    known_term_count = sum(int(fold.validation.occurrences.sum()) for fold in folds)
    total_term_count = sum(int(fold.validation.lengths.sum()) for fold in folds)
    return TuningResult(
        variants[choice],
        variants,
        compute_score(choice),
        validation_scores._replace(on_topic=on_topic[is_kept]),
        1 - known_term_count / max(total_term_count, 1),
        compute_score(-1) if folds[0].statistics.unlabelled_count else None,
        detector,
    )


def concatenate_outputs(fitted_folds: list[FittedFold], variant_index: int) -> Array:
    return np.concatenate([fitted.outputs[variant_index] for fitted in fitted_folds])


def compute_metric(output: Array, truth: Array, weights: Array) -> float:
    """Return the mean of accuracy (micro-F1 if multilabel) and macro-F1."""
    if output.ndim == 1:
        counts = ClassCounts.from_predictions(truth.argmax(axis=1), output, weights, truth.shape[1])
    else:
        predicted = ValidationScores(output, truth, weights).predict_by_best_f1()
        counts = ClassCounts(weights @ (predicted & truth), weights @ predicted, weights @ truth)
    return (counts.micro_f1 + counts.macro_f1) / 2
