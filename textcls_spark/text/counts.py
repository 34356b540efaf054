"""Term counts per document, as the rows of a CSR matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array, concatenate_offsets
from textcls_spark.jit import compile_kernel
from textcls_spark.text.terms import IGNORED
from textcls_spark.text.tokens import Tokens

LEAD_LENGTH = 150  # characters; at most 255, so that a count within the lead fits in uint8


class CountMatrix(NamedTuple):
    """A row lists its terms in order of first occurrence, not by term index."""

    offsets: Array  # [documents + 1]
    terms: Array  # [nnz]
    occurrences: Array  # [nnz]
    lead_occurrences: Array  # [nnz] occurrences in the document's first LEAD_LENGTH characters
    lengths: Array  # [documents] token count, including unknown terms

    @classmethod
    def allocate_empty(cls, row_count: int, nnz: int) -> CountMatrix:
        return cls(
            np.zeros(row_count + 1, np.int64),
            np.empty(nnz, np.int32),
            np.empty(nnz, np.int32),
            np.empty(nnz, np.uint8),
            np.zeros(row_count, np.int32),
        )

    @classmethod
    def concatenate_parts(cls, parts: Sequence[CountMatrix]) -> CountMatrix:
        if len(parts) == 1:
            return parts[0]
        offsets, *other_fields = zip(*parts or [cls.allocate_empty(0, 0)], strict=True)
        return cls(concatenate_offsets(offsets), *map(np.concatenate, other_fields))

    @property
    def row_count(self) -> int:
        return len(self.lengths)

    @property
    def row_nnz(self) -> Array:
        """Return the number of distinct terms in each document."""
        return self.offsets[1:] - self.offsets[:-1]

    def take_rows(self, rows: Array, index_mapping: Array) -> CountMatrix:
        """Return `rows` with term i reindexed to `index_mapping[i]`, or dropped if that is < 0."""
        result = CountMatrix.allocate_empty(len(rows), int(self.row_nnz[rows].sum()) + 1)
        _copy_rows(self, rows, index_mapping, result)
        return result._trim_to_nnz()

    def _trim_to_nnz(self) -> CountMatrix:
        nnz = self.offsets[-1]
        return CountMatrix(
            self.offsets,
            self.terms[:nnz],
            self.occurrences[:nnz],
            self.lead_occurrences[:nnz],
            self.lengths,
        )


def count_tokens(tokens: Tokens, term_indices: Array, text_offsets: Array) -> CountMatrix:
    """Count terms per text. `term_indices` has each token's term index, UNKNOWN or IGNORED."""
    counts = CountMatrix.allocate_empty(len(text_offsets) - 1, len(term_indices))
    max_token_count = int((tokens.offsets[1:] - tokens.offsets[:-1]).max())
    hash_table = np.zeros(2 << max_token_count.bit_length(), np.int32)
    _count_rows(tokens.offsets, tokens.starts, term_indices, text_offsets, hash_table, counts)
    return counts._trim_to_nnz()


@compile_kernel
def _count_rows(
    token_offsets: Array,
    token_starts: Array,
    term_indices: Array,
    text_offsets: Array,
    hash_table: Array,
    counts: CountMatrix,
) -> None:
    """Fill `counts`. `hash_table` maps a term to entry index + 1; earlier rows' slots are free."""
    nnz, slot_mask = 0, len(hash_table) - 1
    for row in range(len(token_offsets) - 1):
        row_start, lead_end = nnz, text_offsets[row] + LEAD_LENGTH
        for token_index in range(token_offsets[row], token_offsets[row + 1]):
            term_index = term_indices[token_index]
            counts.lengths[row] += term_index != IGNORED
            if term_index < 0:
                continue
            slot = term_index * 0x9E3779B1 >> 8 & slot_mask
            while hash_table[slot] > row_start and counts.terms[hash_table[slot] - 1] != term_index:
                slot = (slot + 1) & slot_mask
            if hash_table[slot] <= row_start:
                counts.terms[nnz] = term_index
                counts.occurrences[nnz], counts.lead_occurrences[nnz] = 0, 0
                nnz += 1
                hash_table[slot] = nnz
            counts.occurrences[hash_table[slot] - 1] += 1
            counts.lead_occurrences[hash_table[slot] - 1] += token_starts[token_index] < lead_end
        counts.offsets[row + 1] = nnz


@compile_kernel
def _copy_rows(counts: CountMatrix, rows: Array, index_mapping: Array, result: CountMatrix) -> None:
    nnz = 0
    for output_row in range(len(rows)):
        row = rows[output_row]
        for entry_index in range(counts.offsets[row], counts.offsets[row + 1]):
            result.terms[nnz] = index_mapping[counts.terms[entry_index]]
            result.occurrences[nnz] = counts.occurrences[entry_index]
            result.lead_occurrences[nnz] = counts.lead_occurrences[entry_index]
            nnz += result.terms[nnz] >= 0
        result.offsets[output_row + 1], result.lengths[output_row] = nnz, counts.lengths[row]
