"""A job's result, the run's record that follows from it, and the file that --record names."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple

from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem
from textcls_spark.io.accounting import RowCounts
from textcls_spark.io.committer import FileCommitter, Record, encode_json
from textcls_spark.io.redaction import list_secrets, redact_record
from textcls_spark.progress import StageTimer
from textcls_spark.settings import Settings
from textcls_spark.version import __version__
from textcls_spark.workflows.requests import Request


class JobResult(NamedTuple):
    summary: str  # for standard output
    metadata: Record  # for the run's record
    rejection: str | None = None  # why the job, which ran to its end, exits with an error


@dataclass
class RunRecord:
    request: Request
    settings: Settings
    environment: Record = field(default_factory=dict)
    timer: StageTimer = field(default_factory=StageTimer)
    row_counts: RowCounts = field(default_factory=RowCounts)
    started: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    committer: FileCommitter | None = None  # for --record

    def build_record(self, metadata: Record) -> Record:
        request, settings = self.request, self.settings
        record = {
            "job": request.job,
            "textcls": __version__,
            "started": self.started.isoformat(timespec="seconds"),
            **{name: list(paths) for name, paths in request.list_sources().items()},
            **({"output": request.output} if request.output else {}),
            "status": "done",
            **self.environment,
            **metadata,
            **self.row_counts.to_record(),
            "seconds": self.timer.seconds,
            "settings": settings.model_dump(mode="json"),
        }
        return redact_record(record, list_secrets(settings.run.spark, settings.input.options))

    def open_file(self, files: FileSystem, path: str) -> None:
        """A record replaces only a record. From here on, an earlier run's status is gone."""
        if files.exists(path) and (
            files.is_directory(path) or not _is_record(files.read_bytes(path, 0, 4096))
        ):
            raise TextclsError(f"{path} exists and is no run's record. Give --record another path.")
        committer = FileCommitter(files, path, _is_record)
        committer.check_output(overwrite=True)
        self.committer = committer
        if files.exists(path):
            self.write_file({"status": "running"})

    def write_file(self, metadata: Record) -> None:
        if self.committer:
            self.committer.write_bytes(encode_json(self.build_record(metadata)))

    def write_failure(self, error: BaseException) -> None:
        with suppress(Exception):  # The first error is the one to report.
            self.write_file({"status": "failed", "error": str(error) or "interrupted"})


def _is_record(content: bytes) -> bool:
    return b'"textcls":' in content or not content
