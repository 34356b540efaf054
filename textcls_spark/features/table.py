"""The selected terms as a human-readable table."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from textcls_spark.features import chi_ig
from textcls_spark.features.contingency import ClassStatistics, TermCounts
from textcls_spark.features.selection import split_into_chunks
from textcls_spark.settings.features import SelectionSettings
from textcls_spark.text.tokens import KIND_NAMES


def build_term_table(
    labels: pa.Array, statistics: ClassStatistics, selection: SelectionSettings, counts: TermCounts
) -> Iterator[pa.RecordBatch]:
    """Yield record batches with one row per (term, class) pair."""
    for chunk in split_into_chunks(counts, statistics):
        tables = chi_ig.build_full_tables(chunk, statistics)
        term_indices, class_indices = np.divmod(np.arange(tables.a.size), statistics.class_count)
        gain = chi_ig.compute_information_gain(
            tables, statistics.is_multilabel, selection.priors == "uniform"
        )
        yield pa.RecordBatch.from_pydict(
            {
                "term": pa.array(chunk.terms.to_display_strings(), pa.string()).take(term_indices),
                "kind": pa.array(KIND_NAMES).take(chunk.terms.kinds[term_indices]),
                "label": labels.take(class_indices),
                **{name: cell.ravel().astype(np.int64) for name, cell in tables._asdict().items()},
                "df": chunk.df[term_indices],
                "chi": chi_ig.compute_chi(tables).ravel(),
                "ig": gain[term_indices],
                "mi": chi_ig.compute_mutual_information(tables).ravel(),
            }
        )
