"""MLlib's vectors in Arrow: a struct of type (0 sparse, 1 dense), size, indices and values."""

import json

import numpy as np
import pyarrow as pa

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.engine.table import SPARK_TYPE
from textcls_spark.errors import TextclsError
from textcls_spark.features.csr_matrix import CsrMatrix

_VECTOR_TYPE = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
_VECTOR_UDT = {
    "type": "udt",
    "class": "org.apache.spark.ml.linalg.VectorUDT",
    "pyClass": "pyspark.ml.linalg.VectorUDT",
    "sqlType": {
        "type": "struct",
        "fields": [
            {"name": name, "type": kind, "nullable": name != "type", "metadata": {}}
            for name, kind in {
                "type": "byte",
                "size": "integer",
                "indices": {"type": "array", "elementType": "integer", "containsNull": False},
                "values": {"type": "array", "elementType": "double", "containsNull": False},
            }.items()
        ],
    },
}


def is_vector_type(kind: pa.DataType) -> bool:
    names = [field.name for field in kind] if pa.types.is_struct(kind) else []
    return names == [field.name for field in _VECTOR_TYPE]


def build_vector_field(name: str) -> pa.Field:
    return pa.field(name, _VECTOR_TYPE, metadata={SPARK_TYPE: json.dumps(_VECTOR_UDT)})


def build_sparse_vectors(x: CsrMatrix) -> pa.Array:
    rows = x.to_scipy().sorted_indices()
    rows.eliminate_zeros()
    offsets = pa.array(rows.indptr, pa.int32())
    parts = {
        "type": pa.array(np.zeros(x.row_count, np.int8)),
        "size": pa.array(np.full(x.row_count, x.column_count, np.int32)),
        "indices": pa.ListArray.from_arrays(offsets, pa.array(rows.indices, pa.int32())),
        "values": pa.ListArray.from_arrays(offsets, pa.array(rows.data, pa.float64())),
    }
    return pa.StructArray.from_arrays(list(parts.values()), list(parts))


def build_dense_vectors(table: Array) -> pa.Array:
    row_count, width = table.shape
    offsets = pa.array(np.arange(row_count + 1) * width, pa.int32())
    parts = {
        "type": pa.array(np.ones(row_count, np.int8)),
        "size": pa.nulls(row_count, pa.int32()),
        "indices": pa.nulls(row_count, pa.list_(pa.int32())),
        "values": pa.ListArray.from_arrays(offsets, pa.array(table.ravel(), pa.float64())),
    }
    return pa.StructArray.from_arrays(list(parts.values()), list(parts))


def parse_vectors(column: pa.Array, width: int) -> CsrMatrix:
    """A null vector becomes a row with no non-zeros."""
    kinds, sizes, indices, values = column.flatten()
    lengths = values.value_lengths().fill_null(0).to_numpy()
    is_dense, offsets = kinds.fill_null(0).to_numpy() == 1, compute_offsets(lengths)
    widths = np.where(is_dense, lengths, sizes.fill_null(width).to_numpy())
    flat_values = values.flatten().to_numpy().astype(np.float32)
    if (widths != width).any() or not np.isfinite(flat_values).all():
        raise TextclsError(
            f"The vector column has a vector that is not {width} finite numbers. Correct it."
        )
    column_indices = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    column_indices[np.repeat(~is_dense, lengths)] = indices.flatten().to_numpy()
    return CsrMatrix(offsets, column_indices.astype(np.uint32), flat_values, width)
