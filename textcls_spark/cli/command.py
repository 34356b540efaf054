"""One command: its settings, its request, its log and its exit status."""

import io
import logging
import os
import signal
import sys
import threading
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial

import textcls_spark
from textcls_spark.cli.arguments import build_parser
from textcls_spark.cli.configuration import load_settings
from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.files import get_local_file_system, is_remote
from textcls_spark.io.redaction import list_secrets, redact_text
from textcls_spark.progress import log
from textcls_spark.settings import Settings
from textcls_spark.settings.jobs import DATE_PLACEHOLDER, RunSettings
from textcls_spark.workflows.requests import (
    REQUEST_TYPES,
    ExplainRequest,
    PredictRequest,
    Request,
    SearchRequest,
    TrainRequest,
)

_SINGLE_INPUT_JOBS = ("predict", "vectorize", "search")


def run_command(argv: Sequence[str] | None, prepare_local_engine: Callable[[], None] | None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A scheduler's locale may lack Chinese.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler, formatter = logging.StreamHandler(sys.stderr), _RedactingFormatter()
    handler.setFormatter(formatter)
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        with _interrupt_on_sigterm():
            # Wrong settings are reported before the JVM starts, unless only Spark can read them.
            is_local = not is_remote(arguments.config or "")
            settings = load_settings(arguments, get_local_file_system if is_local else None)
            formatter.secrets = list_secrets(settings.run.spark, settings.input.options)
            _run_request(arguments, settings, prepare_local_engine)
    except (TextclsError, OSError) as error:
        if arguments.verbose:
            log.error(traceback.format_exc().rstrip())
        log.error(f"textcls: error: {error}")
        return getattr(error, "exit_status", 1)
    except KeyboardInterrupt:
        log.error("textcls: interrupted")
        return 1
    return 0


class _RedactingFormatter(logging.Formatter):
    secrets: Sequence[str] = ()

    def format(self, record: logging.LogRecord) -> str:
        return redact_text(super().format(record), self.secrets)


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """A scheduler's SIGTERM ends the job as Ctrl-C does, so that it cleans up and is recorded."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _build_request(arguments: Namespace) -> Request:
    kind = REQUEST_TYPES[arguments.command]
    values = {field.name: getattr(arguments, field.name, None) for field in fields(kind)}
    return kind(**{name: value for name, value in values.items() if value is not None})


def _run_request(
    arguments: Namespace, settings: Settings, prepare_local_engine: Callable[[], None] | None
) -> None:
    _reject_empty_paths(arguments)
    request = _build_request(arguments)
    _check_usage(request, settings)
    if isinstance(request, ExplainRequest) and not is_remote(request.model):
        from textcls_spark.workflows.explain import format_explanations

        loaded = textcls_spark.load(request.model, settings.run.model_version)
        model = loaded.with_encoder(settings.dense.encoder) if settings.dense.encoder else loaded
        _print_output(format_explanations(model, request))
        return
    from textcls_spark.workflows.runner import run_job

    load_remote = partial(load_settings, arguments) if is_remote(arguments.config or "") else None
    result = run_job(request, settings, arguments.verbose, load_remote, prepare_local_engine)
    if result.rejection:
        raise TextclsError(result.rejection)
    if result.summary:
        _print_output(result.summary)


def _print_output(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # The reader has exited. The flush at exit must not fail again.
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), sys.stdout.fileno())


def _check_usage(request: Request, settings: Settings) -> None:
    if request.job in _SINGLE_INPUT_JOBS and len(request.input) > 1:
        raise UsageError(f"{request.job} takes one --input. Give a directory or a quoted pattern.")
    if isinstance(request, TrainRequest):
        _check_train_usage(request, settings)
    if isinstance(request, SearchRequest) and not (request.query or request.queries):
        raise UsageError("search needs --query TEXT or --queries SRC.")
    if isinstance(request, PredictRequest) and request.review[-5:].lower() not in ("", ".xlsx"):
        raise UsageError("The name given to --review must end in .xlsx.")
    _check_lifecycle_usage(request, settings.run)
    if request.job == "compare":
        from textcls_spark.training.comparison import build_grid

        build_grid(settings)


def _check_train_usage(request: TrainRequest, settings: Settings) -> None:
    from textcls_spark.classifiers.learners import check_learner_options, get_learner

    check_learner_options(settings, bool(request.unlabelled))
    has_keywords = settings.keywords.file or settings.keywords.words
    is_seeded = has_keywords and request.unlabelled and get_learner(settings).self_trains
    if not (request.input or is_seeded or settings.classifier.name == "keywords"):
        raise UsageError(
            "train needs --input. With no labels, give --keywords and either --unlabelled or "
            "--classifier keywords."
        )


def _check_lifecycle_usage(request: Request, run: RunSettings) -> None:
    if request.job == "promote" and not run.model_version:
        raise UsageError("promote needs --model-version. `textcls versions` lists them.")
    if isinstance(request, TrainRequest) and run.gate_minimum is not None and not request.gate:
        raise UsageError("--gate-minimum needs a test set in --gate.")
    if run.last_day and not request.is_streamed:
        raise UsageError(f"{request.job} takes one date. Only predict and vectorize take a range.")
    if isinstance(request, PredictRequest):
        if run.last_day and request.review and DATE_PLACEHOLDER not in request.review:
            raise UsageError(
                f"With a range of dates, --review needs {DATE_PLACEHOLDER} in its name."
            )
        if request.drift_report and not run.day:
            raise UsageError("--drift-report compares the dates of an output. Give --run-date.")


def _reject_empty_paths(arguments: Namespace) -> None:
    """An unset shell variable must not stand for the current directory."""
    for name in ("model", "output"):
        if getattr(arguments, name, None) == "":
            raise UsageError(f"--{name} is empty. Give a path.")
