"""Term-class association scores: CHI, mutual information and information gain.

For a term and a class, `a` documents have both, `b` only the term, `c` only the class and `d`
neither. The counts are doubles, because CHI's numerator overflows 64-bit integers.
"""

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.features.contingency import ClassStatistics, TermCounts


class ContingencyTables(NamedTuple):
    """Four arrays of one shape, such as [terms, classes]."""

    a: Array
    b: Array
    c: Array
    d: Array

    @property
    def n(self) -> Array:
        return self.a + self.b + self.c + self.d


def build_tables(
    a: Array, df: Array, class_sizes: Array, document_count: float
) -> ContingencyTables:
    a = a.astype(float, copy=False)
    return ContingencyTables(a, df - a, class_sizes - a, document_count - df - class_sizes + a)


def build_full_tables(counts: TermCounts, statistics: ClassStatistics) -> ContingencyTables:
    """Return [terms, classes] tables, including the classes in which a term never occurs."""
    a = counts.to_dense(counts.cells.document_counts, statistics.class_count)
    return build_tables(a, counts.df[:, None], statistics.class_sizes, statistics.document_count)


def build_cell_tables(counts: TermCounts, statistics: ClassStatistics) -> ContingencyTables:
    """Return one table for each item of `counts.cells`, with shape [cells]."""
    class_sizes = statistics.class_sizes[counts.cells.classes]
    return build_tables(
        counts.cells.document_counts,
        counts.df[counts.term_indices],
        class_sizes,
        statistics.document_count,
    )


def compute_chi(tables: ContingencyTables) -> Array:
    """Return chi-squared, or 0 where a marginal total is 0 (a term in every document)."""
    a, b, c, d = tables
    return tables.n * (a * d - b * c) ** 2 / np.maximum((a + b) * (c + d) * (a + c) * (b + d), 1)


def is_positively_correlated(tables: ContingencyTables) -> Array:
    return tables.a * tables.d > tables.b * tables.c


def compute_mutual_information(tables: ContingencyTables) -> Array:
    """Return pointwise mutual information in nats; -inf where a = 0."""
    a, b, c, _ = tables
    with np.errstate(divide="ignore"):
        return np.log(a * tables.n / np.maximum((a + b) * (a + c), 1))


def compute_information_gain(
    tables: ContingencyTables, is_multilabel: bool = False, uniform_priors: bool = False
) -> Array:
    """Return the information gain in bits, [terms], from [terms, classes] `tables`.

    `uniform_priors` gives each class the same total weight.
    """
    if is_multilabel:
        present, absent = np.stack([tables.a, tables.b], -1), np.stack([tables.c, tables.d], -1)
        return _compute_gain(present, absent, uniform_priors).mean(axis=1)
    return _compute_gain(tables.a, tables.c, uniform_priors)


def _compute_gain(present: Array, absent: Array, uniform_priors: bool) -> Array:
    """Return the information gain. The last axis of `present` and `absent` is the class."""
    if uniform_priors:
        class_sizes = np.maximum(present + absent, 1)
        present, absent = present / class_sizes, absent / class_sizes
    totals = present + absent
    gain = (
        _compute_total_entropy(totals)
        - _compute_total_entropy(present)
        - _compute_total_entropy(absent)
    )
    return np.maximum(gain / totals.sum(axis=-1), 0)


def _compute_total_entropy(counts: Array) -> Array:
    """Return the entropy of `counts` along the last axis, multiplied by their sum."""
    return _compute_x_log_x(counts.sum(axis=-1)) - _compute_x_log_x(counts).sum(axis=-1)


def _compute_x_log_x(x: Array) -> Array:
    return x * np.log2(np.where(x > 0, x, 1))
