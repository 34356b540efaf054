"""Rank the rows whose label is probably wrong, from out-of-fold predictions."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from textcls_spark.engine.table import Table
from textcls_spark.io.accounting import check_row_count
from textcls_spark.io.committer import Record
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.redaction import redact_text
from textcls_spark.io.review_sheet import (
    ERROR_PROBABILITY,
    SUGGESTIONS,
    SheetCommitter,
    build_review_sheet,
)
from textcls_spark.operations import auditing
from textcls_spark.settings import Settings
from textcls_spark.training.auditing import Auditor
from textcls_spark.workflows.context import JobContext, segment_input
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import AuditRequest

_COLUMNS = ("id", "label", "suggestion", ERROR_PROBABILITY)


def run_audit(context: JobContext, request: AuditRequest) -> JobResult:
    # Every row needs a fold, so a time column from a shared configuration is not used.
    settings, record = context.settings.with_changes({"input.time_col": None}), context.record
    context = replace(context, settings=settings, inputs=replace(context.inputs, settings=settings))
    is_sheet = request.output.lower().endswith(".xlsx")
    if is_sheet:
        sheet = context.outputs.open_committer(request.output, SheetCommitter)
    else:
        sink = context.outputs.open_sink(request.output)
    with record.timer("reading"):
        labelled = context.inputs.read_labelled(request.input, needs_ids=True)
    corpus, rules, metadata = segment_input(context, labelled)
    auditor = Auditor.fit(corpus, settings, record.timer)

    def build_record(counts: Counter[str]) -> Record:
        check_row_count(labelled.name, corpus.statistics.document_count, counts["rows"])
        metadata.update(suspected=counts["suspected"], unscored=counts["unscored"])
        return record.build_record(metadata)

    with record.timer("ranking"):
        decoder, id_field = Decoder(labelled.name, settings.input.encoding), labelled.id_field
        has_text = is_sheet or not id_field
        verdicts = auditing.judge_labels(auditor, labelled, rules, decoder, has_text).cache()
        if is_sheet:
            workbook = _build_sheet(
                verdicts, id_field and id_field.name, corpus.labels.names, settings
            )
            counts = verdicts.to_blocks().map(auditing.count_verdicts)
            sheet.write_bytes(workbook, build_record(sum(counts.collect(), Counter())))
        else:
            rows = verdicts.sort_rows(auditing.SORT_KEYS).select_columns(
                [*_COLUMNS, *["text"] * has_text]
            )
            partition_by = context.outputs.find_partition_columns(rows.columns)
            sink.write_rows(auditing.add_verdict_counts(rows), partition_by, build_record)
    summary = (
        f"Ranked {record.row_counts.used_count:,} rows into "
        f"{redact_text(settings.run.substitute_date(request.output))}: "
        f"{metadata['suspected']:,} have an error probability of 0.5 or more"
    )
    if metadata["unscored"]:
        summary += f"; {metadata['unscored']:,} have no known term, or a class of their own"
    return JobResult(summary, metadata)


def _build_sheet(
    verdicts: Table, id_col: str | None, classes: Sequence[str], settings: Settings
) -> bytes:
    """The columns have the input's names. The first text column holds the joined text."""
    text_cols, label_col = settings.input.text_col, settings.input.label_col
    table = [
        [
            *[_format_cell(row["id"])] * bool(id_col),
            row["text"],
            *[None] * (len(text_cols) - 1),
            _format_cell(row["label"]),
            row[ERROR_PROBABILITY],
            *row["top_labels"],
        ]
        for row in auditing.list_sheet_rows(verdicts, settings.output.review_rows)
    ]
    names = [*filter(None, [id_col]), *text_cols, f"current {label_col}", ERROR_PROBABILITY]
    return build_review_sheet([*names, *SUGGESTIONS], table, label_col, classes)


def _format_cell(value: Any) -> str | None:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return None if value is None else str(value)
