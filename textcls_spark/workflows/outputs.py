"""A job's outputs, each checked against the inputs and the others before the work starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from textcls_spark.errors import TextclsError
from textcls_spark.files import FileSystem
from textcls_spark.io.columns import require_column
from textcls_spark.io.committer import Committer
from textcls_spark.io.engine import Engine, Sink
from textcls_spark.io.locations import Location, check_disjoint, is_within
from textcls_spark.io.sinks import FileSink, open_sink
from textcls_spark.settings import Settings

SomeCommitter = TypeVar("SomeCommitter", bound=Committer)


@dataclass
class OutputOpener:
    engine: Engine
    settings: Settings
    protected: Sequence[Location]  # the inputs and the model
    record_path: str | None
    committers: list[Committer] = field(default_factory=list)

    def __post_init__(self) -> None:
        if directory := self._get_bad_records_directory():
            check_disjoint(directory, self.protected, "part-0.json")

    def open_sink(self, path: str) -> Sink:
        sink = open_sink(self.engine, path, self.settings, self.protected)
        if isinstance(sink, FileSink):
            self._add_committer(sink.committer)
        return sink

    def open_committer(
        self, path: str, build_committer: Callable[[FileSystem, str], SomeCommitter]
    ) -> SomeCommitter:
        """A rerun for a date replaces that date's output without --overwrite."""
        dated_path = self.settings.run.substitute_date(path)
        committer = build_committer(self.engine.get_file_system(dated_path), dated_path)
        check_disjoint(committer.path, self.protected)
        self._add_committer(committer)
        committer.check_output(self.settings.output.overwrite or dated_path != path)
        return committer

    def find_partition_columns(self, columns: Sequence[str]) -> tuple[str, ...]:
        run = self.settings.run
        names = (
            require_column(columns, name, "The output", "--partition-by")
            for name in self.settings.output.partition_by
            if not (run.day and name == run.date_col)
        )
        return tuple(dict.fromkeys(names))

    def _add_committer(self, committer: Committer) -> None:
        if committer.path in [self.record_path, *(other.path for other in self.committers)]:
            raise TextclsError(f"Two outputs have the path {committer.path}. Give each its own.")
        directory = self._get_bad_records_directory()
        if directory and is_within(directory, committer.path):
            raise TextclsError(
                f"--bad-records {directory} is inside the output {committer.path}, which each run "
                "replaces. Give a directory outside it."
            )
        self.committers.append(committer)

    def _get_bad_records_directory(self) -> str | None:
        path = self.settings.run.substitute_date(self.settings.input.bad_records or "")
        return self.engine.get_file_system(path).resolve_path(path) if path else None
