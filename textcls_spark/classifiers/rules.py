"""Association rules (Liu, Hsu and Ma, 1998; Li, Han and Pei, 2001).

For each class, Apriori finds the frequent sets of up to three of its top terms. A set is a rule if
it is confident enough, and more so than its subsets. In order of confidence, a rule is kept if it
matches documents that too few rules before it match.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.by_class import ClassSample, fit_each_class
from textcls_spark.classifiers.learner import FitResult, Learner, SearchSpace, fit_separately
from textcls_spark.classifiers.rule_model import MAX_RULE_TERMS, RuleModel
from textcls_spark.features.examples import TrainingSet
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.settings import Settings
from textcls_spark.settings.classifiers import RulesSettings

_PRIOR_VOTE = 0.1  # shared among the classes by size; it decides where no rule matches
_PRIOR_MISSES = 2  # Confidence is discounted as if a rule had missed so many more documents.


class TermSets(NamedTuple):
    terms: Array  # [sets, MAX_RULE_TERMS] ascending indices of candidates; the last may repeat
    supports: Array
    totals: Array  # the matching rows of all classes

    @property
    def confidences(self) -> Array:
        return self.supports / (self.totals + _PRIOR_MISSES)


def fit_rules(data: TrainingSet, settings: Settings) -> FitResult:
    by_class = fit_each_class(
        data, settings, settings.rules.min_weight, partial(_fit_class, settings.rules)
    )
    classes = np.repeat(np.arange(data.class_count), list(map(len, by_class)))
    sizes, zeros = data.statistics.class_weight_sums, np.zeros(len(classes))
    priors = _PRIOR_VOTE * (sizes + 1e-9) / sizes.sum()
    model = RuleModel(
        np.concatenate(by_class),
        classes,
        zeros,
        zeros,
        zeros,
        np.ones(len(sizes)),
        priors,
        settings.rules.min_weight,
        True,
    ).count_supports(data.blocks)
    supports, confidences = model.supports, model.confidences
    votes = supports * confidences / np.maximum(supports + _PRIOR_MISSES * confidences, 1e-12)
    return FitResult(replace(model, votes=votes**settings.rules.vote_power))


LEARNER = Learner(
    fit_separately(fit_rules),
    lambda settings, statistics: SearchSpace(relative_cost=50),
    {"selection.terms": 20_000, "text.char_ngrams": False},
)


def mine_term_sets(
    bitsets: Array, class_mask: Array, combined_count: int, min_support: int
) -> TermSets:
    """Return the frequent single terms, and pairs and triples of the first `combined_count`.

    `bitsets` [terms, words] has a bit for each row, and `class_mask` those of the class's rows.
    """

    def count_sets(terms: Array) -> TermSets:
        supports, totals = np.zeros((2, len(terms)), np.int64)
        _count_rows(bitsets, class_mask, terms, min_support, supports, totals)
        return TermSets(*(array[supports >= min_support] for array in (terms, supports, totals)))

    singles = count_sets(np.arange(len(bitsets)).repeat(MAX_RULE_TERMS).reshape(-1, MAX_RULE_TERMS))
    is_frequent = np.isin(np.arange(combined_count), singles.terms)
    first, second = np.nonzero(np.triu(np.outer(is_frequent, is_frequent), 1))
    pairs = count_sets(np.stack([first, second, second], axis=1))
    is_pair = np.zeros((combined_count, combined_count), np.bool_)
    is_pair[pairs.terms[:, 0], pairs.terms[:, 1]] = True
    pair_indices, third = np.nonzero(is_pair[pairs.terms[:, 0]] & is_pair[pairs.terms[:, 1]])
    triples = count_sets(np.column_stack([pairs.terms[pair_indices, :2], third]))
    return TermSets(*map(np.concatenate, zip(singles, pairs, triples, strict=True)))


def _fit_class(options: RulesSettings, sample: ClassSample) -> Array:
    """Return the terms [rules, MAX_RULE_TERMS] of the class's rules."""
    min_support = max(
        options.min_documents, round(options.min_support * (sample.stop - sample.start))
    )
    candidates = sample.rank_terms(options.terms, min_support)
    is_present = np.zeros((len(candidates) + 1, -(-sample.x.row_count // 64) * 64), np.bool_)
    postings = sample.rows_by_term.take_rows(candidates)
    is_present[postings.row_indices, postings.indices] = True
    is_present[-1, sample.start : sample.stop] = True
    packed = np.packbits(is_present, axis=1, bitorder="little").view(np.uint64)
    combined_count = min(options.combined_terms, len(candidates))
    sets = mine_term_sets(packed[:-1], packed[-1], combined_count, min_support)
    is_rule = (sets.confidences >= options.min_confidence) & _find_improving_sets(
        sets, combined_count
    )
    order = np.lexsort((-sets.supports, -sets.confidences))
    terms = sets.terms[order[is_rule[order]]]
    is_kept, counts = np.zeros(len(terms), np.bool_), np.zeros(sample.stop - sample.start, np.int64)
    class_rows = np.ascontiguousarray(is_present[:-1, sample.start : sample.stop])
    _prune_by_coverage(class_rows, terms, options.coverage, options.min_documents, counts, is_kept)
    return candidates[terms[is_kept]]


def _find_improving_sets(sets: TermSets, combined_count: int) -> Array:
    """Return whether each set is more confident than all its subsets."""
    (first, second, third), confidences = sets.terms.T, sets.confidences
    is_small = (second == third) & (third < combined_count)
    table = np.zeros((combined_count, combined_count))  # pairs, and single terms on the diagonal
    table[first[is_small], second[is_small]] = confidences[is_small]
    is_improving, rows = np.ones(len(first), np.bool_), np.flatnonzero(first != second)
    for left, right in product(sets.terms[rows].T, repeat=2):
        is_itself = (left != right) & (second == third)[rows]
        is_improving[rows] &= is_itself | (confidences[rows] > table[left, right])
    return is_improving


@compile_kernel
def _count_rows(
    bitsets: Array,
    class_mask: Array,
    terms: Array,
    min_support: int,
    supports: Array,
    totals: Array,
) -> None:
    """`totals` is filled only for the frequent sets."""
    for index in range(len(terms)):
        first, second, third = (
            bitsets[terms[index, 0]],
            bitsets[terms[index, 1]],
            bitsets[terms[index, 2]],
        )
        support = total = 0
        for word in range(len(class_mask)):
            if class_mask[word]:
                support += _count_bits(first[word] & second[word] & third[word] & class_mask[word])
        if support >= min_support:
            for word in range(len(class_mask)):
                total += _count_bits(first[word] & second[word] & third[word])
        supports[index], totals[index] = support, total


@compile_inline
def _count_bits(word: np.uint64) -> int:
    """LLVM recognises this loop, and emits one instruction."""
    count = 0
    while word:
        word, count = word & (word - np.uint64(1)), count + 1
    return count


@compile_kernel
def _prune_by_coverage(
    is_present: Array, terms: Array, coverage: int, min_gain: int, counts: Array, is_kept: Array
) -> None:
    """Keep a rule that matches `min_gain` rows which fewer than `coverage` kept rules match."""
    for rule in range(len(terms)):
        first, second, third = (
            is_present[terms[rule, 0]],
            is_present[terms[rule, 1]],
            is_present[terms[rule, 2]],
        )
        gain = 0
        for row in range(len(counts)):
            gain += first[row] & second[row] & third[row] & (counts[row] < coverage)
        if gain >= min_gain:
            is_kept[rule] = True
            for row in range(len(counts)):
                counts[row] += first[row] & second[row] & third[row]
