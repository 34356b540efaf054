"""Say why a model predicts as it does, or what it has learned."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from textcls_spark.errors import UsageError
from textcls_spark.model.model import Model
from textcls_spark.workflows.requests import ExplainRequest

if TYPE_CHECKING:
    from textcls_spark.workflows.context import JobContext
    from textcls_spark.workflows.record import JobResult

_SHOWN_TERM_COUNT, _SHOWN_RULE_COUNT = 10, 20


def run_explain(context: JobContext, request: ExplainRequest) -> JobResult:
    """For a model that only Spark can reach. A local one needs no engine, and loads faster."""
    from textcls_spark.workflows.context import load_model
    from textcls_spark.workflows.record import JobResult

    model, _ = load_model(context, request.model)
    return JobResult(format_explanations(model, request), {})


def format_explanations(model: Model, request: ExplainRequest) -> str:
    values = dict(assignment.partition("=")[::2] for assignment in request.feature)
    if request.text and (missing := [name for name in model.feature_cols if name not in values]):
        raise UsageError(f"The model has feature columns. Give --feature {missing[0]}=VALUE.")
    explanations = [{"text": text, **model.explain(text, values)} for text in request.text]
    if request.json:
        return json.dumps(explanations or model.describe(), ensure_ascii=False, indent=1)
    sections = map(_format_prediction, explanations) if explanations else [_format_model(model)]
    return "\n\n".join("\n".join(lines) for lines in sections)


def _format_prediction(explanation: dict[str, Any]) -> Iterator[str]:
    yield " ".join(explanation["text"].split())[:80]
    if "confidence" not in explanation:
        yield f"No prediction: {explanation['status']}"
        return
    prediction = (
        f"set aside (best: {explanation['best']})"
        if explanation["prediction"] is None
        else explanation["prediction"]
    )
    yield f"Prediction: {prediction}, with confidence {explanation['confidence']:.3f}"
    if "path" in explanation:
        yield "Path through the DAG:"
        yield from (
            "  {winner} beats {loser} by {margin:.3f}".format(**step)
            for step in explanation["path"]
        )
    if "rules" in explanation:
        yield f"{len(explanation['rules']):,} rules match:"
        yield from _format_rules(explanation["rules"])
        return
    if "terms" not in explanation:
        yield "This model is not a sum over terms, so no term has a share of the margin."
        return
    terms = explanation["terms"]
    shown = [t for t in terms[:_SHOWN_TERM_COUNT] if t["contribution"] > 0]
    shown += [t for t in terms[-_SHOWN_TERM_COUNT:] if t["contribution"] < 0]
    remainder = (
        explanation["margin"]
        - explanation["constant"]
        - sum(term["contribution"] for term in shown)
    )
    yield "Margin of {best} over {runner_up}: {margin:+.3f}, the sum of".format(**explanation)
    yield from ("  {contribution:+.3f}  {term} ({kind})".format(**term) for term in shown)
    for name, contribution in explanation.get("features", {}).items():
        remainder -= contribution
        yield f"  {contribution:+.3f}  {name}"
    yield f"  {remainder:+.3f}  {len(terms) - len(shown)} other terms"
    yield f"  {explanation['constant']:+.3f}  the constant"


def _format_rules(rules: list[dict[str, Any]]) -> Iterator[str]:
    """Show the first of the rules for a class, and the first of those against one."""
    for arrow, sign in ("->", 1), ("-> not", -1):
        selected = [rule for rule in rules if rule["vote"] * sign > 0]
        for rule in selected[:_SHOWN_RULE_COUNT]:
            yield (
                f"  {' + '.join(rule['terms'])} {arrow} {rule['class']} (vote {rule['vote']:+.2f}, "
                f"support {rule['support']:,}, confidence {rule['confidence']:.2f})"
            )
        if len(selected) > _SHOWN_RULE_COUNT:
            yield f"  and {len(selected) - _SHOWN_RULE_COUNT:,} more, which --json lists"


def _format_model(model: Model) -> Iterator[str]:
    description = model.describe()
    yield f"Version {description['version']}: {model.format_summary()}"
    yield "Settings:"
    for section in model.settings.list_active_sections():
        values = description["settings"][section].items()
        yield f"  {section}: " + " ".join(f"{key}={value}" for key, value in values)
    yield "Classes, with their documents and top words by CHI:"
    for label, rows in description["top_terms"].items():
        yield f"  {label} ({description['class_sizes'][label]:,}): " + " ".join(
            row["term"] for row in rows
        )
    for label, rules in description.get("rules", {}).items():
        threshold = description.get("min_votes", {}).get(label)
        yield (
            f"Rules of {label}"
            + ("" if threshold is None else f", which needs {threshold} votes")
            + ":"
        )
        yield from _format_rules(rules)
