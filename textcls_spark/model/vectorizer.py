"""Conversion of term counts to the feature vectors that a classifier takes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from textcls_spark.arrays import Array
from textcls_spark.engine.blocks import Blocks
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.dense import DenseTransformer
from textcls_spark.features.documents import Documents
from textcls_spark.features.examples import ClassProfile, Examples, TrainingSet
from textcls_spark.features.tfidf import TfidfTransformer
from textcls_spark.settings import Settings
from textcls_spark.text.counts import CountMatrix
from textcls_spark.text.terms import TermIndex


class Vectorizer(NamedTuple):
    vocabulary: TermCounts
    statistics: ClassStatistics
    transformer: TfidfTransformer
    dense: DenseTransformer | None = None

    @classmethod
    def from_vocabulary(
        cls,
        vocabulary: TermCounts,
        statistics: ClassStatistics,
        settings: Settings,
        dense: DenseTransformer | None = None,
    ) -> Vectorizer:
        transformer = TfidfTransformer.from_vocabulary(vocabulary, statistics, settings.weighting)
        return cls(
            vocabulary,
            statistics,
            transformer.apply_emphasis(vocabulary, statistics, settings.emphasis),
            dense and dense.apply_weights(settings.dense),
        )

    def transform_counts(self, counts: CountMatrix, features: Array | None = None) -> CsrMatrix:
        """`features` is the raw input of `dense`, if there is one."""
        return _transform_counts(self.transformer, self.dense, counts, features)

    def transform_documents(self, documents: Blocks[Documents]) -> Blocks[Examples]:
        return documents.map(self.build_block_function())

    def build_block_function(self) -> Callable[[Documents], Examples]:
        """Return a function without `vocabulary`, so that it is cheap to send to executors."""
        index = TermIndex(self.vocabulary.terms.keys)
        return partial(_vectorize_block, index, self.transformer, self.dense)

    def build_training_set(
        self, blocks: Blocks[Examples], labels: tuple[str, ...], max_task_nnz: int
    ) -> TrainingSet:
        vocabulary, statistics, transformer, dense = self
        profile = ClassProfile.from_counts(vocabulary, statistics, transformer.term_weights)
        if dense:
            profile = profile.append_features(dense.feature_count, dense.row_nnz, statistics)
        return TrainingSet(blocks, labels, statistics, profile, max_task_nnz, vocabulary.terms)


def _transform_counts(
    transformer: TfidfTransformer,
    dense: DenseTransformer | None,
    counts: CountMatrix,
    features: Array | None,
) -> CsrMatrix:
    x = transformer.transform_counts(counts)
    if not dense:
        return x
    assert features is not None
    return dense.append_features(x, features)


def _vectorize_block(
    index: TermIndex,
    transformer: TfidfTransformer,
    dense: DenseTransformer | None,
    block: Documents,
) -> Examples:
    x = _transform_counts(transformer, dense, block.reindex_counts(index), block.rows.features)
    return Examples(x, block.rows.digest_features())
