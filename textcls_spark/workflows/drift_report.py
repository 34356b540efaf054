"""--drift-report: one page from the records of all the dates of an output."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from textcls_spark.errors import TextclsError
from textcls_spark.files import get_sibling_path
from textcls_spark.io.committer import RECORD, FileCommitter, Record, read_json
from textcls_spark.io.locations import check_disjoint, is_within
from textcls_spark.io.partitions import is_partition_name
from textcls_spark.io.sinks import is_table_output
from textcls_spark.model.directory import RUNS_DIRECTORY
from textcls_spark.settings.jobs import DATE_PLACEHOLDER
from textcls_spark.workflows.context import JobContext, open_model_directory
from textcls_spark.workflows.requests import PredictRequest

_MAX_DATES = 400
_MARKER = b'<meta name="generator" content="textcls drift">'


class DriftReport:
    def __init__(self, context: JobContext, request: PredictRequest) -> None:
        """Check the page's path, before the work starts. Only an earlier such page is replaced."""
        self._context, self._request, run = context, request, context.settings.run
        path, output = (
            run.substitute_date(request.drift_report),
            run.substitute_date(request.output),
        )
        files = context.engine.get_file_system(path)
        self._committer = FileCommitter(files, path, lambda content: _MARKER in content)
        check_disjoint(self._committer.path, context.outputs.protected)
        if is_within(self._committer.path, files.resolve_path(output)):
            raise TextclsError(
                f"--drift-report {path} is inside the output. Give a path beside it."
            )
        self._committer.check_output(overwrite=True)

    def write_page(self, current: Record) -> None:
        from textcls_spark.evaluation.rendering import render_drift

        records = [*self._read_output_records(), *self._read_model_records(current), current]
        records = sorted(filter(_has_dated_drift, records), key=lambda record: record["started"])
        by_date = {record["settings"]["run"]["day"]: record for record in records}
        page = render_drift(dict(sorted(by_date.items(), reverse=True)[:_MAX_DATES]))
        self._committer.write_bytes(page.encode())

    def _read_output_records(self) -> Iterator[Record]:
        engine, settings = self._context.engine, self._context.settings
        output, run = self._request.output.rstrip("/"), settings.run
        if is_table_output(engine, run.substitute_date(output), settings.output.format):
            return
        files, paths = engine.get_file_system(output), []
        if DATE_PLACEHOLDER not in output:
            names = (entry.name for entry in files.list_directory(output))
            paths = [f"{output}/{name}" for name in filter(is_partition_name, names)]
        else:
            pattern = output.replace("%", "%%").replace(DATE_PLACEHOLDER, run.date_format, 1)
            root = output.partition(DATE_PLACEHOLDER)[0].rpartition("/")[0]
            prefixes = [root + "/" * ("/" in output.partition(DATE_PLACEHOLDER)[0])]
            for _ in range(run.date_format.count("/") + 1):  # The date may span directories.
                prefixes = [
                    f"{prefix}{entry.name}/"
                    for prefix in prefixes
                    for entry in files.list_directory(prefix or ".")
                ]
            for prefix in prefixes:
                dated_pattern = "/".join(pattern.split("/")[: prefix.count("/")])
                with suppress(ValueError):
                    day = datetime.strptime(prefix[:-1], dated_pattern).date()
                    paths.append(run.model_copy(update={"day": day}).substitute_date(output))
        for path in sorted(paths)[-_MAX_DATES:]:
            sibling_path = get_sibling_path(path, f"_{path.rpartition('/')[2]}.run.json")
            yield read_json(files, f"{path}/{RECORD}" if files.is_directory(path) else sibling_path)

    def _read_model_records(self, current: Record) -> Iterator[Record]:
        """The model directory has the records of rejected runs, and of runs into tables."""
        context = self._context
        directory = open_model_directory(context.engine, context.settings, self._request.model)
        path = f"{directory.path}/{RUNS_DIRECTORY}"
        names = [e.name for e in directory.files.list_directory(path) if "-predict." in e.name]
        for name in names[-4 * _MAX_DATES :]:
            record = read_json(directory.files, f"{path}/{name}")
            if record.get("output") == current["output"]:
                yield record


def _has_dated_drift(record: Record) -> bool:
    return "drift" in record and bool(record["settings"]["run"]["day"])
