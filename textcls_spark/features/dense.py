"""Features beside the terms: the user's columns, and an encoder's embedding."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from textcls_spark.arrays import Array, compute_offsets, hash_to_uniform
from textcls_spark.engine.blocks import Blocks
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.features.documents import Documents
from textcls_spark.features.encoder import Encoder
from textcls_spark.settings.features import DenseSettings
from textcls_spark.text.strings import StringArray

if TYPE_CHECKING:
    import pyarrow as pa

_SCALING_SAMPLE_SIZE = 5000
_MAX_DEVIATIONS = 4.0


class FeatureColumn(NamedTuple):
    name: str
    array_width: int  # 0 for a scalar
    is_number: bool
    categories: tuple[str, ...]  # A number with few values has them too.

    @property
    def value_count(self) -> int:
        return self.array_width + self.is_number


class DenseTransformer(NamedTuple):
    """From raw features to matrix columns: standardised values, then category indicators.

    The raw features of a row are the embedding, the columns' values, and their category indices.
    The embedding, and the columns together, have a norm of about their weight; the terms have 1.
    """

    columns: tuple[FeatureColumn, ...]
    encoder: Encoder | None
    means: Array = np.empty(0, np.float32)  # [values]
    deviations: Array = np.empty(0, np.float32)
    column_weight: float = 1.0
    encoder_weight: float = 1.0

    @property
    def value_count(self) -> int:
        return sum(self._list_widths())

    @property
    def feature_count(self) -> int:
        return self.value_count + sum(len(column.categories) for column in self.columns)

    @property
    def row_nnz(self) -> int:
        """The maximum number of non-zeros that a row gets."""
        return self.value_count + sum(bool(column.categories) for column in self.columns)

    def compute_features(self, texts: StringArray, cells: pa.Array | None) -> Array:
        """Return the raw features [rows, row_nnz]. `cells` is from `columns.pack_cells`."""
        parts = [self.encoder.encode_texts(texts)] if self.encoder else []
        if self.columns:
            from textcls_spark.features.columns import encode_cells

            parts.append(encode_cells(self.columns, cells))
        return np.hstack(parts)

    def fit_scales(self, documents: Blocks[Documents], document_count: int) -> DenseTransformer:
        sample_block = partial(_sample_values, self.value_count, document_count)
        # Sorting makes the sums independent of the order of the blocks.
        sample = np.sort(documents.map(sample_block).tree_reduce(np.concatenate), axis=0)
        values = np.ma.masked_invalid(sample.astype(float))
        means, deviations = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        deviations[deviations <= 1e-7 * np.abs(means)] = np.inf  # A constant becomes 0.
        return self._replace(means=means.astype("f"), deviations=deviations.astype("f"))

    def apply_weights(self, settings: DenseSettings) -> DenseTransformer:
        return self._replace(
            column_weight=settings.column_weight, encoder_weight=settings.encoder_weight
        )

    def standardize_values(self, features: Array) -> Array:
        """Return the weighted values [rows, value_count]; 0 where one is missing."""
        widths = np.array(self._list_widths())
        weights = np.array([self.encoder_weight, *[self._weight_per_column] * len(self.columns)])
        scores = (features[:, : self.value_count] - self.means) / self.deviations
        scores = np.nan_to_num(np.clip(scores, -_MAX_DEVIATIONS, _MAX_DEVIATIONS), copy=False)
        return scores * np.repeat(np.float32(weights / np.sqrt(np.maximum(widths, 1))), widths)

    def append_features(self, x: CsrMatrix, features: Array) -> CsrMatrix:
        codes, value_count = features[:, self.value_count :], self.value_count
        sizes = [len(column.categories) for column in self.columns if column.categories]
        indices = np.empty(features.shape, np.uint32)
        indices[:, :value_count] = np.arange(value_count)
        indices[:, value_count:] = value_count + compute_offsets(sizes)[:-1] + np.nan_to_num(codes)
        indicators = np.float32(self._weight_per_column) * np.isfinite(codes)
        values = np.hstack([self.standardize_values(features), indicators])
        is_stored = values != 0
        offsets = compute_offsets(is_stored.sum(axis=1))
        added = CsrMatrix(offsets, indices[is_stored], values[is_stored], self.feature_count)
        return x.append_columns(added)

    def list_feature_sources(self) -> list[str]:
        """Return, for each matrix column, the name of its feature column, or "encoder"."""
        names = ["encoder", *(column.name for column in self.columns)]
        indicators = [column.name for column in self.columns for _ in column.categories]
        return [*np.repeat(names, self._list_widths()).tolist(), *indicators]

    @property
    def _weight_per_column(self) -> float:
        return self.column_weight / max(len(self.columns), 1) ** 0.5

    def _list_widths(self) -> list[int]:
        encoder_width = self.encoder.width if self.encoder else 0
        return [encoder_width, *(column.value_count for column in self.columns)]


def _sample_values(value_count: int, document_count: int, block: Documents) -> Array:
    keys = block.rows.hashes + block.rows.compute_feature_checksums()
    is_sampled = hash_to_uniform(keys, 13) < _SCALING_SAMPLE_SIZE / document_count
    return block.rows.features[is_sampled, :value_count]
