"""The trained pipeline. Spark jobs and plain Python both predict through it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from os import fspath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array, split_by_size
from textcls_spark.classifiers.base import ClassifierModel, score_in_batches
from textcls_spark.errors import UsageError
from textcls_spark.evaluation.calibration import (
    MulticlassCalibration,
    MultilabelCalibration,
    ValidationScores,
)
from textcls_spark.evaluation.predictions import EMPTY, NO_KNOWN_TERMS, OK, TOO_LONG, Predictions
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.encoder import Encoder
from textcls_spark.features.lsi import Projection
from textcls_spark.features.off_topic import OffTopicDetector, TermScores
from textcls_spark.features.tfidf import TfidfTransformer
from textcls_spark.model import explanation
from textcls_spark.model.decision import DecisionRule, mask_failed_rows
from textcls_spark.model.labels import Labels
from textcls_spark.model.vectorizer import Vectorizer
from textcls_spark.settings import Settings
from textcls_spark.settings.learning import EXCLUSIVE_SETTINGS, TARGET_SETTINGS, DecisionSettings
from textcls_spark.text.analyzer import MAX_DOCUMENT_BYTES, Analyzer
from textcls_spark.text.counts import CountMatrix
from textcls_spark.text.strings import StringArray, check_is_list
from textcls_spark.text.terms import TermIndex, TermList

if TYPE_CHECKING:
    import pyarrow as pa

Columns = Mapping[str, Iterable[Any]]
_TEXT_BATCH_SIZE = 1000
_BYTE_BATCH_SIZE = 2_000_000
_PROBABILITY_BATCH_SIZE = 500_000


class ScoredBatch(NamedTuple):
    """The term counts, features and predictions of consecutive documents."""

    rows: slice
    counts: CountMatrix
    x: CsrMatrix
    predictions: Predictions


class TextStage(NamedTuple):
    """A classifier of the terms alone, in a model that has an encoder."""

    classifier: ClassifierModel
    calibration: MulticlassCalibration | MultilabelCalibration


@dataclass(frozen=True, eq=False)
class Model:
    settings: Settings
    labels: Labels
    analyzer: Analyzer
    vectorizer: Vectorizer
    classifier: ClassifierModel
    calibration: MulticlassCalibration | MultilabelCalibration
    validation_scores: ValidationScores | None
    off_topic_detector: OffTopicDetector | None = None
    metadata: dict[str, Any] = field(default_factory=dict)  # informational training results
    version: str | None = None
    training_hashes: Array | None = None  # see `training_hashes.select_hashes`
    text_stage: TextStage | None = None

    def predict(self, texts: Iterable[str | None], columns: Columns | None = None) -> list[Any]:
        """Predict the label of each text.

        Parameters
        ----------
        texts : iterable of str or None
            The documents to classify.
        columns : mapping or DataFrame, optional
            The values of each feature column, if the model has any.

        Returns
        -------
        list
            One label per text (a list of labels for a multilabel model), or None where there is
            no prediction.

        Examples
        --------
        >>> model.predict(["球队赢得决赛", ""])
        ['体育', None]
        """
        labels: list[Any] = []
        rule = self.decision_rule
        if rule.can_abstain or rule.focus or self.vectorizer.dense:
            for scored in self.score_texts(texts, columns):
                labels += rule.get_label_values(scored.predictions)
            return labels
        for chunk, _ in self._split_batches(_iterate_batches(texts)):  # without probabilities
            counts = self.count_terms(chunk)
            classes = self._compute_scores(self.vectorizer.transform_counts(counts)).argmax(axis=1)
            best_labels = [rule.values[index] for index in classes.tolist()]
            labels += mask_failed_rows(best_labels, _compute_status(chunk, counts))
        return labels

    def classify(
        self, texts: Iterable[str | None], columns: Columns | None = None
    ) -> list[dict[str, Any]]:
        """Compute the columns that `textcls predict` adds, for each text.

        Parameters
        ----------
        texts : iterable of str or None
            The documents to classify.
        columns : mapping or DataFrame, optional
            The values of each feature column, if the model has any.

        Returns
        -------
        list of dict
            One dict per text, with `prediction`, `confidence`, `status` and the optional columns
            that the model and its `decision` settings enable.

        Examples
        --------
        >>> (row,) = model.classify(["球队赢得决赛"])
        >>> row["prediction"], row["status"]
        ('体育', 'ok')
        """
        from textcls_spark.model.columns import build_prediction_columns

        batches = (
            build_prediction_columns(self, scored_batch)
            for scored_batch in self.score_texts(texts, columns)
        )
        return [row for batch in batches for row in batch.to_pylist()]

    def explain(self, text: str, columns: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Explain the prediction for one text.

        Parameters
        ----------
        text : str
            The document to classify.
        columns : mapping, optional
            The value of each feature column, if the model has any.

        Returns
        -------
        dict
            `prediction` and `status`. If the text was scored, also `confidence`, `best` and
            `runner_up`; for a DAG, the `path` through it; and for an additive classifier,
            `margin`, `constant` and `terms`, with each term's contribution to the margin.
            `features` has those of an encoder and of columns, and `rules` the matching rules.

        Examples
        --------
        >>> explanation = model.explain("球队赢得决赛")
        >>> explanation["prediction"], explanation["path"][-1]["winner"]
        ('体育', '体育')
        """
        values = {name: [value] for name, value in (columns or {}).items()}
        return explanation.explain_prediction(self, text, values)

    def describe(self) -> dict[str, Any]:
        """Describe the model's settings, classes, validation scores and top terms.

        Returns
        -------
        dict
            `version`, `settings`, the training metadata (such as `class_sizes` and `validation`)
            and by class `top_terms` and any `rules`.

        Examples
        --------
        >>> list(model.describe()["top_terms"])
        ['体育', '科技', '美食', '财经']
        """
        return explanation.describe_model(self)

    def format_summary(self) -> str:
        return explanation.format_summary(self)

    def compute_search_vectors(self, texts: StringArray, space: str | None = None) -> CsrMatrix:
        """Return unit vectors in LSI space if available and `space` is not "tfidf", else TF-IDF."""
        mapping, counts = getattr(self.classifier, "mapping", None), self.count_terms(texts)
        if isinstance(mapping, Projection) and space != "tfidf":
            return mapping(self.vectorizer.transform_counts(counts))
        if space == "lsi":
            raise UsageError("This model has no LSI space. Train it with --lsi plain.")
        return self.tfidf_transformer.transform_counts(counts).normalize_rows()

    def deciding(self, **decision: Any) -> Model:
        """Return this model with different `decision` settings.

        Parameters
        ----------
        **decision
            Settings of the `decision` section, such as `top_k=3`. Setting one of `min_confidence`,
            `min_precision` and `min_class_precision` clears the others; likewise `focus_precision`
            and `focus_recall`.

        Returns
        -------
        Model
            A model with the changed settings. The original is not modified.

        Examples
        --------
        >>> (row,) = model.deciding(top_k=2).classify(["球队赢得决赛"])
        >>> len(row["top_labels"])
        2
        """
        changes = {f"decision.{key}": value for key, value in decision.items()}
        for group in EXCLUSIVE_SETTINGS:
            if decision.keys() & group:
                changes = {f"decision.{key}": None for key in group} | changes
        if decision.get("encode_below") is not None and not self.text_stage:
            raise UsageError("This model has no encoder. Leave --encode-below out.")
        has_new_target = any(decision.get(name) for name in TARGET_SETTINGS)
        predates_bounds = "interval" not in (self.metadata.get("validation") or {})
        if has_new_target and predates_bounds and not self.settings.decision.bound_level:
            changes = {"decision.bound_level": DecisionSettings().bound_level} | changes
        return replace(self, settings=self.settings.with_changes(changes)) if changes else self

    def with_encoder(self, name: str) -> Model:
        """Return this model with its encoder from another location.

        Parameters
        ----------
        name : str
            A directory, or a name on the Hugging Face Hub, which is downloaded if necessary. Its
            files must be those that the model was trained with.

        Returns
        -------
        Model

        Examples
        --------
        >>> model.with_encoder("google-bert/bert-base-chinese")  # doctest: +SKIP
        """
        if not ((dense := self.vectorizer.dense) and dense.encoder):
            raise UsageError("This model has no encoder. Leave --encoder out.")
        encoder = Encoder.from_name(fspath(name), dense.encoder.max_tokens, dense.encoder)
        vectorizer = self.vectorizer._replace(dense=dense._replace(encoder=encoder))
        return replace(self, vectorizer=vectorizer)

    @property
    def feature_cols(self) -> tuple[str, ...]:
        dense = self.vectorizer.dense
        return tuple(column.name for column in dense.columns) if dense else ()

    @cached_property
    def text_model(self) -> Model:
        """This model's classifier of terms alone, if it has an encoder; otherwise itself."""
        if not self.text_stage:
            return self
        cleared = dict.fromkeys(f"decision.{name}" for name in (*TARGET_SETTINGS, "encode_below"))
        return replace(
            self,
            settings=self.settings.with_changes(cleared),
            vectorizer=self.vectorizer._replace(dense=None),
            classifier=self.text_stage.classifier,
            calibration=self.text_stage.calibration,
            validation_scores=None,
            text_stage=None,
        )

    @property
    def is_multilabel(self) -> bool:
        return isinstance(self.calibration, MultilabelCalibration)

    @cached_property
    def decision_rule(self) -> DecisionRule:
        return DecisionRule(
            self.labels, self.calibration, self.validation_scores, self.settings.decision
        )

    @cached_property
    def tfidf_transformer(self) -> TfidfTransformer:
        return TfidfTransformer.from_vocabulary(
            self.vectorizer.vocabulary, self.vectorizer.statistics, self.settings.weighting
        )

    @cached_property
    def _term_index(self) -> TermIndex:
        return self.analyzer.build_index(self.vectorizer.vocabulary.terms)

    def count_terms(self, texts: StringArray) -> CountMatrix:
        return self.analyzer.count_known_terms(texts, self._term_index)

    def get_document_frequencies(self, terms: TermList) -> Array:
        """Return the number of training documents that have each term; 0 for an unknown one."""
        indices = self._term_index.find_indices(terms.keys)
        return np.append(self.vectorizer.vocabulary.df, 0)[np.maximum(indices, -1)]

    def score_texts(
        self, texts: Iterable[str | None], columns: Columns | None = None
    ) -> Iterator[ScoredBatch]:
        if not self.feature_cols:
            return (part for batch in _iterate_batches(texts) for part in self.score_strings(batch))
        from textcls_spark.features.columns import convert_columns, pack_cells

        check_is_list(texts)
        strings = StringArray.from_texts(texts)
        arrays = convert_columns(columns, self.feature_cols, strings.row_count)
        return self.score_strings(strings, pack_cells(arrays))

    def score_strings(
        self, texts: StringArray, cells: pa.Array | None = None
    ) -> Iterator[ScoredBatch]:
        """`cells` holds the feature columns, as from `columns.pack_cells`."""
        for chunk, rows in self._split_batches([texts]):
            counts, chunk_cells = self.count_terms(chunk), None if cells is None else cells[rows]
            yield ScoredBatch(rows, counts, *self._score_chunk(chunk, counts, chunk_cells))

    def _score_chunk(
        self, texts: StringArray, counts: CountMatrix, cells: pa.Array | None
    ) -> tuple[CsrMatrix, Predictions]:
        status, dense = _compute_status(texts, counts), self.vectorizer.dense
        if not dense:
            x = self.vectorizer.transform_counts(counts)
            return x, self._decide_classes(counts, self._compute_scores(x), status)
        is_needed, text_predictions = (status == OK) | (status == NO_KNOWN_TERMS), None
        if dense.encoder:  # It knows the words that training lacked.
            status = np.where(is_needed, OK, status).astype(np.int8)
        if (threshold := self.settings.decision.encode_below) is not None:
            _, text_predictions = self.text_model._score_chunk(texts, counts, None)
            is_needed &= ~(text_predictions.is_scored & (text_predictions.confidence >= threshold))
        features, rows = np.full((len(status), dense.row_nnz), np.nan, "f"), is_needed.nonzero()[0]
        if len(rows):
            needed_cells = None if cells is None else cells.take(rows)
            features[rows] = dense.compute_features(texts.take_rows(rows), needed_cells)
        x = self.vectorizer.transform_counts(counts, features)
        predictions = self._decide_classes(counts, self._compute_scores(x), status)
        if text_predictions:
            for merged, part in zip(predictions, text_predictions, strict=True):
                merged[~is_needed] = part[~is_needed]
        return x, predictions

    def _compute_scores(self, x: CsrMatrix) -> Array:
        return score_in_batches(self.classifier, x, len(self.labels.names))

    @cached_property
    def _term_scores(self) -> TermScores:
        assert self.off_topic_detector
        vocabulary = self.vectorizer.vocabulary
        scales = self.off_topic_detector.count_scales.astype(np.float32)[vocabulary.cells.classes]
        return TermScores.from_counts(vocabulary, scales).add_table(len(self.labels.names))

    def _decide_classes(self, counts: CountMatrix, scores: Array, status: Array) -> Predictions:
        on_topic = None
        if detector := self.off_topic_detector:
            classes = scores.argmax(axis=1)
            familiarities = self._term_scores.compute_familiarities(counts, classes)
            on_topic = detector.compute_probabilities(familiarities, classes, counts.lengths)
        return self.decision_rule.apply_to_scores(scores, status, on_topic)

    def _split_batches(self, batches: Iterable[StringArray]) -> Iterator[tuple[StringArray, slice]]:
        dense_width = self.vectorizer.dense.row_nnz // 4 if self.vectorizer.dense else 0
        max_rows = max(1, _PROBABILITY_BATCH_SIZE // max(len(self.labels.names), dense_width))
        for texts in batches:
            for first, last in split_by_size(texts.offsets, _BYTE_BATCH_SIZE):
                for start in range(first, last, max_rows):
                    stop = min(start + max_rows, last)
                    yield texts.slice_rows(start, stop), slice(start, stop)


def _iterate_batches(texts: Iterable[str | None]) -> Iterator[StringArray]:
    check_is_list(texts)
    iterator = iter(texts)
    while batch := list(islice(iterator, _TEXT_BATCH_SIZE)):
        yield StringArray.from_texts(batch)


def _compute_status(texts: StringArray, counts: CountMatrix) -> Array:
    status = np.zeros(texts.row_count, np.int8)
    for row in np.flatnonzero(counts.row_nnz == 0):
        status[row] = _get_no_terms_status(texts.data[texts.offsets[row] : texts.offsets[row + 1]])
    return status


def _get_no_terms_status(text: Array) -> int:
    if len(text) > MAX_DOCUMENT_BYTES:
        return TOO_LONG
    return NO_KNOWN_TERMS if text.tobytes().decode(errors="replace").strip() else EMPTY
