"""The dense features that the settings ask for, found before the text is segmented."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from textcls_spark.features.columns import ColumnSummary
from textcls_spark.features.dense import DenseTransformer, FeatureColumn
from textcls_spark.features.encoder import Encoder
from textcls_spark.io.labelled_reader import LabelledInput
from textcls_spark.settings import Settings


def build_dense_transformer(labelled: LabelledInput, settings: Settings) -> DenseTransformer | None:
    """Return it without scales, which need the encoder's output."""
    if not settings.has_dense_features:
        return None
    columns: tuple[FeatureColumn, ...] = ()
    if names := list(dict.fromkeys(settings.input.feature_cols)):
        batches = labelled.build_rows("none").to_blocks()
        summaries = batches.map(partial(_summarize_batch, names)).tree_reduce(_merge_summaries)
        columns = tuple(summary.infer_column(labelled.name) for summary in summaries)
    name, max_tokens = settings.dense.encoder, settings.dense.max_tokens
    return DenseTransformer(columns, Encoder.from_name(name, max_tokens) if name else None)


def _summarize_batch(names: Sequence[str], batch: pa.RecordBatch) -> list[ColumnSummary]:
    return [ColumnSummary.from_cells(name, batch["cells"]) for name in names]


def _merge_summaries(parts: list[list[ColumnSummary]]) -> list[ColumnSummary]:
    return list(map(ColumnSummary.merge_parts, zip(*parts, strict=True)))
