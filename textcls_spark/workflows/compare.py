"""Try a grid of settings, on a test set or by cross-validation, segmenting once."""

from functools import partial
from typing import Any

import pyarrow as pa
import yaml

from textcls_spark.errors import TextclsError
from textcls_spark.evaluation import report
from textcls_spark.io.batches import set_columns
from textcls_spark.io.committer import DirectoryCommitter, encode_json
from textcls_spark.io.labelled import SCHEMA, CorpusRules, select_used_rows
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.settings import LEARNING_SECTIONS, Settings
from textcls_spark.training import comparison
from textcls_spark.training.splitting import TEST_SET_KEY
from textcls_spark.workflows.context import JobContext, segment_input
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import CompareRequest

_TRAINING_INPUT_SETTINGS = (
    "input.text_col",
    "input.label_col",
    "input.label_separator",
    "input.level_separator",
    "input.literal_labels",
    "input.label_from_file",
    "input.weight_col",
    "input.feature_cols",
    "input.time_col",
    "input.group_col",
    "input.id_col",
    "input.encoding",
)


def run_compare(context: JobContext, request: CompareRequest) -> JobResult:
    settings, record = context.settings, context.record
    trials = comparison.build_grid(settings)
    committer = context.outputs.open_committer(request.output, DirectoryCommitter)
    with record.timer("reading"):
        labelled = context.inputs.read_labelled(request.input)
        if request.test:
            test = context.inputs.read_labelled(request.test, is_main=False)
            labelled = labelled.append_input(_mark_test_set(test))
    corpus, _, metadata = segment_input(context, labelled)
    fold_count = 0 if request.test else settings.compare.folds
    with record.timer(f"trying {len(trials)} settings"):
        scores = comparison.compare_trials(corpus, trials, fold_count)
    ranked = sorted(
        zip(trials, scores, strict=True), key=lambda pair: -(pair[1].accuracy + pair[1].macro_f1)
    )
    rows: list[dict[str, Any]] = [
        {"settings": dict(trial.changes), "accuracy": score.accuracy, "macro_f1": score.macro_f1}
        for trial, score in ranked
    ]
    method = f"{fold_count}-fold cross-validation" if fold_count else "the test set"
    if fold_count and settings.input.time_col:
        method = "the latest fifth of each class"
    best_trial, _ = ranked[0]
    contents = {
        "results.json": encode_json(rows),
        "best.yaml": _format_configuration(best_trial.settings),
        "report.html": report.render_comparison(rows, method).encode(),
    }
    committer.write_files(contents, record.build_record(metadata))
    lines = ["rank  accuracy  macro_f1  settings"]
    for rank, row in enumerate(rows, 1):
        changes = " ".join(f"{name}={value}" for name, value in row["settings"].items())
        lines.append(f"{rank:4}  {row['accuracy']:8.4f}  {row['macro_f1']:8.4f}  {changes}")
    return JobResult("\n".join(lines), metadata)


def _mark_test_set(test: LabelledInput) -> LabelledInput:
    select_used = partial(select_used_rows, CorpusRules())
    if test.build_rows("digest").map_batches(select_used, list(SCHEMA)).is_empty():
        raise TextclsError(f"{test.name} is empty: it has no labelled row. Check --test.")
    return test.map_rows(_set_test_key)


def _set_test_key(batch: pa.RecordBatch) -> pa.RecordBatch:
    return set_columns(batch, {"split_key": pa.repeat(TEST_SET_KEY, len(batch))})


def _format_configuration(settings: Settings) -> bytes:
    nested: dict[str, dict[str, Any]] = {}
    for name, value in settings.get_explicit_values().items():
        section, key = name.split(".")
        if section in LEARNING_SECTIONS or name in _TRAINING_INPUT_SETTINGS:
            nested.setdefault(section, {})[key] = value
    return yaml.safe_dump(nested, allow_unicode=True, sort_keys=False).encode()
