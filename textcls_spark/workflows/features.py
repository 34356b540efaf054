"""Choose terms, and write their contingency tables and scores."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array
from textcls_spark.features.contingency import TermCounts
from textcls_spark.features.selection import find_top_terms
from textcls_spark.features.table import build_term_table
from textcls_spark.model.columns import get_label_type
from textcls_spark.workflows.context import JobContext, segment_input
from textcls_spark.workflows.record import JobResult
from textcls_spark.workflows.requests import FeaturesRequest

_SHOWN_TERM_COUNT = 10
_ROW_BATCH_SIZE = 1 << 17


def run_features(context: JobContext, request: FeaturesRequest) -> JobResult:
    settings = context.settings.with_defaults({"selection.guard_rare_terms": False})
    engine, record, selection = context.engine, context.record, settings.selection
    sink = context.outputs.open_sink(request.output)
    corpus, _, metadata = segment_input(context, context.inputs.read_labelled(request.input))
    with record.timer("selecting terms"):
        vocabulary = corpus.select_vocabulary(settings)
    metadata["terms"] = vocabulary.term_count
    with record.timer("writing"):
        labels = pa.array(corpus.labels.values, get_label_type(corpus.labels))
        build_table = partial(build_term_table, labels, corpus.statistics, selection)
        schema = next(build_table(vocabulary.take_terms(np.arange(1)))).schema
        indices = engine.distribute_range(vocabulary.term_count, _ROW_BATCH_SIZE // len(labels))
        batches = indices.map_partitions(partial(_build_rows, build_table, vocabulary))
        sink.write_rows(
            engine.create_table(batches, schema),
            context.outputs.find_partition_columns(schema.names),
            lambda _: record.build_record(metadata),
        )
    top_terms = find_top_terms(vocabulary, corpus.statistics, selection, _SHOWN_TERM_COUNT)
    lines = [
        f"{label}\t{' '.join(vocabulary.terms.take_terms(term_indices).to_display_strings())}"
        for label, term_indices in zip(corpus.labels.names, top_terms, strict=True)
    ]
    return JobResult("\n".join(lines), metadata)


def _build_rows(
    build_table: Callable[[TermCounts], Iterator[pa.RecordBatch]],
    vocabulary: TermCounts,
    index_blocks: Iterator[Array],
) -> Iterator[pa.RecordBatch]:
    for term_indices in index_blocks:
        yield from build_table(vocabulary.take_terms(term_indices))
