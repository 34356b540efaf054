"""Weighted MinHash signatures: the share of equal components estimates Jaccard similarity.

A term weighs its IDF squared, so a prefix or a signature that many reposts share hardly counts.
"""

import numpy as np

from textcls_spark.arrays import Array, hash_to_uniform
from textcls_spark.features.documents import Documents
from textcls_spark.jit import compile_kernel

SIGNATURE_SIZE = 48
_MIN_EQUAL_COMPONENTS = SIGNATURE_SIZE // 2
_DF_TABLE_SIZE = 1 << 20
_MULTIPLIERS = (hash_to_uniform(np.arange(SIGNATURE_SIZE), 0) * 2**32).astype(np.uint32) | 1


def count_hashed_df(block: Documents) -> Array:
    """Return document frequencies by hash bucket, which add up across blocks in constant space."""
    table = np.zeros(_DF_TABLE_SIZE, np.int64)
    df = np.bincount(block.counts.terms, minlength=block.terms.term_count)
    np.add.at(table, _hash_terms(block) % _DF_TABLE_SIZE, df)
    return table


def compute_signatures(block: Documents, df_table: Array, document_count: int) -> Array:
    """Return uint16 [documents, SIGNATURE_SIZE]. A row with no terms matches only its own text."""
    term_hashes = _hash_terms(block)
    df = np.minimum(df_table[term_hashes % _DF_TABLE_SIZE], document_count)
    scales = (np.log((document_count + 1) / np.maximum(df, 1)) ** -2).astype(np.float32)
    minima = np.full((block.rows.row_count, SIGNATURE_SIZE), np.inf, np.float32)
    _minimize_priorities(
        block.counts.offsets, block.counts.terms, term_hashes, scales, _MULTIPLIERS, minima
    )
    bits, is_empty = minima.view(np.uint32), block.counts.row_nnz == 0
    bits[is_empty] = block.rows.hashes[is_empty, None].astype(np.uint32)
    return (bits * _MULTIPLIERS >> 16).astype(np.uint16)


def are_near_duplicates(first_signatures: Array, second_signatures: Array) -> Array:
    return np.asarray((first_signatures == second_signatures).sum(axis=-1) >= _MIN_EQUAL_COMPONENTS)


def _hash_terms(block: Documents) -> Array:
    return (hash_to_uniform(block.terms.keys, 0) * 2**32).astype(np.uint32)


@compile_kernel
def _minimize_priorities(
    offsets: Array,
    terms: Array,
    term_hashes: Array,
    scales: Array,
    multipliers: Array,
    minima: Array,
) -> None:
    """A term's priority is a uniform hash over its weight, so the minimum identifies the term."""
    for row in range(len(minima)):
        row_minima = minima[row]
        for position in range(offsets[row], offsets[row + 1]):
            term_hash, scale = term_hashes[terms[position]], scales[terms[position]]
            for index in range(len(multipliers)):
                priority = abs(np.float32(np.int32(term_hash * multipliers[index]))) * scale
                current = row_minima[index]
                row_minima[index] = priority if priority < current else current
