"""Feature selection: which terms form the vocabulary.

Ties are broken by higher document frequency, then by kind (words before characters), then by text
in code point order.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.engine.blocks import FAN_IN, Blocks
from textcls_spark.errors import TextclsError
from textcls_spark.features import chi_ig, keywords
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.documents import Documents
from textcls_spark.settings import Settings
from textcls_spark.settings.features import SelectionSettings, TextSettings
from textcls_spark.text.terms import TermList
from textcls_spark.text.tokens import WORD

_CELL_BATCH_SIZE = 1 << 17
_MIN_SCORED_DF = 5
# Six digits, 16 letters, or six alphanumeric characters with a letter next to a digit.
_IDENTIFIER_PATTERN = "(?i)[0-9]{6}|[a-z]{16}|" + "|".join(
    f"[a-z0-9]{{{before}}}([a-z][0-9]|[0-9][a-z])[a-z0-9]{{{4 - before}}}" for before in range(5)
)


class SelectionConfig(NamedTuple):
    selection: SelectionSettings
    keywords: tuple[str, ...] = ()  # always selected, even if absent from the corpus
    text: TextSettings | None = None  # the normalisation applied to `keywords`
    only_keywords: bool = False

    @classmethod
    def from_settings(cls, settings: Settings) -> "SelectionConfig":
        only_keywords = settings.classifier.name == "keywords"
        selection = settings.selection
        if not settings.text.mask_private:
            selection = selection.model_copy(update={"drop_identifiers": False})
        return cls(selection, tuple(keywords.list_keywords(settings)), settings.text, only_keywords)


def count_terms(corpus: Blocks[Documents]) -> Blocks[TermCounts]:
    """Return the term counts of each partition of `corpus` (the map phase)."""
    return corpus.map(TermCounts.from_documents).reduce_partitions(TermCounts.merge_parts)


def select_vocabulary(
    term_counts: Blocks[TermCounts],
    statistics: ClassStatistics,
    config: SelectionConfig,
    reducer_count: int,
) -> TermCounts:
    """Select the vocabulary (the reduce phase): each reducer emits its partition's top terms."""
    reduce_group = partial(_merge_and_select, statistics, config)
    selected = term_counts.group_and_apply(
        partial(_partition_by_term, reducer_count), reduce_group, reducer_count
    )
    while reducer_count > 1:
        reducer_count = -(-reducer_count // FAN_IN)
        selected = selected.group_and_apply(
            partial(_partition_by_term, reducer_count), reduce_group, reducer_count
        )
    (vocabulary,) = selected.collect()
    if not vocabulary.term_count:
        raise TextclsError(
            "No term is left after feature selection. Check --text-col and the stop words, "
            "or lower selection.min_df."
        )
    return vocabulary


def select_terms(
    counts: TermCounts, statistics: ClassStatistics, config: SelectionConfig
) -> TermCounts:
    """Return the selected terms of `counts`, sorted by kind and text."""
    indices = (
        np.empty(0, int)
        if config.only_keywords
        else _select_top_indices(counts, statistics, config.selection)
    )
    if not (config.keywords and config.text):
        order = _argsort_terms(counts.terms.take_terms(indices))
        return counts.take_terms(indices[order])
    keyword_counts = keywords.build_zero_counts(config.keywords, config.text)
    keyword_indices = np.flatnonzero(np.isin(counts.terms.keys, keyword_counts.terms.keys))
    counts = TermCounts.merge_parts(
        [counts.take_terms(np.union1d(indices, keyword_indices)), keyword_counts]
    )
    return counts.take_terms(_argsort_terms(counts.terms))


def _select_top_indices(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings
) -> Array:
    is_eligible = counts.df >= selection.effective_min_df
    if selection.drop_identifiers:
        is_eligible[_find_identifiers(counts)] = False
    indices = np.flatnonzero(is_eligible)
    if selection.scope == "global" and len(indices) <= selection.terms:
        return indices
    counts = counts if len(indices) == counts.term_count else counts.take_terms(indices)
    if selection.scope == "per-class":
        cells = find_top_cells(counts, statistics, selection, selection.terms_per_class)
        return indices[np.unique(counts.term_indices[cells])]
    has_surplus = (counts.df >= _MIN_SCORED_DF).sum() > selection.terms
    scores = _compute_ranking_scores(counts, statistics, selection, has_surplus)
    cutoff = np.partition(scores, -selection.terms)[-selection.terms]
    above_cutoff, tied = np.flatnonzero(scores > cutoff), np.flatnonzero(scores == cutoff)
    tied = tied[_argsort_terms(counts.terms.take_terms(tied))]
    tied = tied[np.argsort(-counts.df[tied], kind="stable")]
    return indices[np.concatenate([above_cutoff, tied])[: selection.terms]]


def limit_coverage(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings, coverage: float
) -> SelectionSettings:
    """Lower `selection.terms` until the terms hold at most `coverage` of the non-zeros."""
    if coverage >= 1:
        return selection
    max_nnz = coverage * counts.df.sum()
    has_surplus = counts.df[counts.df >= _MIN_SCORED_DF].sum() > max_nnz
    scores = _compute_ranking_scores(counts, statistics, selection, has_surplus)
    term_count = int(counts.df[np.lexsort((-counts.df, -scores))].cumsum().searchsorted(max_nnz))
    return selection.model_copy(update={"terms": min(term_count + 1, selection.terms)})


def _compute_ranking_scores(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings, has_surplus: bool
) -> Array:
    """Return the global scores, guarded against rare terms unless `selection` turns that off.

    CHI is largest for a term that occurs once in a small class, so it is weighted by DF. Labels
    cannot judge the rarest terms at all: those rank last, and among themselves by DF. Without
    `has_surplus`, all the other terms are selected and need no score.
    """
    if not selection.guard_rare_terms or selection.score not in ("chi", "chi-tf", "ig"):
        return compute_global_scores(counts, statistics, selection)
    scores = counts.df.astype(float) - _MIN_SCORED_DF
    if has_surplus:
        indices = np.flatnonzero(scores >= 0)
        scores[indices] = compute_global_scores(counts.take_terms(indices), statistics, selection)
        scores[indices] *= 1 if selection.score == "ig" else counts.df[indices]
    return scores


def _find_identifiers(counts: TermCounts) -> Array:
    """Return the indices of terms that are in one document and could be a credential."""
    import pyarrow.compute as pc

    indices = np.flatnonzero((counts.df == 1) & (counts.terms.kinds == WORD))
    words = counts.terms.text.to_arrow().take(indices)
    return indices[np.array(pc.match_substring_regex(words, _IDENTIFIER_PATTERN), np.bool_)]


def find_top_terms(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings, limit: int
) -> list[Array]:
    """Return each class's top `limit` words as indices into `counts`.

    If `counts` has no words, its other terms are ranked instead.
    """
    is_word = counts.terms.kinds == WORD
    candidate_indices = np.flatnonzero(is_word if is_word.any() else ~is_word)
    candidates = counts.take_terms(candidate_indices)
    cells = find_top_cells(candidates, statistics, selection, limit)
    term_indices, classes = (
        candidate_indices[candidates.term_indices[cells]],
        candidates.cells.classes[cells],
    )
    return np.split(term_indices, classes.searchsorted(np.arange(1, statistics.class_count)))


def find_top_cells(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings, limit: int
) -> Array:
    """Return each class's top `limit` positively correlated cells, sorted by class and rank."""
    tables, classes, term_indices = (
        chi_ig.build_cell_tables(counts, statistics),
        counts.cells.classes,
        counts.term_indices,
    )
    scores, term_ranks = (
        _compute_cell_scores(counts, statistics, selection),
        np.argsort(_argsort_terms(counts.terms)),
    )
    order = np.lexsort((term_ranks[term_indices], -counts.df[term_indices], -scores, classes))
    order = order[chi_ig.is_positively_correlated(tables)[order]]
    rank = np.arange(len(order)) - classes[order].searchsorted(classes[order])
    return order[rank < limit]


def compute_global_scores(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings
) -> Array:
    """Return one score per term, [terms]."""
    if selection.score == "df":
        return counts.df.astype(float)
    if selection.score == "random":
        return hash_to_uniform(counts.terms.keys, selection.seed)
    if selection.score in ("chi", "ig"):  # These also score classes that lack the term.
        chunks = split_into_chunks(counts, statistics)
        return np.concatenate(
            [_compute_two_sided_scores(chunk, statistics, selection) for chunk in chunks]
        )
    cell_scores, term_indices = (
        _compute_cell_scores(counts, statistics, selection),
        counts.term_indices,
    )
    if selection.combine == "mean":
        priors = statistics.class_sizes / statistics.class_sizes.sum()
        return np.bincount(
            term_indices, cell_scores * priors[counts.cells.classes], counts.term_count
        )
    max_scores = np.full(counts.term_count, -np.inf)
    np.maximum.at(max_scores, term_indices, cell_scores)
    return max_scores


def split_into_chunks(counts: TermCounts, statistics: ClassStatistics) -> Iterator[TermCounts]:
    """Yield consecutive ranges of terms whose [terms, classes] tables fit `_CELL_BATCH_SIZE`."""
    chunk_size = max(1, _CELL_BATCH_SIZE // statistics.class_count)
    for start in range(0, counts.term_count, chunk_size):
        yield counts.take_terms(np.arange(start, min(start + chunk_size, counts.term_count)))


def _compute_two_sided_scores(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings
) -> Array:
    tables = chi_ig.build_full_tables(counts, statistics)
    if selection.score == "ig":
        return chi_ig.compute_information_gain(
            tables, statistics.is_multilabel, selection.priors == "uniform"
        )
    if selection.combine == "mean":
        return (chi_ig.compute_chi(tables) * statistics.class_sizes).sum(
            axis=1
        ) / statistics.class_sizes.sum()
    return chi_ig.compute_chi(tables).max(axis=1)


def _compute_cell_scores(
    counts: TermCounts, statistics: ClassStatistics, selection: SelectionSettings
) -> Array:
    """Return one score per cell, [cells]. IG has no per-class score, so CHI is used instead."""
    tables = chi_ig.build_cell_tables(counts, statistics)
    match selection.score:
        case "chi-tf":
            return chi_ig.compute_chi(tables) * counts.cells.occurrences / (tables.a + tables.c)
        case "mi":
            return chi_ig.compute_mutual_information(tables)
        case "df":
            return tables.a
        case "tfidf":
            return counts.cells.max_frequencies * np.log10(
                statistics.document_count / (tables.a + tables.b)
            )
        case "random":
            return hash_to_uniform(
                counts.terms.keys[counts.term_indices] + counts.cells.classes, selection.seed
            )
    return chi_ig.compute_chi(tables)


def _argsort_terms(terms: TermList) -> Array:
    import pyarrow.compute as pc

    text_order = pc.array_sort_indices(terms.text.to_arrow()).to_numpy().astype(np.int64)
    return text_order[np.argsort(terms.kinds[text_order], kind="stable")]


def _partition_by_term(reducer_count: int, counts: TermCounts) -> Iterator[tuple[int, TermCounts]]:
    if reducer_count == 1:
        yield 0, counts
        return
    reducer_indices = (counts.terms.keys >> 40) % reducer_count
    for reducer_index in range(reducer_count):
        yield reducer_index, counts.take_terms(np.flatnonzero(reducer_indices == reducer_index))


def _merge_and_select(
    statistics: ClassStatistics, config: SelectionConfig, _: int, parts: list[TermCounts]
) -> TermCounts:
    return select_terms(TermCounts.merge_parts(parts), statistics, config)
