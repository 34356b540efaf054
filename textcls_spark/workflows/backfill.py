"""A range of dates in one session. Each date is a run of its own, with its own commit."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.io.committer import Record
from textcls_spark.io.engine import Engine
from textcls_spark.progress import log
from textcls_spark.workflows.record import JobResult, RunRecord
from textcls_spark.workflows.requests import PredictRequest

_MAX_LISTED_DATES = 100


def run_backfill(
    engine: Engine, overall: RunRecord, run_date: Callable[[RunRecord], JobResult]
) -> JobResult:
    """A date that fails does not stop the others."""
    run, dates, metadata = overall.settings.run, Record(), Record()
    assert run.day
    assert run.last_day
    for offset in range((run.last_day - run.day).days + 1):
        day, request = run.day + timedelta(offset), overall.request
        if isinstance(request, PredictRequest) and day != run.last_day:
            request = replace(request, drift_report="")
        changes = {
            "day": day,
            "last_day": None,
            "record": None if overall.committer else run.record,
        }
        settings = overall.settings.model_copy(update={"run": run.model_copy(update=changes)})
        record = RunRecord(request, settings, overall.environment)
        try:
            with engine.translate_errors(f"Spark failed on {day}"):
                result = run_date(record)
                engine.release_caches()
        except BaseException as error:
            record.write_failure(error)
            if isinstance(error, UsageError) or not isinstance(error, TextclsError | OSError):
                raise
            result = JobResult("", {"status": "failed"}, str(error))
        status = result.metadata.get("status", "done")
        dates[str(day)] = {"status": status} | (
            {"error": result.rejection} if result.rejection else {}
        )
        metadata |= {key: value for key, value in result.metadata.items() if key == "model"}
        overall.row_counts.used_count += 0 if result.rejection else record.row_counts.used_count
        log.info(f"{day}: {result.rejection or result.summary or 'nothing to write'}")
    failed = [day for day, outcome in dates.items() if outcome["status"] != "done"]
    summary = f"Wrote {overall.row_counts.used_count:,} rows for {len(dates) - len(failed):,} dates"
    if not failed:
        return JobResult(summary, metadata | {"dates": dates})
    listed = ", ".join(failed[:_MAX_LISTED_DATES]) + ", ..." * (len(failed) > _MAX_LISTED_DATES)
    return JobResult(
        "",
        metadata | {"dates": dates, "status": "failed"},
        f"{summary}, but {len(failed):,} failed: {listed}. Their causes are above. Any date can "
        "be run again.",
    )
