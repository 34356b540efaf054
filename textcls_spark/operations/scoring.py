"""Columns that a model adds to a table's rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textcls_spark.engine.table import Table
from textcls_spark.features import mllib_vectors
from textcls_spark.io.columns import check_no_clash
from textcls_spark.io.counts import COUNTS, build_counts_column
from textcls_spark.io.decoding import REPLACED, Decoder
from textcls_spark.io.feature_columns import find_feature_columns, read_cells
from textcls_spark.io.sources import Source
from textcls_spark.io.texts import join_texts
from textcls_spark.model.columns import build_prediction_columns, get_prediction_schema
from textcls_spark.model.model import Model
from textcls_spark.operations import drift
from textcls_spark.text.strings import StringArray

# From the texts and the feature columns' cells to the new columns, and counts for the run's record.
ComputeColumns = Callable[[StringArray, pa.Array], tuple[list[pa.Array], Counter[str]]]


class AddedColumns(NamedTuple):
    fields: list[pa.Field]
    compute: ComputeColumns
    feature_cols: tuple[str, ...] = ()

    @classmethod
    def for_predictions(cls, model: Model, excerpt_rate: float = 0.0) -> AddedColumns:
        """`excerpt_rate` is the share of the texts that the counts sample, for the drift."""
        compute = partial(_predict_texts, model, excerpt_rate)
        return cls(list(get_prediction_schema(model)), compute, model.feature_cols)

    @classmethod
    def for_vectors(cls, model: Model) -> AddedColumns:
        return cls([mllib_vectors.build_vector_field("features")], partial(_vectorize_texts, model))

    def append_constant(self, name: str, value: str) -> AddedColumns:
        fields = [*self.fields, pa.field(name, pa.string())]
        return self._replace(fields=fields, compute=partial(_append_constant, self.compute, value))

    def compute_batch(
        self, batch: pa.RecordBatch, text_cols: Sequence[str], decoder: Decoder
    ) -> tuple[list[pa.Array], Counter[str]]:
        feature_cols = find_feature_columns(batch.schema.names, self.feature_cols, decoder.name)
        texts = decoder.decode_strings(join_texts(batch, text_cols))
        return self.compute(texts, read_cells(batch, feature_cols, decoder))


def add_columns(
    source: Source, added: AddedColumns, kept: Sequence[str], prefix: str = ""
) -> Table:
    """Return the `kept` columns, the `added` ones under `prefix`, and COUNTS."""
    fields = [field.with_name(prefix + field.name) for field in added.fields]
    check_no_clash(kept, [field.name for field in fields], source.name)
    fields.append(pa.field(COUNTS, pa.string()))
    text_cols, names = source.require_text_columns(), [*kept, *(field.name for field in fields)]
    decoder = Decoder(source.name, source.settings.encoding)
    step = partial(_extend_batches, added, decoder, text_cols, len(kept), names)
    feature_cols = find_feature_columns(source.columns, added.feature_cols, source.name).values()
    rows = source.rows.select_columns(list(dict.fromkeys([*kept, *text_cols, *feature_cols])))
    return rows.map_batches(step, [*kept, *fields])


def _extend_batches(
    added: AddedColumns,
    shared_decoder: Decoder,
    text_cols: list[str],
    kept_count: int,
    names: list[str],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        decoder = replace(shared_decoder, replaced_count=0)  # Each thread counts its own.
        results, counts = added.compute_batch(batch, text_cols, decoder)
        counts.update({"rows": len(batch), REPLACED: decoder.replaced_count})
        columns = [*batch.columns[:kept_count], *results, build_counts_column(counts, len(batch))]
        yield pa.RecordBatch.from_arrays(columns, names)


def _append_constant(
    compute: ComputeColumns, value: str, texts: StringArray, cells: pa.Array
) -> tuple[list[pa.Array], Counter[str]]:
    columns, counts = compute(texts, cells)
    return [*columns, pa.repeat(value, texts.row_count)], counts


def _predict_texts(
    model: Model, excerpt_rate: float, texts: StringArray, cells: pa.Array
) -> tuple[list[pa.Array], Counter[str]]:
    parts, counts = (
        [],
        drift.sample_excerpts(texts, excerpt_rate) if excerpt_rate else Counter[str](),
    )
    for scored in model.score_strings(texts, cells):
        parts.append(build_prediction_columns(model, scored).columns)
        counts.update(drift.count_predictions(model, scored))
    return [pa.concat_arrays(pieces) for pieces in zip(*parts, strict=True)], counts


def _vectorize_texts(
    model: Model, texts: StringArray, cells: pa.Array
) -> tuple[list[pa.Array], Counter[str]]:
    x = model.tfidf_transformer.transform_counts(model.count_terms(texts), np.float64)
    return [mllib_vectors.build_sparse_vectors(x)], Counter(
        without_terms=int((x.row_nnz == 0).sum())
    )
