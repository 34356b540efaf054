"""Explanations of predictions, and descriptions of trained models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.classifiers.base import AdditiveModel
from textcls_spark.classifiers.rule_model import RuleModel
from textcls_spark.classifiers.svm.dag import PairwiseModel
from textcls_spark.errors import UsageError
from textcls_spark.evaluation.predictions import STATUSES
from textcls_spark.features import chi_ig
from textcls_spark.features.contingency import MAX_MODEL_CELLS
from textcls_spark.features.selection import find_top_terms
from textcls_spark.model.rule_records import describe_rules, list_rule_records
from textcls_spark.model.thresholds import format_thresholds
from textcls_spark.settings import LEARNING_SECTIONS
from textcls_spark.settings.features import SelectionSettings
from textcls_spark.text.tokens import KIND_NAMES

if TYPE_CHECKING:
    from textcls_spark.model.model import Columns, Model, ScoredBatch


def explain_prediction(model: Model, text: str, columns: Columns) -> dict[str, Any]:
    """Return the prediction for `text`, with its DAG path and term contributions.

    `constant` and the contributions sum to `margin`, the score of `best` minus that of `runner_up`.
    """
    if (threshold := model.settings.decision.encode_below) is not None:
        explanation = explain_prediction(model.text_model, text, columns)
        if explanation.get("confidence", -1) >= threshold:
            return explanation
    batch, label_values = next(model.score_texts([text], columns)), model.labels.values
    predictions, x = batch.predictions, batch.x
    explanation = {
        "prediction": model.decision_rule.get_label_values(predictions)[0],
        "status": STATUSES[predictions.status[0]],
    }
    if not predictions.is_scored[0]:
        return explanation
    (runner_up,) = runner_up_classes = _find_runner_up_classes(model, batch)
    explanation |= {
        "confidence": float(predictions.confidence[0]),
        "best": label_values[predictions.best_classes[0]],
    }
    explanation["runner_up"] = label_values[runner_up]
    if dag := get_dag(model):
        (class_pairs,), (margins,) = dag.trace_path(x)
        explanation["path"] = [
            {"winner": label_values[winner], "loser": label_values[loser], "margin": margin}
            for (winner, loser), margin in zip(class_pairs.tolist(), margins.tolist(), strict=True)
        ]
    if isinstance(model.classifier, RuleModel):
        explanation["rules"] = list_rule_records(model, model.classifier.match_rules(x).indices)
    if isinstance(model.classifier, AdditiveModel):
        contributions, (constant,) = model.classifier.compute_contributions(
            x, predictions.best_classes, runner_up_classes
        )
        order, (vocabulary, _, _, dense) = (
            np.argsort(-contributions, kind="stable"),
            model.vectorizer,
        )
        is_term = x.indices < vocabulary.term_count
        order = order[is_term[order]]
        terms = vocabulary.terms.take_terms(x.indices[order])
        if dense:
            names = np.array(dense.list_feature_sources())
            sources, values = (
                names[x.indices[~is_term] - vocabulary.term_count],
                contributions[~is_term],
            )
            explanation["features"] = {
                name: float(values[sources == name].sum()) for name in dict.fromkeys(names.tolist())
            }
        explanation |= {
            "margin": float(contributions.sum() + constant),
            "constant": float(constant),
        }
        explanation["terms"] = [
            {"term": term, "kind": KIND_NAMES[kind], "contribution": contribution}
            for term, kind, contribution in zip(
                terms.to_display_strings(),
                terms.kinds.tolist(),
                contributions[order].tolist(),
                strict=True,
            )
        ]
    return explanation


def list_top_terms(model: Model, batch: ScoredBatch, max_terms: int) -> list[list[str] | None]:
    """Return up to `max_terms` terms per row, by descending positive contribution."""
    if not isinstance(model.classifier, AdditiveModel):
        raise UsageError("--top-terms needs a model that is linear in its terms, such as svm.")
    x, row_indices = batch.x, batch.x.row_indices
    contributions, _ = model.classifier.compute_contributions(
        x, batch.predictions.best_classes, _find_runner_up_classes(model, batch)
    )
    contributions[x.indices >= model.vectorizer.vocabulary.term_count] = 0
    order = np.lexsort((-contributions, row_indices))
    # A word and a character n-gram may have the same string, so keep 2 * max_terms candidates.
    ranks = np.arange(len(order)) - x.offsets[row_indices]
    order = order[(ranks < 2 * max_terms) & (contributions[order] > 0)]
    terms = model.vectorizer.vocabulary.terms.take_terms(x.indices[order])
    term_strings = terms.to_display_strings()
    starts = row_indices[order].searchsorted(np.arange(x.row_count + 1))
    return [
        list(dict.fromkeys(term_strings[starts[row] : starts[row + 1]]))[:max_terms]
        if is_scored
        else None
        for row, is_scored in enumerate(batch.predictions.is_scored)
    ]


def describe_model(model: Model, term_count: int = 10) -> dict[str, Any]:
    """Return settings, classes, scores, and each class's top terms with contingency tables."""
    vocabulary, statistics, *_ = model.vectorizer
    top_term_indices = find_top_terms(vocabulary, statistics, SelectionSettings(), term_count)
    return {
        "version": model.version,
        "settings": model.settings.model_dump(
            mode="json", include={*LEARNING_SECTIONS, "decision"}
        ),
        **model.metadata,
        "thresholds": model.decision_rule.describe_thresholds(),
        **describe_rules(model),
        "top_terms": {
            name: _build_term_records(model, term_indices, class_index)
            for class_index, (name, term_indices) in enumerate(
                zip(model.labels.names, top_term_indices, strict=True)
            )
        },
    }


def format_summary(model: Model) -> str:
    metadata, metric_name = model.metadata, "micro-F1" if model.is_multilabel else "accuracy"
    lines = [
        f"{model.settings.classifier.name}, {len(model.labels.names):,} classes, "
        f"{metadata['terms']:,} terms, {metadata['documents']:,} documents"
    ]
    if validation := metadata["validation"]:
        lines.append(
            f"Validation: {validation['measure']:.4f} on {validation['documents']:,} documents "
            f"(the mean of {metric_name} and macro-F1)"
        )
        if interval := validation.get("interval"):
            lines[-1] += ", 95% interval {:.4f} to {:.4f}".format(*interval)
        class_count = len(model.labels.names)
        if (validated_count := validation.get("classes", class_count)) < class_count:
            lines[-1] += f", from {validated_count:,} of the {class_count:,} classes"
        if (supervised_score := validation.get("measure_without_unlabelled")) is not None:
            lines.append(f"Without the unlabelled documents: {supervised_score:.4f}")
    elif metadata["documents"]:
        lines.append("Nothing was validated: tuning.folds is 0, or the classes are too small.")
    lines += _format_extra_inputs(metadata)
    chosen = " ".join(f"{name}={value}" for name, value in metadata["chosen"].items())
    if chosen and validation:
        lines.append(f"Chosen: {chosen}")
    return "\n".join([*lines, *format_thresholds(model.decision_rule.describe_thresholds())])


def _format_extra_inputs(metadata: dict[str, Any]) -> Iterator[str]:
    if features := metadata.get("features"):
        encoder = features["encoder"]
        names = [f"the encoder {encoder['name']}"] if encoder else []
        yield f"Features beside the terms: {', '.join(names + features['columns'])}"
        if (score := features["measure_without"]) is not None:
            yield f"With the labelled documents' terms alone: {score:.4f}"
    if pool := metadata.get("unlabelled"):
        yield f"Unlabelled documents: {pool['used']:,} of {pool['documents']:,} used"
        for key, name in (
            ("teacher_measure", "The teacher"),
            ("measure_with", "With the unlabelled documents"),
            ("measure_without", "Without the unlabelled documents"),
        ):
            if pool.get(key) is not None:
                yield f"{name}: {pool[key]:.4f}"


def get_dag(model: Model) -> PairwiseModel | None:
    return (
        model.classifier
        if isinstance(model.classifier, PairwiseModel) and not model.classifier.uses_voting
        else None
    )


def _find_runner_up_classes(model: Model, batch: ScoredBatch) -> Array:
    probabilities = batch.predictions.probabilities[:, : len(model.labels.names)].copy()
    probabilities[np.arange(len(probabilities)), batch.predictions.best_classes] = -1
    return probabilities.argmax(axis=1)


def _build_term_records(
    model: Model, term_indices: Array, class_index: int
) -> list[dict[str, Any]]:
    counts = model.vectorizer.vocabulary.take_terms(term_indices)
    statistics = model.vectorizer.statistics
    table = chi_ig.build_full_tables(counts, statistics)
    information_gains = chi_ig.compute_information_gain(table, statistics.is_multilabel)
    chi_scores = chi_ig.compute_chi(table)
    is_pruned = len(model.vectorizer.vocabulary.cells.classes) == MAX_MODEL_CELLS
    return [
        {
            "term": term,
            "chi": float(chi_scores[index, class_index]),
            "ig": None if is_pruned else float(information_gains[index]),
        }
        | {name: int(cell[index, class_index]) for name, cell in table._asdict().items()}
        for index, term in enumerate(counts.terms.to_display_strings())
    ]
