"""The analysis pipeline from raw text to term counts."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textcls_spark.arrays import (
    Array,
    compute_gather_indices,
    compute_offsets,
    concatenate_offsets,
    split_by_size,
)
from textcls_spark.text.codepoints import CodePoints, decode_utf8, encode_utf8
from textcls_spark.text.counts import CountMatrix, count_tokens
from textcls_spark.text.dictionary import load_trie
from textcls_spark.text.folding import Normalization, build_folding
from textcls_spark.text.masking import mask_private_data
from textcls_spark.text.segmenting import find_word_starts
from textcls_spark.text.strings import StringArray
from textcls_spark.text.terms import TermIndex, TermList
from textcls_spark.text.tokens import CHARS, WORD, Tokens, compute_term_keys, find_tokens

MAX_DOCUMENT_BYTES = 20_000_000  # A longer document yields no terms.
_TABLE_LOCK = threading.Lock()
_BYTE_BATCH_SIZE = 1 << 18  # Keeps the intermediate arrays in the CPU cache.
_EMPTY_TERM_LIST = TermList(np.empty(0, np.int64), StringArray.from_texts([]))


@dataclass(frozen=True)
class Analyzer:
    """Holds only settings, so it is cheap to serialise. Each process builds the tables once."""

    fold_width: bool = True
    fold_case: bool = True
    fold_traditional: bool = True
    fold_compatibility: bool = True
    unescape_html: bool = True
    join_spaces: bool = True
    mask_private: bool = True
    revision: int = 2
    char_ngrams: bool = False
    user_dictionary: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()

    def build_index(self, terms: TermList | None = None) -> TermIndex:
        """Return an index of `terms` in which the stop words map to IGNORED."""
        stop_words = decode_utf8(
            StringArray.from_texts(self.stop_words), build_folding(self._normalization)
        )
        ignored_keys = [
            compute_term_keys(stop_words, np.full(len(self.stop_words), kind))
            for kind in (WORD, CHARS)
        ]
        return TermIndex(terms.keys if terms else None, np.concatenate(ignored_keys))

    def count_known_terms(self, texts: StringArray, index: TermIndex) -> CountMatrix:
        """Count the terms of `texts` that are in `index`."""
        return CountMatrix.concatenate_parts(
            [
                count_tokens(tokens, index.find_indices(tokens.keys), text.offsets)
                for text, tokens in self._tokenize_batches(texts)
            ]
        )

    def count_all_terms(self, texts: StringArray, index: TermIndex) -> tuple[CountMatrix, TermList]:
        """Return the counts of all terms of `texts`, and the terms newly added to `index`."""
        count_parts, term_parts = [], [_EMPTY_TERM_LIST]
        for text, tokens in self._tokenize_batches(texts):
            term_indices, new_terms = _index_tokens(text, tokens, index)
            count_parts.append(count_tokens(tokens, term_indices, text.offsets))
            term_parts.append(new_terms)
        return CountMatrix.concatenate_parts(count_parts), TermList.concatenate_parts(term_parts)

    def compute_token_sequences(self, texts: StringArray) -> tuple[TermList, Array, Array]:
        """Return the distinct terms, each token's term index, and each text's token offset."""
        index, term_parts, sequences, offsets = self.build_index(), [], [], []
        for text, tokens in self._tokenize_batches(texts):
            term_indices, new_terms = _index_tokens(text, tokens, index)
            term_parts.append(new_terms)
            sequences.append(term_indices[term_indices >= 0])
            offsets.append(compute_offsets(term_indices >= 0)[tokens.offsets])
        return (
            TermList.concatenate_parts(term_parts),
            np.concatenate(sequences),
            concatenate_offsets(offsets),
        )

    @cached_property
    def _normalization(self) -> Normalization:
        return Normalization.from_settings(self)

    def _tokenize_batches(self, texts: StringArray) -> Iterator[tuple[CodePoints, Tokens]]:
        folding = build_folding(self._normalization)
        with _TABLE_LOCK:  # Otherwise each thread would build the cached tables.
            trie = load_trie(self.user_dictionary, self._normalization, self.revision > 1)
        for start, stop in split_by_size(texts.offsets, _BYTE_BATCH_SIZE):
            is_too_long = texts.offsets[stop] - texts.offsets[start] > MAX_DOCUMENT_BYTES
            text = decode_utf8(
                StringArray.from_texts([""]) if is_too_long else texts.slice_rows(start, stop),
                folding,
            )
            if self.mask_private:
                text = mask_private_data(text, self.revision)
            yield text, find_tokens(text, find_word_starts(text, trie), self.char_ngrams)


def _index_tokens(text: CodePoints, tokens: Tokens, index: TermIndex) -> tuple[Array, TermList]:
    """Return each token's term index, and the terms newly added to `index`."""
    term_indices, new_token_indices = index.add_keys(tokens.keys)
    offsets, positions = compute_gather_indices(
        tokens.starts[new_token_indices], tokens.lengths[new_token_indices]
    )
    return term_indices, TermList(
        tokens.keys[new_token_indices], encode_utf8(CodePoints(text.codes[positions], offsets))
    )
