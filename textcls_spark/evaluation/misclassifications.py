"""A bounded sample of a model's misclassifications."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_MAX_EXAMPLES_PER_PAIR = 3
_MAX_PAIRS = 2000
_MAX_MOST_CONFIDENT = 30


class Misclassification(NamedTuple):
    uncertainty: float  # 1 - confidence, so that the most confident sort first
    document_id: str
    label: str
    prediction: str
    excerpt: str


@dataclass
class Misclassifications:
    most_confident: list[Misclassification] = field(default_factory=list)
    by_pair: dict[tuple[str, str], list[Misclassification]] = field(default_factory=dict)
    pairs: Counter[tuple[str, str]] = field(default_factory=Counter)
    # by (true class, the class that eliminated it in the DAG)
    dag_eliminations: Counter[tuple[str, str]] = field(default_factory=Counter)

    @classmethod
    def from_examples(
        cls,
        misclassifications: Sequence[Misclassification],
        dag_eliminations: Iterable[tuple[str, str]],
    ) -> Misclassifications:
        pair_counts = Counter(
            (misclassification.label, misclassification.prediction)
            for misclassification in misclassifications
        )
        return cls._build_truncated(misclassifications, pair_counts, Counter(dag_eliminations))

    @classmethod
    def merge_parts(cls, parts: Sequence[Misclassifications]) -> Misclassifications:
        distinct = {
            example
            for part in parts
            for examples in (part.most_confident, *part.by_pair.values())
            for example in examples
        }
        pair_counts, dag_eliminations = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for part in parts:
            pair_counts.update(part.pairs)
            dag_eliminations.update(part.dag_eliminations)
        return cls._build_truncated(list(distinct), pair_counts, dag_eliminations)

    @classmethod
    def _build_truncated(
        cls,
        misclassifications: Sequence[Misclassification],
        pair_counts: Counter[tuple[str, str]],
        dag_eliminations: Counter[tuple[str, str]],
    ) -> Misclassifications:
        by_confidence = sorted(misclassifications)
        by_pair: dict[tuple[str, str], list[Misclassification]] = {
            pair: [] for pair, _ in pair_counts.most_common(_MAX_PAIRS)
        }
        for misclassification in by_confidence:
            examples = by_pair.get((misclassification.label, misclassification.prediction), [])
            if len(examples) < _MAX_EXAMPLES_PER_PAIR:
                examples.append(misclassification)
        return cls(by_confidence[:_MAX_MOST_CONFIDENT], by_pair, pair_counts, dag_eliminations)
