"""Training of a model from segmented documents. Every pass runs on the blocks' engine."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from textcls_spark.classifiers.learner import FitResult
from textcls_spark.classifiers.learners import check_learner_support, get_learner
from textcls_spark.engine.blocks import InMemoryBlocks
from textcls_spark.evaluation.bounds import compute_score_interval
from textcls_spark.evaluation.calibration import (
    MulticlassCalibration,
    MultilabelCalibration,
    ValidationScores,
)
from textcls_spark.evaluation.predictions import LOW_CONFIDENCE
from textcls_spark.features import keywords
from textcls_spark.features.contingency import ClassStatistics
from textcls_spark.model.decision import DecisionRule
from textcls_spark.model.labels import build_keyword_labels
from textcls_spark.model.model import Model, TextStage
from textcls_spark.model.vectorizer import Vectorizer
from textcls_spark.progress import StageTimer, log
from textcls_spark.settings import DECLARED, Settings, get_declared_option
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.spec import TrainingSpec
from textcls_spark.training.unlabelled import learn_from_pool, select_labelled_rows

_INPUT_SCHEMA_SETTINGS = (
    "input.text_col",
    "input.label_separator",
    "input.label_col",
    "input.id_col",
)
_MAX_STORED_SCORES = 5_000_000


def train_pipeline(corpus: Corpus, settings: Settings, stage_timer: StageTimer) -> Model:
    check_learner_support(settings, corpus.statistics)
    if not corpus.statistics.document_count:
        vocabulary = keywords.build_zero_counts(keywords.list_keywords(settings), settings.text)
        spec = TrainingSpec.from_terms(corpus, vocabulary, settings)
        return _fit_model(spec, None, corpus.statistics, settings)
    self_trains = corpus.statistics.unlabelled_count and get_learner(settings).self_trains
    labelled = corpus.map_documents(select_labelled_rows) if self_trains else corpus
    terms_only = plain = None
    if labelled.statistics.document_count:
        with stage_timer("selecting terms"):
            vocabulary = labelled.select_vocabulary(settings)
        with stage_timer("choosing settings"):
            terms_only = TrainingSpec.from_terms(labelled, vocabulary, settings)
            plain = terms_only.add_dense_features(settings)
    chosen, metadata = plain, dict[str, Any]()
    if self_trains:
        chosen, metadata["unlabelled"] = learn_from_pool(
            corpus, plain, terms_only, settings, stage_timer
        )
    assert chosen
    with stage_timer("fitting"):
        text_spec = None
        if dense := chosen.corpus.dense:
            metadata["features"] = {
                "columns": [column.name for column in dense.columns],
                "encoder": dense.encoder and asdict(dense.encoder),
                "measure_without": terms_only and terms_only.tuning_result.score,
            }
            if dense.encoder:
                text_spec = terms_only if chosen is plain else chosen.remove_dense_features()
        model = _fit_model(chosen, text_spec, labelled.statistics, settings)
    return replace(model, metadata=model.metadata | metadata)


def build_keyword_corpus(analyzer: Analyzer, settings: Settings) -> Corpus:
    """Return an empty corpus with the classes of `settings.keywords`."""
    labels = build_keyword_labels(settings.keywords.words, settings.input.level_separator)
    zero_counts = np.zeros(len(labels.names), np.int64)
    statistics = ClassStatistics(0, zero_counts, zero_counts, 0.0, False)
    return Corpus(InMemoryBlocks([]), analyzer, labels, statistics, 0, nnz=0, max_task_nnz=0)


def _fit_model(
    spec: TrainingSpec,
    text_spec: TrainingSpec | None,
    labelled_statistics: ClassStatistics,
    settings: Settings,
) -> Model:
    corpus, vocabulary, tuning_result = spec.corpus, spec.vocabulary, spec.tuning_result
    calibration = fit_calibration(tuning_result.validation_scores, corpus.statistics)
    validation_scores = (
        tuning_result.validation_scores
        and tuning_result.validation_scores.subsample_rows(_MAX_STORED_SCORES)
    )
    # An unreachable threshold is refused here: before the fit, and not at every prediction.
    DecisionRule(corpus.labels, calibration, validation_scores, settings.decision)
    vectorizer, (classifier, warnings) = _fit_classifier(spec)
    text_stage = text_spec and TextStage(
        _fit_classifier(text_spec)[1].model,
        fit_calibration(text_spec.tuning_result.validation_scores, corpus.statistics),
    )
    if not tuning_result.validation_scores:
        warnings += ("Nothing was held out for validation, so confidence is not calibrated.",)
    for warning in warnings:
        log.warning(warning)
    metadata = _build_metadata(spec, labelled_statistics, settings, calibration)
    metadata["warnings"] = list(warnings)
    return Model(
        _filter_stored_settings(tuning_result.settings, corpus),
        corpus.labels,
        corpus.analyzer,
        vectorizer._replace(vocabulary=vocabulary.prune_cells(corpus.statistics)),
        classifier,
        calibration,
        validation_scores,
        tuning_result.off_topic_detector,
        metadata,
        training_hashes=corpus.training_hashes,
        text_stage=text_stage,
    )


def _fit_classifier(spec: TrainingSpec) -> tuple[Vectorizer, FitResult]:
    settings = spec.tuning_result.settings
    vectorizer, training_set = spec.corpus.vectorize_documents(spec.vocabulary, settings)
    return vectorizer, get_learner(settings).fit(training_set, settings)


def fit_calibration(
    validation_scores: ValidationScores | None, statistics: ClassStatistics
) -> MulticlassCalibration | MultilabelCalibration:
    if statistics.is_multilabel:
        return (
            MultilabelCalibration.fit(validation_scores)
            if validation_scores
            else MultilabelCalibration.build_default(statistics.class_count)
        )
    return (
        MulticlassCalibration.fit(validation_scores)
        if validation_scores
        else MulticlassCalibration()
    )


def _filter_stored_settings(settings: Settings, corpus: Corpus) -> Settings:
    """Drop paths, filters and options, which may contain secrets and are not portable."""
    excluded_prefixes = ("input.", "output.", "run.", "text.user_dictionary", "text.stop_words")
    stored_values = {
        name: value
        for name, value in settings.get_explicit_values().items()
        if not name.startswith(excluded_prefixes)
    }
    input_schema = {name: settings.get_value(name) for name in _INPUT_SCHEMA_SETTINGS}
    input_schema["input.feature_cols"] = settings.input.feature_cols if corpus.dense else ()
    stored_values["text.char_ngrams"] = corpus.analyzer.char_ngrams
    if not corpus.dense:  # A student has no encoder.
        stored_values |= {"dense.encoder": None, "decision.encode_below": None}
    return Settings.from_changes(stored_values | input_schema)


def _build_metadata(
    spec: TrainingSpec,
    statistics: ClassStatistics,  # without the rows that self-training labelled
    settings: Settings,
    calibration: MulticlassCalibration | MultilabelCalibration,
) -> dict[str, Any]:
    corpus, vocabulary, tuning_result = spec.corpus, spec.vocabulary, spec.tuning_result
    tuned_settings = tuning_result.settings
    explicit_values = settings.get_explicit_values()
    tuned_names = [
        name
        for name in DECLARED
        if get_declared_option(name, "tuned") and name not in explicit_values
    ]
    sections, dense = tuned_settings.list_active_sections(), corpus.dense
    is_unused = {
        "dense.encoder_weight": not (dense and dense.encoder),
        "dense.column_weight": not (dense and dense.columns),
    }
    metadata: dict[str, Any] = {
        "documents": statistics.document_count,
        "terms": vocabulary.term_count,
        "class_sizes": dict(zip(corpus.labels.names, statistics.class_sizes.tolist(), strict=True)),
        "chosen": {
            name: tuned_settings.get_value(name)
            for name in tuned_names
            if name.split(".")[0] in sections and not is_unused.get(name)
        },
        "validation": None,
    }
    if validation := tuning_result.validation_scores:
        scores, truth, weights, *_ = validation
        confidence = (
            calibration.compute_probabilities(scores).max(axis=1) * validation.get_on_topic()
        )
        predicted = (
            validation.predict_by_best_f1()
            if statistics.is_multilabel
            else (scores.argmax(axis=1)[:, None] == np.arange(statistics.class_count))
        )
        interval = compute_score_interval(predicted, truth, weights, validation.get_group_weights())
        metadata["validation"] = {
            "documents": len(weights),
            "classes": int(truth.any(axis=0).sum()),
            "measure": tuning_result.score,
            "interval": list(interval),
            **(
                {"measure_without_unlabelled": tuning_result.supervised_score}
                if statistics.unlabelled_count
                else {}
            ),
            "unknown_term_share": tuning_result.unknown_term_rate,
            "low_confidence_share": float(np.mean((confidence < LOW_CONFIDENCE) * weights)),
        }
    return metadata
