"""Choosing and starting an engine around a workflow, and recording how the run ended."""

import importlib
from collections.abc import Callable
from contextlib import ExitStack, suppress

from textcls_spark.classifiers.learners import apply_learner_defaults
from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem, get_local_file_system
from textcls_spark.io.committer import FileCommitter, encode_json
from textcls_spark.io.engine import Engine
from textcls_spark.io.local import LocalEngine
from textcls_spark.io.locations import Location, check_disjoint
from textcls_spark.model.directory import RUNS_DIRECTORY
from textcls_spark.model.model import Model
from textcls_spark.operations.text_rules import load_keywords
from textcls_spark.progress import log
from textcls_spark.settings import Settings
from textcls_spark.settings.jobs import DATE_PLACEHOLDER
from textcls_spark.workflows.backfill import run_backfill
from textcls_spark.workflows.context import JobContext, open_model_directory
from textcls_spark.workflows.engine_choice import find_reason_for_spark
from textcls_spark.workflows.inputs import InputReader, Listings
from textcls_spark.workflows.outputs import OutputOpener
from textcls_spark.workflows.record import JobResult, RunRecord
from textcls_spark.workflows.requests import Request

# It returns the settings, given the function from a path to its file system.
SettingsLoader = Callable[[Callable[[str], FileSystem]], Settings]


def run_job(
    request: Request,
    settings: Settings,
    verbose: bool = False,
    load_remote_settings: SettingsLoader | None = None,
    prepare_local_engine: Callable[[], None] | None = None,
) -> JobResult:
    """`load_remote_settings` replaces `settings` once Spark can read the configuration file."""
    record, local_engine = RunRecord(request, settings), LocalEngine()
    inputs = InputReader(local_engine, request, settings)
    with ExitStack() as stack:
        try:
            engine: Engine = local_engine
            if reason := find_reason_for_spark(inputs, load_remote_settings is not None):
                log.info(f"Engine: Spark, since {reason}")
                engine = _start_spark(stack, record, verbose)
            else:
                log.info(f"Engine: local, on {local_engine.thread_count} threads")
                if prepare_local_engine:
                    prepare_local_engine()
            record.environment = engine.describe_environment()
            if load_remote_settings:
                record.settings = load_remote_settings(engine.get_file_system)
        except BaseException as error:
            _record_early_failure(record, error)
            raise
        try:
            paths = ", ".join([*request.input, request.output or request.model])
            with engine.translate_errors(f"Spark failed on {paths}"):
                if record.settings.run.last_day:
                    return _run_backfill(engine, record, inputs.listings)
                return _run_workflow(engine, record, inputs.listings, {})
        except BaseException as error:
            record.write_failure(error)
            raise


def _start_spark(stack: ExitStack, record: RunRecord, verbose: bool) -> Engine:
    try:
        from textcls_spark.spark.launching import open_spark_engine
    except ModuleNotFoundError as error:
        raise TextclsError(f"{error}. Install it, or run this job with spark-submit.") from None
    request, run = record.request, record.settings.run
    preloaded = (f"{__package__}.{request.job}", "pandas", "scipy.optimize")
    with record.timer("starting Spark"):
        launcher = open_spark_engine(request.job, run, verbose, preloaded, bool(request.input))
        return stack.enter_context(launcher)


def _run_backfill(engine: Engine, record: RunRecord, listings: Listings) -> JobResult:
    """A --record that has no date in its name sums up the range."""
    if DATE_PLACEHOLDER not in (record.settings.run.record or ""):
        inputs = InputReader(engine, record.request, record.settings, listings=listings)
        _locate_inputs_and_open_record(inputs, record)
    models: dict[str, Model] = {}
    result = run_backfill(engine, record, lambda dated: _run_workflow(engine, dated, {}, models))
    record.write_file(result.metadata)
    return result


def _run_workflow(
    engine: Engine, record: RunRecord, listings: Listings, models: dict[str, Model]
) -> JobResult:
    request, settings = record.request, record.settings
    inputs = InputReader(engine, request, settings, record.row_counts, listings)
    protected = _locate_inputs_and_open_record(inputs, record)
    if request.job in ("audit", "features"):  # They may share a configuration file with `train`.
        settings = settings.with_changes({"input.feature_cols": (), "dense.encoder": None})
    if request.job in ("train", "compare", "audit"):
        settings = load_keywords(engine, settings)
    record.settings = settings = (
        apply_learner_defaults(settings) if request.job in ("train", "audit") else settings
    )
    if request.model:
        directory = open_model_directory(engine, settings, request.model)
        protected.append(Location(directory.files.resolve_path(directory.path)))
    record_path = record.committer.path if record.committer else None
    outputs = OutputOpener(engine, settings, protected, record_path)
    context = JobContext(engine, settings, inputs, outputs, record, models)
    workflow = getattr(
        importlib.import_module(f"{__package__}.{request.job}"), f"run_{request.job}"
    )
    result: JobResult = workflow(context, request)
    _record_result(context, result)
    return result


def _locate_inputs_and_open_record(inputs: InputReader, record: RunRecord) -> list[Location]:
    """An input that cannot be listed fails the run after the record is open, so it says so."""
    locations = []
    try:
        locations = inputs.locate_sources()
    finally:
        if path := record.settings.run.substitute_date(record.settings.run.record or ""):
            with inputs.engine.translate_errors(f"{path} cannot be written"):
                files = inputs.engine.get_file_system(path)
                check_disjoint(files.resolve_path(path), locations)
                record.open_file(files, path)
    return locations


def _record_result(context: JobContext, result: JobResult) -> None:
    """Report the row counts, and store the record if no output or --record holds it."""
    record = context.record
    if record.request.input:
        log.info(record.row_counts.format_summary())
    if record.row_counts.replaced_count:
        log.warning(f"{record.row_counts.replaced_count:,} stray bytes were replaced.")
    record.write_file(result.metadata)
    is_recorded = record.committer or any(c.is_committed for c in context.outputs.committers)
    if not is_recorded and "model" in result.metadata:
        name = f"{record.started:%Y%m%dT%H%M%S.%fZ}-{record.request.job}.json"
        path = f"{result.metadata['model']['path']}/{RUNS_DIRECTORY}/{name}"
        try:
            committer = FileCommitter(context.engine.get_file_system(path), path)
            committer.write_bytes(encode_json(record.build_record(result.metadata)))
        except TextclsError as error:
            log.warning(f"{error} --record names another file for the record.")


def _record_early_failure(record: RunRecord, error: BaseException) -> None:
    """Without an engine, only a local path can be reached."""
    if path := record.settings.run.record:
        with suppress(Exception):
            path = record.settings.run.substitute_date(path)
            record.open_file(get_local_file_system(path), path)
            record.write_failure(error)
