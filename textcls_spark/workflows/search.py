"""Find the documents that are most similar to each query."""

from collections.abc import Iterable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.engine.table import Table
from textcls_spark.errors import TextclsError
from textcls_spark.io.accounting import check_row_count
from textcls_spark.io.batches import set_columns
from textcls_spark.io.cells import format_plain_cells
from textcls_spark.io.columns import check_no_clash
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.texts import join_texts
from textcls_spark.model.model import Model
from textcls_spark.operations.similarity import MATCH_COLUMNS, fetch_matched_rows, find_matches
from textcls_spark.progress import log
from textcls_spark.text.strings import StringArray
from textcls_spark.workflows.context import JobContext, load_model
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import SearchRequest
from textcls_spark.workflows.streaming import find_kept_columns

MAX_QUERIES = 10_000
MAX_MATCHES = 1_000_000
_MAX_CELL_LENGTH = 80  # characters, on standard output


def run_search(context: JobContext, request: SearchRequest) -> JobResult:
    settings, record, prefix = context.settings, context.record, context.settings.output.prefix
    with record.timer("reading"):
        model, metadata = load_model(context, request.model)
        sink = context.outputs.open_sink(request.output) if request.output else None
        source = context.inputs.read_source(request.input[0], model)
        queries = _read_queries(context, request, model)
        kept = find_kept_columns(source, settings.output)
        check_no_clash(kept, [prefix + name for name in MATCH_COLUMNS], source.name)
    if unknown_count := int(
        (model.count_terms(StringArray.from_texts(queries)).row_nnz == 0).sum()
    ):
        log.warning(f"{unknown_count} of {len(queries)} queries have no term that the model knows.")
    with record.timer("searching"):
        matches = find_matches(source, model, queries, settings.search)
        context.inputs.count_skipped(source)
        record.row_counts.used_count = matches.row_count
        check_row_count(source.name, source.count_rows(), matches.row_count)
        if not matches.row_count:
            raise TextclsError(
                f"{source.name} is empty: it has no rows. Check the path and --where."
            )
        rows = fetch_matched_rows(source, matches, queries, kept, prefix)
        if not sink:
            decoder = Decoder(source.name, source.settings.encoding)
            return JobResult(_format_rows(rows, f"{prefix}similarity", decoder), metadata)
        partition_by = context.outputs.find_partition_columns(rows.columns)
        partition_by = partition_by if len(matches.items) else ()  # Else no file would be written.
        sink.write_rows(rows, partition_by, lambda _: record.build_record(metadata))
    return JobResult("", metadata)


def _read_queries(context: JobContext, request: SearchRequest, model: Model) -> list[str]:
    queries, top = list(request.query), context.settings.search.top
    for path in request.queries:
        source = context.inputs.read_source(path, model, is_main=False)
        text_cols, decoder = source.require_text_columns(), Decoder(path, source.settings.encoding)
        rows = source.rows.select_columns(list(dict.fromkeys(text_cols))).limit_rows(
            MAX_QUERIES + 1
        )
        for batch in rows.to_blocks().collect():
            queries += decoder.decode_column(join_texts(batch, text_cols)).fill_null("").to_pylist()
    if not 0 < len(queries) <= MAX_QUERIES:
        raise TextclsError(
            f"A search takes 1 to {MAX_QUERIES:,} queries. Check or split --queries."
        )
    if len(queries) * top > MAX_MATCHES:
        raise TextclsError(
            f"{len(queries):,} queries with --top {top} ask for more than the limit of "
            f"{MAX_MATCHES:,} matches. Lower --top, or split --queries."
        )
    return list(dict.fromkeys(queries))


def _format_rows(rows: Table, similarity_col: str, decoder: Decoder) -> str:
    blocks = rows.to_blocks().map(partial(_format_batch, similarity_col, decoder)).collect()
    return "\n".join([_format_line(rows.columns), *(line for block in blocks for line in block)])


def _format_batch(similarity_col: str, decoder: Decoder, batch: pa.RecordBatch) -> list[str]:
    batch = set_columns(batch, {similarity_col: pc.round(batch[similarity_col], 4)})
    columns = [format_plain_cells(column, decoder, _MAX_CELL_LENGTH) for column in batch.columns]
    return list(map(_format_line, zip(*columns, strict=True)))


def _format_line(cells: Iterable[str | None]) -> str:
    return "\t".join(" ".join((cell or "").split()) for cell in cells)
