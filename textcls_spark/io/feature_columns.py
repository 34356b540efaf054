"""Finding and reading the feature columns of a source."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from textcls_spark.errors import TextclsError
from textcls_spark.features.columns import CELLS_TYPE, pack_cells
from textcls_spark.io.batches import is_text
from textcls_spark.io.columns import find_column
from textcls_spark.io.decoding import Decoder


def find_feature_columns(
    present: Sequence[str], names: Sequence[str], source: str
) -> dict[str, str]:
    """Return the source's name for each of `names`."""
    found = {name: find_column(present, name) or "" for name in names}
    if missing := [name for name, column in found.items() if not column]:
        raise TextclsError(
            f"{source} lacks the feature column {', '.join(map(repr, missing))}. Its columns are: "
            f"{', '.join(present[:30])}. Add it, or train without it in --feature-cols."
        )
    return found


def read_cells(batch: pa.RecordBatch, names: Mapping[str, str], decoder: Decoder) -> pa.Array:
    """Return the packed cells of the columns that `find_feature_columns` found."""
    if not names:
        return pa.nulls(len(batch), CELLS_TYPE)
    columns = {name: batch[column] for name, column in names.items()}
    columns |= {name: decoder.decode_column(c) for name, c in columns.items() if is_text(c.type)}
    return pack_cells(columns)
