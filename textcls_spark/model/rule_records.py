"""The rules of a `RuleModel`, with their terms and classes by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.rule_model import RuleModel

if TYPE_CHECKING:
    from textcls_spark.model.model import Model


def list_rule_records(model: Model, indices: Array | None = None) -> list[dict[str, Any]]:
    """Return the rules at `indices`, or all: those for a class first, by descending support."""
    rules = model.classifier
    assert isinstance(rules, RuleModel)
    indices = np.arange(len(rules.classes)) if indices is None else indices
    indices = indices[np.lexsort((indices, -rules.supports[indices], rules.votes[indices] < 0))]
    terms = model.vectorizer.vocabulary.terms.take_terms(rules.terms[indices].ravel())
    names = np.array(terms.to_display_strings(), object).reshape(rules.terms[indices].shape)
    return [
        {
            "terms": list(dict.fromkeys(rule_names)),
            "class": model.labels.names[rules.classes[index]],
            "vote": float(rules.votes[index]),
            "support": int(rules.supports[index]),
            "confidence": float(rules.confidences[index]),
        }
        for index, rule_names in zip(indices, names, strict=True)
    ]


def describe_rules(model: Model) -> dict[str, Any]:
    """Return `rules` by class, and for term lists the `min_votes` at which a class is probable."""
    if not isinstance(rules := model.classifier, RuleModel):
        return {}
    by_class: dict[str, list[dict[str, Any]]] = {name: [] for name in model.labels.names}
    for record in list_rule_records(model):
        by_class[record["class"]].append(record)
    if rules.is_logarithmic:
        return {"rules": by_class}
    thresholds = np.ceil(-rules.intercepts / rules.slopes).astype(int).tolist()
    return {"rules": by_class, "min_votes": dict(zip(by_class, thresholds, strict=True))}
