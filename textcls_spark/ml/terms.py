"""Stages from text to terms, and from terms to TF-IDF vectors."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.ml import Estimator, Model, Transformer
from pyspark.ml.util import DefaultParamsReader
from pyspark.sql import DataFrame

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.features import mllib_vectors
from textcls_spark.features.documents import Documents
from textcls_spark.features.selection import SelectionConfig, count_terms, select_vocabulary
from textcls_spark.features.tfidf import TfidfTransformer
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.labelled import CARRIED
from textcls_spark.ml import frames
from textcls_spark.ml.params import ConfigurableStage
from textcls_spark.ml.persistence import FittedStage
from textcls_spark.model.labels import Labels
from textcls_spark.operations.corpus import build_row_metadata
from textcls_spark.operations.text_rules import build_analyzer
from textcls_spark.settings.features import FORMAT_1_TEXT
from textcls_spark.spark.engine import SparkEngine
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.counts import CountMatrix, count_tokens
from textcls_spark.text.strings import StringArray
from textcls_spark.text.terms import TermIndex, TermList
from textcls_spark.text.tokens import CHARS, WORD, Tokens


class Segmenter(Transformer, ConfigurableStage):
    """Segment text into its terms, in order. Character n-grams, if enabled, follow with prefix #.

    Parameters
    ----------
    inputCol : str, default="text"
        The input column of strings.
    outputCol : str, default="terms"
        The output column of string arrays.
    **params
        The `text` settings in camel case, such as `textCharNgrams`.

    Examples
    --------
    >>> terms = Segmenter(textCharNgrams=True).transform(documents)  # doctest: +SKIP
    """

    columns: ClassVar = {"inputCol": "text", "outputCol": "terms"}
    setting_prefixes = ("text.",)

    @classmethod
    def read(cls) -> Any:
        return _SegmenterReader(cls)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        analyzer = build_analyzer(
            SparkEngine(dataset.sparkSession), self.build_settings(), is_short=False
        )
        name = frames.require_typed_column(dataset, self.get_column_name("inputCol"), "string")
        output_field = pa.field(self.get_column_name("outputCol"), pa.list_(pa.string()))
        return frames.append_columns(
            dataset, name, [output_field], partial(_segment_texts, analyzer)
        )


class _SegmenterReader(DefaultParamsReader):  # type: ignore[type-arg]
    def load(self, path: str) -> Segmenter:
        """Load the stage. Format 1 keeps the text rules that later stages were fitted with."""
        stage: Segmenter = super().load(path)
        if not stage._defaultParamMap[stage.getParam("textFoldTraditional")]:  # the saved default
            stage.set_settings({f"text.{name}": value for name, value in FORMAT_1_TEXT.items()})
            stage.set_settings({"text.fold_traditional": stage.getOrDefault("textFoldTraditional")})
        return stage


class TermSelectorModel(Model, FittedStage):
    """Map terms to sparse TF-IDF vectors over the `vocabulary` from `TermSelector.fit`.

    Parameters
    ----------
    inputCol : str, default="terms"
        The input column of string arrays.
    outputCol : str, default="features"
        The output column of sparse vectors.

    Examples
    --------
    >>> vectors = TermSelectorModel.load("selector").transform(terms)  # doctest: +SKIP
    """

    columns: ClassVar = {"inputCol": "terms", "outputCol": "features"}
    stored_attributes: ClassVar = {"terms": "terms", "weigher": "transformer"}
    terms: TermList
    transformer: TfidfTransformer

    @property
    def vocabulary(self) -> list[str]:
        return self.terms.to_display_strings()

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name = frames.require_typed_column(
            dataset, self.get_column_name("inputCol"), "array<string>"
        )
        compute_tfidf = partial(_compute_tfidf, TermIndex(self.terms.keys), self.transformer)
        return frames.append_columns(
            dataset,
            name,
            [mllib_vectors.build_vector_field(self.get_column_name("outputCol"))],
            compute_tfidf,
        )


class TermSelector(Estimator[TermSelectorModel], ConfigurableStage):
    """Select a vocabulary from labelled term arrays, and fit its TF-IDF weights.

    Parameters
    ----------
    inputCol, labelCol : str
        The input columns, by default "terms" (string arrays) and "label".
    outputCol : str, default="features"
        The output column of the fitted `TermSelectorModel`.
    **params
        The `selection` and `weighting` settings and `run.scratch_dir` in camel case, such as
        `selectionTerms`.

    Examples
    --------
    >>> vectors = TermSelector(selectionTerms=500).fit(terms).transform(terms)  # doctest: +SKIP
    """

    columns: ClassVar = {"inputCol": "terms", "labelCol": "label", "outputCol": "features"}
    setting_prefixes = ("selection.", "weighting.", "run.scratch_dir")

    def _fit(self, dataset: DataFrame) -> TermSelectorModel:
        name = frames.require_typed_column(
            dataset, self.get_column_name("inputCol"), "array<string>"
        )
        settings, fitted = self.build_settings(), self._copyValues(TermSelectorModel())
        with frames.open_engine(dataset, settings) as engine:
            batches, class_summary = frames.read_labelled_batches(
                engine, dataset, name, settings.input
            )
            documents = batches.map_partitions(partial(_build_documents, class_summary.labels))
            vocabulary = select_vocabulary(
                count_terms(documents),
                class_summary.statistics,
                SelectionConfig(settings.selection),
                batches.parallelism,
            )
        fitted.terms = vocabulary.terms
        fitted.transformer = TfidfTransformer.from_vocabulary(
            vocabulary, class_summary.statistics, settings.weighting
        )
        return fitted


def _segment_texts(analyzer: Analyzer, column: pa.Array) -> list[pa.Array]:
    terms, term_indices, offsets = analyzer.compute_token_sequences(
        Decoder(frames.SOURCE_NAME, "utf-8").decode_strings(column)
    )
    prefixes = pa.array(np.where(terms.kinds == CHARS, "#", ""), pa.string())
    term_strings = pc.binary_join_element_wise(
        prefixes, pa.array(terms.to_display_strings(), pa.string()), ""
    )
    return [
        pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), term_strings.take(term_indices))
    ]


def _flatten_terms(term_lists: pa.Array) -> TermList:
    text = StringArray.from_arrow(term_lists.flatten())
    return TermList.from_strings(np.full(text.row_count, WORD), text)


def _build_count_matrix(term_lists: pa.Array, term_indices: Array) -> CountMatrix:
    offsets = compute_offsets(term_lists.value_lengths().fill_null(0).to_numpy())
    zero_positions = np.zeros(len(term_indices), np.int32)  # Only `emphasis.lead` uses them.
    return count_tokens(
        Tokens(zero_positions, zero_positions, zero_positions, offsets),
        term_indices,
        np.zeros_like(offsets),
    )


def _build_documents(labels: Labels, batches: Iterator[pa.RecordBatch]) -> Iterator[Documents]:
    for batch in batches:
        tokens = _flatten_terms(batch[CARRIED])
        term_indices, new_indices = TermIndex().add_keys(tokens.keys)
        yield Documents(
            _build_count_matrix(batch[CARRIED], term_indices),
            tokens.take_terms(new_indices),
            build_row_metadata(batch, labels, frames.SOURCE_NAME),
        )


def _compute_tfidf(
    index: TermIndex, transformer: TfidfTransformer, term_lists: pa.Array
) -> list[pa.Array]:
    counts = _build_count_matrix(term_lists, index.find_indices(_flatten_terms(term_lists).keys))
    return [mllib_vectors.build_sparse_vectors(transformer.transform_counts(counts, np.float64))]
