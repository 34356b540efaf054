"""A model that a person can read: rules of up to three terms, each of which votes for a class."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.engine.blocks import Blocks
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.examples import Examples, sum_tuples
from textcls_spark.jit import compile_kernel

MAX_RULE_TERMS = 3


@dataclass(frozen=True, eq=False)
class RuleModel:
    """A class's score is its slope times the votes of its matching rules, plus its intercept."""

    terms: Array  # [rules, MAX_RULE_TERMS] A shorter rule repeats its last term.
    classes: Array
    votes: Array
    supports: Array  # the number of the class's training documents that each rule matches
    confidences: Array  # their share, by weight, of all that it matches
    slopes: Array  # [classes]
    intercepts: Array
    min_weight: float  # A document has a term if its value in the vector is at least this.
    is_logarithmic: bool  # If so, the score is the logarithm of that.

    @cached_property
    def _rules_by_term(self) -> tuple[Array, Array]:
        """Return offsets by first term, into the rule indices that follow."""
        first_terms = self.terms[:, 0]
        return compute_offsets(np.bincount(first_terms)), np.argsort(first_terms, kind="stable")

    def match_rules(self, x: CsrMatrix) -> CsrMatrix:
        """Return [rows, rules], with 1 where a row has all the terms of a rule."""
        x = x.drop_values_below(self.min_weight)
        offsets, indices = np.zeros(x.row_count + 1, np.int64), np.empty(0, np.uint32)
        arguments = x, self.terms, *self._rules_by_term, np.zeros(x.column_count, np.bool_), offsets
        _match_rules(*arguments, indices)
        _match_rules(*arguments, indices := np.empty(offsets[-1], np.uint32))
        return CsrMatrix(offsets, indices, np.ones(len(indices), np.float32), len(self.classes))

    def compute_scores(self, x: CsrMatrix) -> Array:
        matches, class_count = self.match_rules(x), len(self.slopes)
        cells = matches.row_indices * class_count + self.classes[matches.indices]
        votes = np.bincount(cells, self.votes[matches.indices], x.row_count * class_count)
        scores = votes.reshape(x.row_count, class_count) * self.slopes + self.intercepts
        return (np.log(scores) if self.is_logarithmic else scores).astype(np.float32)

    def count_supports(self, blocks: Blocks[Examples]) -> RuleModel:
        """Return a copy with the supports and confidences of all of `blocks`, by map-reduce."""
        supports, hits, totals = blocks.map(partial(_count_matches, self)).tree_reduce(sum_tuples)
        return replace(self, supports=supports, confidences=hits / np.maximum(totals, 1e-12))


def _count_matches(model: RuleModel, block: Examples) -> tuple[Any, ...]:
    matches, count = model.match_rules(block.x), len(model.classes)
    rules, rows = matches.indices, matches.row_indices
    is_hit, weights = block.rows.labels[rows] == model.classes[rules], block.rows.weights[rows]
    return (
        np.bincount(rules[is_hit], minlength=count),
        np.bincount(rules, weights * is_hit, count),
        np.bincount(rules, weights, count),
    )


@compile_kernel
def _match_rules(
    x: CsrMatrix,
    terms: Array,
    term_offsets: Array,
    rules: Array,
    is_present: Array,
    offsets: Array,
    matches: Array,
) -> None:
    """Fill `offsets`, and `matches` unless it is empty."""
    count = 0
    for row in range(len(offsets) - 1):
        row_terms = x.indices[x.offsets[row] : x.offsets[row + 1]]
        for term in row_terms:
            is_present[term] = True
        for term in row_terms:
            if term + 1 < len(term_offsets):
                for position in range(term_offsets[term], term_offsets[term + 1]):
                    rule = rules[position]
                    if is_present[terms[rule, 1]] and is_present[terms[rule, 2]]:
                        if len(matches):
                            matches[count] = rule
                        count += 1
        for term in row_terms:
            is_present[term] = False
        offsets[row + 1] = count
