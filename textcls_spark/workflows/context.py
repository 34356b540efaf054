"""What a workflow runs with: the engine, the settings, the inputs, the outputs and the record."""

from dataclasses import dataclass

from textcls_spark.io.committer import Record
from textcls_spark.io.engine import Engine
from textcls_spark.io.labelled import CorpusRules
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.model.directory import ModelDirectory
from textcls_spark.model.model import Model
from textcls_spark.model.thresholds import format_thresholds
from textcls_spark.operations.classes import summarize_classes
from textcls_spark.operations.corpus import load_corpus
from textcls_spark.progress import log
from textcls_spark.settings import LEARNING_SECTIONS, Settings
from textcls_spark.training.corpus import Corpus
from textcls_spark.workflows.inputs import InputReader
from textcls_spark.workflows.outputs import OutputOpener
from textcls_spark.workflows.record import RunRecord


@dataclass(frozen=True)
class JobContext:
    engine: Engine
    settings: Settings
    inputs: InputReader
    outputs: OutputOpener
    record: RunRecord
    models: dict[str, Model]  # by path; the dates of a backfill share them


def open_model_directory(engine: Engine, settings: Settings, path: str) -> ModelDirectory:
    path = settings.run.substitute_date(path)
    return ModelDirectory(engine.get_file_system(path), path)


def load_model(context: JobContext, path: str) -> tuple[Model, Record]:
    """Return one whole version under this run's decision settings, and its record entry."""
    directory = open_model_directory(context.engine, context.settings, path)
    if directory.path not in context.models:
        decision = context.settings.decision.model_dump(exclude_unset=True)
        loaded = directory.load_version(context.settings.run.model_version)
        # A configuration file that is shared with `train` may name a student's teacher.
        if (encoder := context.settings.dense.encoder) and not context.settings.dense.distill:
            loaded = loaded.with_encoder(encoder)
        context.models[directory.path] = loaded.deciding(**decision)
    model = context.models[directory.path]
    sections = {name: getattr(model.settings, name) for name in (*LEARNING_SECTIONS, "decision")}
    context.record.settings = context.record.settings.model_copy(update=sections)
    return model, {"model": {"path": directory.path, "version": model.version}}


def report_thresholds(model: Model) -> Record:
    """Log the thresholds that were asked for, and return their record entry."""
    description = model.decision_rule.describe_thresholds()
    for line in format_thresholds(description):
        log.info(line)
    return {"thresholds": description} if description else {}


def segment_input(
    context: JobContext, labelled: LabelledInput
) -> tuple[Corpus, CorpusRules, Record]:
    """Return the corpus, its row rules, and the record entry of any warnings about its classes."""
    record = context.record
    with record.timer("counting the classes"):
        keyword_classes = list(context.settings.keywords.words)
        classes = summarize_classes(labelled, context.settings.input, None, keyword_classes)
    record.row_counts.used_count = classes.statistics.document_count
    record.row_counts.skipped.update(classes.label_statistics.skipped)
    with record.timer(
        "segmenting and encoding" if context.settings.dense.encoder else "segmenting"
    ):
        corpus = load_corpus(context.engine, labelled, classes, context.settings)
    return corpus, classes.rules, {"warnings": classes.warnings} if classes.warnings else {}
