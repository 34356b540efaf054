"""Add a prediction to every row."""

from collections import Counter
from dataclasses import replace
from functools import partial

from textcls_spark.errors import TextclsError
from textcls_spark.io.columns import find_column, require_column
from textcls_spark.io.committer import Record
from textcls_spark.io.feature_columns import find_feature_columns
from textcls_spark.io.redaction import redact_text
from textcls_spark.io.review_sheet import SELECTION, SUGGESTIONS, SheetCommitter, build_review_sheet
from textcls_spark.io.sources import Source
from textcls_spark.model.model import Model
from textcls_spark.operations import drift
from textcls_spark.operations.review import select_review_rows
from textcls_spark.operations.scoring import AddedColumns, add_columns
from textcls_spark.settings import Settings
from textcls_spark.workflows import streaming
from textcls_spark.workflows.context import JobContext, load_model, report_thresholds
from textcls_spark.workflows.drift_report import DriftReport
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import PredictRequest


class _DriftError(TextclsError):
    def __init__(self, message: str, metadata: Record) -> None:
        super().__init__(message)
        self.metadata = metadata


def run_predict(context: JobContext, request: PredictRequest) -> JobResult:
    page, metadata = request.drift_report and DriftReport(context, request), Record()
    try:
        result = _predict_rows(context, request)
        metadata = result.metadata
    except _DriftError as error:
        metadata = error.metadata | {"status": "rejected"}
        result = JobResult("", metadata, str(error))
    finally:
        if page:
            page.write_page(context.record.build_record(metadata))
    return result


def _predict_rows(context: JobContext, request: PredictRequest) -> JobResult:
    settings, record = context.settings, context.record
    with record.timer("reading"):
        model, metadata = load_model(context, request.model)
        metadata |= report_thresholds(model)
        sink = context.outputs.open_sink(request.output)
        sheet = request.review and context.outputs.open_committer(request.review, SheetCommitter)
        if (source := streaming.read_day(context, request.input[0], model)) is None:
            return JobResult("", metadata)
        source = replace(source, known_row_count=source.count_rows())
        row_count = source.known_row_count or source.rows.count_rows()
    with record.timer("predicting"):
        kept, prefix = streaming.find_kept_columns(source, settings.output), settings.output.prefix
        added = AddedColumns.for_predictions(model, drift.SAMPLE_SIZE / max(row_count, 1))
        shown = _find_shown_columns(source, model) if sheet else []
        rows = add_columns(
            source, streaming.stamp_version(added, model, settings.output), kept, prefix
        )
        build_metadata = partial(
            _describe_counts, model, metadata, source.name, settings.run.max_drift
        )
        metadata = streaming.write_rows(context, sink, source, rows, build_metadata)
    if sheet:
        with record.timer("writing the review sheet"):
            workbook = _build_sheet(source, record.row_counts.used_count, model, shown, settings)
            sheet.write_bytes(workbook, record.build_record(metadata))
    output = redact_text(settings.run.substitute_date(request.output))
    summary = f"Wrote {record.row_counts.used_count:,} rows to {output}: "
    summary += ", ".join(f"{count:,} {status}" for status, count in metadata["statuses"].items())
    if model.decision_rule.can_abstain:
        summary += f"; {metadata['set_aside_rate']:.1%} set aside"
    return JobResult(summary, metadata)


def _describe_counts(
    model: Model, metadata: Record, source: str, max_drift: float | None, counts: Counter[str]
) -> Record:
    """It runs before the output is replaced."""
    description = drift.describe_drift(model, counts)
    metadata = metadata | {
        "statuses": drift.select_counts(counts, "status:"),
        "set_aside_rate": counts["status:review"] / max(counts["rows"], 1),
        "drift": description,
    }
    if max_drift is None or description["score"] <= max_drift:
        return metadata
    details = [f"{description['off_topic_share']['now']:.1%} of the documents are off topic"]
    if moved := description["moved_classes"][:3]:
        details += ("{class} went from {expected:.1%} to {now:.1%}".format(**row) for row in moved)
    if rising := description["rising_terms"][:10]:
        details.append("these terms rose: " + " ".join(row["term"] for row in rising))
    raise _DriftError(
        f"The drift of {source} is {description['score']:.3f}, over --max-drift {max_drift}, so "
        f"nothing was written: {'; '.join(details)}. Check the input, retrain, or raise the limit.",
        metadata,
    )


def _find_shown_columns(source: Source, model: Model) -> list[str]:
    """Return the review sheet's columns from the input: the id, any features, and the text."""
    id_col = source.settings.id_col or find_column(
        source.columns, model.settings.input.id_col or "id"
    )
    id_col = id_col or find_column(source.columns, "id")
    id_cols = [require_column(source.columns, id_col, source.name, "--id-col")] if id_col else []
    feature_cols = find_feature_columns(source.columns, model.feature_cols, source.name)
    return [*id_cols, *feature_cols.values(), *source.require_text_columns()]


def _build_sheet(
    source: Source, row_count: int, model: Model, shown: list[str], settings: Settings
) -> bytes:
    rows = select_review_rows(source, row_count, model, shown, settings.output.review_rows)
    text_count = len(source.settings.text_col)
    texts = ("\n".join(filter(None, row[-1 - text_count : -1])) for row in rows)
    start = len(shown) - text_count - len(model.feature_cols)
    columns = {name: [row[n] for row in rows] for n, name in enumerate(model.feature_cols, start)}
    predictions = model.deciding(top_k=3).classify(texts, columns)
    table = [
        [*row, prediction["confidence"], *map(str, prediction["top_labels"] or ())]
        for row, prediction in zip(rows, predictions, strict=True)
    ]
    # Under the name that it had in training, the sheet can be read beside that corpus.
    label_col = settings.get_explicit_values().get(
        "input.label_col", model.settings.input.label_col
    )
    return build_review_sheet(
        [*shown, SELECTION, "confidence", *SUGGESTIONS], table, label_col, model.labels.names
    )
