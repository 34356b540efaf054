"""Learn a model from labelled documents, and add it to the model directory."""

from dataclasses import replace
from functools import reduce

from textcls_spark.io.classes import format_class_sizes
from textcls_spark.io.committer import Record
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.io.locations import check_disjoint
from textcls_spark.io.redaction import redact_text
from textcls_spark.model.inheritance import find_inherited_settings
from textcls_spark.model.model import Model
from textcls_spark.operations.text_rules import build_analyzer
from textcls_spark.progress import log
from textcls_spark.training.corpus import Corpus
from textcls_spark.training.pipeline import build_keyword_corpus, train_pipeline
from textcls_spark.workflows.context import JobContext, open_model_directory, segment_input
from textcls_spark.workflows.gating import GatedSave, find_version_in_use
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import TrainRequest

_SHRINKAGE_LIMIT = 0.7  # A smaller ratio to the previous training set's size is reported.


def run_train(context: JobContext, request: TrainRequest) -> JobResult:
    inputs, timer = context.inputs, context.record.timer
    directory = open_model_directory(context.engine, context.settings, request.model)
    check_disjoint(directory.files.resolve_path(directory.path), inputs.locate_sources())
    directory.check_writable()
    previous = find_version_in_use(context, directory)
    inherited = find_inherited_settings(directory, previous, context.settings, inputs.label_map)
    context.record.settings = settings = context.settings.with_changes(inherited)
    manifest, gate_set = directory.read_manifest(previous) if previous else {}, None
    if request.gate:
        rival_cols = manifest.get("settings", {}).get("input", {}).get("feature_cols", ())
        gate_set = inputs.read_labelled(request.gate, is_main=False, extra_feature_cols=rival_cols)
    labelled, corpus, metadata = _read_corpus(context, request)
    metadata |= _compare_training_sets(manifest, corpus)
    gate = gate_set and GatedSave(context, directory, gate_set, labelled, corpus)

    model = train_pipeline(corpus, settings, timer)
    if inputs.label_map:
        model = replace(model, metadata=model.metadata | {"label_map": inputs.label_map})
    with timer("checking the gate and saving" if gate else "saving"):
        if gate:
            model, metadata["gate"] = gate.save_model(model, request.candidate)
        else:
            model = directory.save_version(model, request.candidate)
    metadata |= {
        "model": {"path": directory.path, "version": model.version},
        "training": model.metadata,
        "inherited": inherited,
    }
    if thresholds := model.decision_rule.describe_thresholds():
        metadata["thresholds"] = thresholds
    if gate_set and not metadata["gate"]["passed"]:
        rejection = _format_rejection(model, metadata["gate"], gate_set.name)
        return JobResult("", metadata | {"status": "rejected"}, rejection)
    state = " as a candidate, which `textcls promote` makes current" if request.candidate else ""
    return JobResult(
        f"Saved {redact_text(directory.path)}/{model.version}{state}: {model.format_summary()}\n"
        f"Classes: {format_class_sizes(model.metadata['class_sizes'])}",
        metadata,
    )


def _read_corpus(
    context: JobContext, request: TrainRequest
) -> tuple[LabelledInput | None, Corpus, Record]:
    if not (request.input or request.unlabelled):
        analyzer = build_analyzer(context.engine, context.settings, False)
        return None, build_keyword_corpus(analyzer, context.settings), {}
    with context.record.timer("reading"):
        labelled = context.inputs.read_labelled(request.input) if request.input else None
        pools = map(context.inputs.read_unlabelled, request.unlabelled)
        combined = reduce(LabelledInput.append_input, filter(None, [labelled, *pools]))
    corpus, _, metadata = segment_input(context, combined)
    return labelled, corpus, metadata


def _compare_training_sets(previous_manifest: Record, corpus: Corpus) -> Record:
    if not (previous_sizes := previous_manifest.get("facts", {}).get("class_sizes")):
        return {}
    names, previous_names = set(corpus.labels.names), set(previous_sizes)
    changes: Record = {
        "classes_gained": sorted(names - previous_names),
        "classes_lost": sorted(previous_names - names),
    }
    for change, changed_names in changes.items():
        if changed_names:
            log.warning(f"{change.replace('_', ' ').capitalize()}: {', '.join(changed_names)}")
    count, previous_count = int(corpus.statistics.class_sizes.sum()), sum(previous_sizes.values())
    if count < _SHRINKAGE_LIMIT * previous_count:
        changes["shrank"] = {"labels": count, "previous_labels": previous_count}
        log.warning(f"The training set shrank from {previous_count:,} labels to {count:,}.")
    return changes


def _format_rejection(model: Model, result: Record, source: str) -> str:
    outcome = f"saved as {model.version}, but not made current" if model.version else "not saved"
    rival = f" {result['current_version']} stays in use." if "current_version" in result else ""
    return (
        f"The new model was rejected and {outcome}: on {source}, {'; '.join(result['failures'])}."
        f"{rival} Check the new training data, or train without --gate."
    )
