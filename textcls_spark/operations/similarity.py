"""The documents that are most similar to each query.

One pass finds the hashes of the best texts. A second fetches their rows, so that no document is
shuffled for each query that it might have matched.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textcls_spark.arrays import Array, compute_gather_indices
from textcls_spark.engine.table import TEXT_HASH, Table
from textcls_spark.features.csr_matrix import CsrMatrix
from textcls_spark.io.batches import BATCH_BYTES, set_columns
from textcls_spark.io.cells import format_json_lines
from textcls_spark.io.decoding import Decoder
from textcls_spark.io.sources import Source
from textcls_spark.io.texts import hash_texts, join_texts
from textcls_spark.model.model import Model
from textcls_spark.settings.jobs import SearchSettings
from textcls_spark.text.strings import StringArray

MATCH_COLUMNS = {"query": pa.string(), "rank": pa.int32(), "similarity": pa.float64()}
_SIMILARITY_BATCH_SIZE = 4_000_000
_MIN_SIMILARITY = 1e-6
_MATCH = np.dtype([("query", "i8"), ("similarity", "f8"), ("hash", "i8")])
_POSITION = "_textcls_position"


class Matches(NamedTuple):
    items: Array  # of _MATCH, by query and rank; a text with several rows has an item for each
    row_count: int  # the rows that were searched


def find_matches(
    source: Source, model: Model, queries: Sequence[str], settings: SearchSettings
) -> Matches:
    """Only cosines above 0 are matches."""
    text_cols, decoder = (
        source.require_text_columns(),
        Decoder(source.name, source.settings.encoding),
    )
    query_vectors = model.compute_search_vectors(StringArray.from_texts(queries), settings.space)
    search = partial(
        _search_partition, model, settings, decoder, text_cols, query_vectors.compute_transpose()
    )
    batches = source.rows.select_columns(list(dict.fromkeys(text_cols))).to_blocks()
    return batches.map_partitions(search).tree_reduce(partial(_merge_matches, settings.top))


def fetch_matched_rows(
    source: Source, matches: Matches, queries: Sequence[str], kept: Sequence[str], prefix: str
) -> Table:
    """Return MATCH_COLUMNS under `prefix`, and the `kept` columns, by query and rank."""
    text_cols, hashes = source.require_text_columns(), np.unique(matches.items["hash"])
    rows = source.rows.select_columns(list(dict.fromkeys([*kept, *text_cols])))
    rows = rows.prefilter_texts(text_cols, hashes).map_batches(
        partial(_filter_by_hash, text_cols, list(kept), hashes),
        [pa.field(TEXT_HASH, pa.int64()), *kept],
    )
    fields = [pa.field(prefix + name, kind) for name, kind in MATCH_COLUMNS.items()]
    names = [*(field.name for field in fields), *kept]
    decoder = Decoder(source.name, source.settings.encoding)
    attach = partial(_attach_matches, matches.items, pa.array(queries, pa.string()), decoder, names)
    rows = rows.group_rows(TEXT_HASH).map_batches(
        attach, [*fields, *kept, pa.field(_POSITION, pa.int64())]
    )
    return rows.sort_rows([_POSITION]).select_columns(names)


def _search_partition(
    model: Model,
    settings: SearchSettings,
    decoder: Decoder,
    text_cols: list[str],
    queries_by_term: CsrMatrix,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[Matches]:
    top, query_count = settings.top, queries_by_term.column_count
    batch_size, row_count = _SIMILARITY_BATCH_SIZE // query_count, 0
    candidates = [np.empty(0, _MATCH)]
    thresholds = np.full(query_count, _MIN_SIMILARITY, np.float32)  # that a later row must reach
    for rows in (b[i : i + batch_size] for b in batches for i in range(0, len(b), batch_size)):
        texts, row_count = join_texts(rows, text_cols), row_count + len(rows)
        x = model.compute_search_vectors(decoder.decode_strings(texts), settings.space)
        cosines = np.minimum(x.multiply_sparse(queries_by_term), 1)
        if len(candidates[0]) < top * query_count and top < len(rows):
            thresholds = np.maximum(thresholds, np.partition(cosines, -top, axis=0)[-top])
        documents, query_indices = np.nonzero(cosines >= thresholds)
        columns = [query_indices, cosines[documents, query_indices], hash_texts(texts)[documents]]
        candidates.append(np.rec.fromarrays(columns, _MATCH))
        if sum(map(len, candidates)) > 2 * top * query_count:
            candidates = [best := _select_top(candidates, top)]
            lowest = best[_rank_in_runs(best["query"]) == top - 1]
            thresholds[lowest["query"]] = lowest["similarity"]
    yield Matches(_select_top(candidates, top), row_count)


def _merge_matches(top: int, parts: list[Matches]) -> Matches:
    items = _select_top([np.empty(0, _MATCH), *(part.items for part in parts)], top)
    return Matches(items, sum(part.row_count for part in parts))


def _select_top(parts: list[Array], top: int) -> Array:
    items = np.concatenate(parts)
    items = items[np.lexsort((items["hash"], -items["similarity"], items["query"]))]
    return items[_rank_in_runs(items["query"]) < top]


def _rank_in_runs(keys: Array) -> Array:
    """Return each item's index within its run of equal `keys`."""
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))


def _filter_by_hash(
    text_cols: list[str], kept: list[str], hashes: Array, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        row_hashes = hash_texts(join_texts(batch, text_cols))
        batch = set_columns(batch, {TEXT_HASH: pa.array(row_hashes)}).select([TEXT_HASH, *kept])
        yield batch.filter(np.isin(row_hashes, hashes))


def _attach_matches(
    items: Array,
    queries: pa.Array,
    decoder: Decoder,
    names: list[str],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """A query's nth item for a text takes that text's nth row, in the order of their content."""
    ranks = _rank_in_runs(items["query"])
    by_hash = np.argsort(items["hash"], kind="stable")
    sorted_hashes = items["hash"][by_hash]
    copy_indices = _rank_in_runs(items[["hash", "query"]][by_hash])
    for batch in filter(len, batches):
        if len(batch[TEXT_HASH].unique()) < len(batch):
            batch = batch.take(pc.array_sort_indices(format_json_lines(batch, decoder)))
        row_order = np.argsort(np.array(batch[TEXT_HASH]), kind="stable")
        row_hashes = np.array(batch[TEXT_HASH])[row_order]
        starts, ends = (
            sorted_hashes.searchsorted(np.unique(row_hashes), side) for side in ("left", "right")
        )
        _, selected = compute_gather_indices(starts, ends - starts)
        offsets = row_hashes.searchsorted(sorted_hashes[selected]) + copy_indices[selected]
        is_present = offsets < row_hashes.searchsorted(sorted_hashes[selected], "right")
        rows, positions = row_order[offsets[is_present]], by_hash[selected[is_present]]
        batch_size = max(BATCH_BYTES * len(batch) // batch.nbytes, 1)
        for start in range(0, len(rows), batch_size):
            chunk = positions[start : start + batch_size]
            columns = [
                queries.take(items["query"][chunk]),
                pa.array(ranks[chunk] + 1, pa.int32()),
                pa.array(items["similarity"][chunk]),
                *batch.take(rows[start : start + batch_size]).columns[1:],
                pa.array(chunk),
            ]
            yield pa.RecordBatch.from_arrays(columns, [*names, _POSITION])
