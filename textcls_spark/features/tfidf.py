"""TF-IDF weighting of the selected terms."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.settings.features import EmphasisSettings, WeightingSettings
from textcls_spark.text.counts import CountMatrix

_TF_MODES = ("count", "share", "log", "binary")
_COUNT, _SHARE, _LOG, _BINARY = range(4)


class TfidfTransformer(NamedTuple):
    """value = tf * term_weights, normalised within each group of terms and then as a whole."""

    term_weights: Array
    groups: Array  # [terms] 0 or 1
    tf: int
    normalise: bool
    lead: float  # the weight of the vector of the document's lead (its opening text)

    @classmethod
    def from_vocabulary(
        cls, vocabulary: TermCounts, statistics: ClassStatistics, weighting: WeightingSettings
    ) -> TfidfTransformer:
        idf = compute_idf(vocabulary.df, statistics.document_count, weighting.idf)
        groups = np.zeros(vocabulary.term_count, np.uint8)
        return cls(idf, groups, _TF_MODES.index(weighting.tf), weighting.norm == "l2", 0.0)

    def apply_emphasis(
        self, vocabulary: TermCounts, statistics: ClassStatistics, emphasis: EmphasisSettings
    ) -> TfidfTransformer:
        """Return a copy with the classifier-specific scaling in `emphasis` applied."""
        scale = (
            compute_concentration(vocabulary, statistics, emphasis.smoothing)
            ** emphasis.concentration
        )
        return self._replace(
            term_weights=self.term_weights**emphasis.idf_power * scale,
            groups=vocabulary.terms.kinds,
            lead=float(emphasis.lead),
        )

    def transform_counts(self, counts: CountMatrix, dtype: type = np.float32) -> CsrMatrix:
        values: Array = np.empty(len(counts.terms), dtype)
        _compute_tfidf(self, counts, values)
        return CsrMatrix(counts.offsets, counts.terms.view(np.uint32), values, len(self.groups))


def compute_idf(df: Array, document_count: int, idf_mode: str) -> Array:
    if idf_mode == "plain":
        return np.log10(document_count / np.maximum(df, 1))
    if idf_mode == "smooth":
        return np.log((1 + document_count) / (1 + df)) + 1
    return np.ones(len(df))


def compute_concentration(
    vocabulary: TermCounts, statistics: ClassStatistics, smoothing: float
) -> Array:
    """Return 1 - H(p) / log k; p is a term's smoothed distribution over k equal-sized classes.

    It is near 1 for a frequent term confined to one class, and near 0 for a uniform one.
    """
    k, term_indices = statistics.class_count, vocabulary.term_indices
    rates = vocabulary.cells.document_counts / statistics.class_sizes[vocabulary.cells.classes]
    pseudo_rate = smoothing / max(statistics.document_count, 1)
    totals = np.bincount(term_indices, rates, vocabulary.term_count) + k * pseudo_rate
    present, absent = (rates + pseudo_rate) / totals[term_indices], pseudo_rate / totals
    entropy = -np.bincount(term_indices, present * np.log(present), vocabulary.term_count)
    entropy = entropy - (k - np.diff(vocabulary.offsets)) * absent * np.log(absent)
    return np.maximum(1 - entropy / math.log(k), 1e-4)


@compile_kernel
def _compute_tfidf(transformer: TfidfTransformer, counts: CountMatrix, values: Array) -> None:
    for row in range(len(counts.lengths)):
        start, end, length = counts.offsets[row], counts.offsets[row + 1], counts.lengths[row]
        for position in range(start, end):
            tf = _compute_tf(transformer.tf, counts.occurrences[position] + 0, length)
            values[position] = tf * transformer.term_weights[counts.terms[position]]
        if transformer.normalise:
            _normalise_groups(transformer.groups, counts.terms, start, end, values)
        if transformer.lead:
            _add_lead(transformer, counts, start, end, length, values)
        if transformer.normalise:
            _normalise_row(start, end, values)


@compile_inline
def _compute_tf(tf_mode: int, occurrences: int, length: int) -> float:
    if tf_mode == _LOG and occurrences > 1:
        return 1 + math.log(occurrences)
    if tf_mode == _SHARE:
        return occurrences / length
    return float(occurrences if tf_mode == _COUNT else min(occurrences, 1))


@compile_inline
def _add_lead(
    transformer: TfidfTransformer,
    counts: CountMatrix,
    start: int,
    end: int,
    length: int,
    values: Array,
) -> None:
    """Add the lead's vector to `values`, scaled to `transformer.lead` times the document's norm."""
    document_squared_norm = lead_squared_norm = 0.0
    for position in range(start, end):
        document_squared_norm += values[position] ** 2
        lead_squared_norm += _compute_lead_value(transformer, counts, position, length) ** 2
    scale = (
        transformer.lead
        * math.sqrt(document_squared_norm)
        * _compute_inverse_sqrt(lead_squared_norm)
    )
    for position in range(start, end):
        values[position] += scale * _compute_lead_value(transformer, counts, position, length)


@compile_inline
def _compute_lead_value(
    transformer: TfidfTransformer, counts: CountMatrix, position: int, length: int
) -> float:
    if not counts.lead_occurrences[position]:
        return 0.0
    tf = _compute_tf(transformer.tf, counts.lead_occurrences[position] + 0, length)
    return float(tf * transformer.term_weights[counts.terms[position]])


@compile_inline
def _normalise_groups(groups: Array, terms: Array, start: int, end: int, values: Array) -> None:
    group_0 = group_1 = 0.0
    for position in range(start, end):
        if groups[terms[position]]:
            group_1 += values[position] ** 2
        else:
            group_0 += values[position] ** 2
    group_0, group_1 = _compute_inverse_sqrt(group_0), _compute_inverse_sqrt(group_1)
    for position in range(start, end):
        values[position] *= group_1 if groups[terms[position]] else group_0


@compile_inline
def _normalise_row(start: int, end: int, values: Array) -> None:
    squared_norm = 0.0
    for position in range(start, end):
        squared_norm += values[position] ** 2
    scale = _compute_inverse_sqrt(squared_norm)
    for position in range(start, end):
        values[position] *= scale


@compile_inline
def _compute_inverse_sqrt(squared_norm: float) -> float:
    return 1 / math.sqrt(squared_norm) if squared_norm else 0.0
