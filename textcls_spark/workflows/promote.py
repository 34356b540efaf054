"""Make any version current: a candidate, or an earlier one to roll back."""

from textcls_spark.io.redaction import redact_text
from textcls_spark.workflows.context import JobContext, open_model_directory
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import PromoteRequest


def run_promote(context: JobContext, request: PromoteRequest) -> JobResult:
    directory = open_model_directory(context.engine, context.settings, request.model)
    previous = directory.find_current_version()
    # Loading verifies the checksum, so a damaged version never becomes current.
    version = str(directory.load_version(context.settings.run.model_version).version)
    directory.promote_version(version)
    summary = f"Promoted {redact_text(directory.path)}/{version}, in place of {previous or 'none'}."
    if (current := directory.find_current_version()) != version:
        summary += f" Another run has since made {current} current."
    return JobResult(
        summary, {"model": {"path": directory.path, "version": version}, "previous": previous}
    )
