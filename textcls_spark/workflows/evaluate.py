"""Measure a model on labelled documents."""

from collections.abc import Sequence
from typing import Any

from textcls_spark.errors import TextclsError
from textcls_spark.io.committer import DirectoryCommitter, encode_json
from textcls_spark.io.label_map import find_unapplied_entries, map_names
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.io.redaction import redact_text
from textcls_spark.model.explanation import get_dag
from textcls_spark.model.model import Model
from textcls_spark.operations.evaluation import HEADLINE_METRICS, Evaluation, evaluate_model
from textcls_spark.operations.overlap import count_conflicts
from textcls_spark.progress import log
from textcls_spark.workflows.context import JobContext, load_model, report_thresholds
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import EvaluateRequest


def run_evaluate(context: JobContext, request: EvaluateRequest) -> JobResult:
    inputs, record = context.inputs, context.record
    with record.timer("reading"):
        model, metadata = load_model(context, request.model)
        metadata |= report_thresholds(model)
        _check_label_map(context, model)
        committer = request.output and context.outputs.open_committer(
            request.output, DirectoryCommitter
        )
        test, training = inputs.read_labelled(request.input, model), None
        if request.train_input:
            training = inputs.read_labelled(request.train_input, model, is_main=False)
    with record.timer("evaluating"):
        evaluation = evaluate_model(model, test, context.settings, training)
    metrics = evaluation.metrics
    record.row_counts.used_count = metrics["documents"]
    record.row_counts.skipped.update(evaluation.label_statistics.skipped)
    metadata["metrics"] = {name: metrics[name] for name in HEADLINE_METRICS}
    if unseen := metrics["unseen_labels"]:
        listed = ", ".join(f"{label} ({count})" for label, count in list(unseen.items())[:20])
        log.warning(f"Labels that the model has never seen count as errors: {listed}")
    if committer:
        with record.timer("writing the report"):
            page = _render_report(model, evaluation, [test, training] if training else [test])
            contents = {"metrics.json": encode_json(metrics), "report.html": page.encode()}
            committer.write_files(contents, record.build_record(metadata))
        log.info(f"Wrote report.html and metrics.json to {committer.path}")
    return JobResult(_format_summary(metrics), metadata)


def _check_label_map(context: JobContext, model: Model) -> None:
    """The map brings old labels up to date. It cannot do that for an old model."""
    label_map = find_unapplied_entries(context.inputs.label_map, model)
    names = model.labels.names
    if changed := [a for a, b in zip(names, map_names(label_map, names), strict=True) if a != b]:
        raise TextclsError(
            f"--label-map changes {changed[0]!r}, which is a class of {model.version}. Evaluate "
            "that version without the map."
        )


def _render_report(model: Model, evaluation: Evaluation, inputs: Sequence[LabelledInput]) -> str:
    from textcls_spark.evaluation import report  # Its charts are slow to import.

    dag = get_dag(model)
    data = report.ReportData(
        redact_text(inputs[0].name).rstrip("/").rpartition("/")[2],  # People share the page.
        evaluation.metrics,
        evaluation.counts.all_rows,
        evaluation.counts.misclassifications,
        model.describe(),
        [model.labels.names[index] for index in dag.order] if dag else [],
        count_conflicts(inputs),
    )
    return report.render_evaluation(data)


def _format_summary(metrics: dict[str, Any]) -> str:
    lines = [f"documents  {metrics['documents']}"]
    lines += [f"{name:<10} {metrics[name]:.4f}" for name in HEADLINE_METRICS[1:]]
    if others := {status: n for status, n in metrics["statuses"].items() if status != "ok"}:
        lines.append("not answered: " + ", ".join(f"{n} {status}" for status, n in others.items()))
    if metrics["set_aside_rate"]:
        precision = metrics["answered_precision"]
        lines.append(
            f"set aside: {metrics['set_aside_rate']:.1%}; precision of the rest {precision:.4f}"
        )
    if "calibration_error" in metrics:
        lines.append(f"expected calibration error: {metrics['calibration_error']:.4f}")
    if "level_accuracy" in metrics:
        lines.append(
            "accuracy by level: " + ", ".join(f"{a:.4f}" for a in metrics["level_accuracy"])
        )
    if focus := metrics.get("focus"):
        lines.append(
            f"area under the precision-recall curve of {focus['label']}: {focus['pr_auc']:.4f}"
        )
    if unshared := metrics.get("not_in_training"):
        lines.append(
            f"also in training: {metrics['also_in_training']} documents; without them, accuracy "
            f"{unshared['accuracy']:.4f} and macro_f1 {unshared['macro_f1']:.4f}"
        )
    if distinct := metrics.get("not_near_training"):
        lines.append(
            f"copies and near-duplicates of training: {metrics['near_training']} documents "
            f"({metrics['near_training'] / metrics['documents']:.1%}); without them, accuracy "
            f"{distinct['accuracy']:.4f} and macro_f1 {distinct['macro_f1']:.4f}"
        )
    if slices := metrics.get("slices"):
        lines += ["", "accuracy  macro_f1  documents  slice"]
        row = "{accuracy:8.4f}  {macro_f1:8.4f}  {documents:9}  "
        lines += [row.format(**figures) + name for name, figures in slices.items()]
    lines += ["", "precision  recall      f1  support  label"]
    row = "{precision:9.4f}  {recall:6.4f}  {f1:6.4f}  {support:7}  "
    lines += [row.format(**figures) + label for label, figures in metrics["per_class"].items()]
    return "\n".join(lines)
