"""Add each row's TF-IDF vector."""

from collections import Counter

from textcls_spark.io.committer import Record
from textcls_spark.io.redaction import redact_text
from textcls_spark.operations.scoring import AddedColumns, add_columns
from textcls_spark.workflows import streaming
from textcls_spark.workflows.context import JobContext, load_model
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import VectorizeRequest


def run_vectorize(context: JobContext, request: VectorizeRequest) -> JobResult:
    settings, record = context.settings, context.record
    with record.timer("reading"):
        model, model_entry = load_model(context, request.model)
        sink = context.outputs.open_sink(request.output)
        if (source := streaming.read_day(context, request.input[0], model)) is None:
            return JobResult("", model_entry)

    def build_metadata(counts: Counter[str]) -> Record:
        return model_entry | {"without_terms": counts["without_terms"]}

    with record.timer("vectorizing"):
        kept = streaming.find_kept_columns(source, settings.output)
        added = streaming.stamp_version(AddedColumns.for_vectors(model), model, settings.output)
        rows = add_columns(source, added, kept, settings.output.prefix)
        metadata = streaming.write_rows(context, sink, source, rows, build_metadata)
    output = redact_text(settings.run.substitute_date(request.output))
    return JobResult(
        f"Wrote {record.row_counts.used_count:,} vectors of "
        f"{model.vectorizer.vocabulary.term_count:,} terms to {output}; "
        f"{metadata['without_terms']:,} are empty",
        metadata,
    )
