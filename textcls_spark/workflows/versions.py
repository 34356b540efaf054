"""List the versions of a model."""

import json
from typing import Any

from textcls_spark.workflows.context import JobContext, open_model_directory
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import VersionsRequest

_ROW = "{:<14}  {:<9}  {:<16}  {:>11}  {:>7}  {:>10}  {}"


def run_versions(context: JobContext, request: VersionsRequest) -> JobResult:
    versions = open_model_directory(
        context.engine, context.settings, request.model
    ).describe_versions()
    if request.json:
        return JobResult(json.dumps(versions, ensure_ascii=False, indent=1), {})
    names = "version", "state", "created (UTC)", "documents", "classes", "validation", "gate"
    return JobResult("\n".join([_ROW.format(*names), *map(_format_version, versions)]), {})


def _format_version(row: dict[str, Any]) -> str:
    return _ROW.format(
        row["version"],
        row["state"],
        (row["created"] or "-")[:16].replace("T", " "),
        f"{row['documents'] or 0:,}",
        f"{row['classes']:,}",
        f"{row['validation']['measure']:.4f}" if row["validation"] else "-",
        "{metric} {new:.4f}".format(**row["gate"]) if row["gate"] else "-",
    )
