"""A job's counts, carried beside its rows, since Spark Connect has no accumulators."""

import json
from collections import Counter

import pyarrow as pa

COUNTS = "_textcls_counts"  # null except in one row of each batch, which has its counts as JSON


def build_counts_column(counts: Counter[str], row_count: int) -> pa.Array:
    return pa.concat_arrays([pa.array([json.dumps(counts)]), pa.nulls(row_count - 1, pa.string())])


def parse_counts(cells: str, written: int) -> Counter[str]:
    """Sum `cells`, which has one cell of COUNTS on each line. `written` is the output's rows."""
    total = Counter(written=written)
    for cell in cells.splitlines():
        total.update(json.loads(cell))
    return total
