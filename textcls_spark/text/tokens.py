"""Token spans of a text, and the 64-bit key that identifies each token's term."""

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.text import alphabet
from textcls_spark.text.alphabet import BMP_SIZE, DIGIT, GLYPH, LETTER, PLACEHOLDER, PUNCTUATION
from textcls_spark.text.codepoints import CodePoints

WORD, CHARS = 0, 1
KIND_NAMES = ("word", "chars")
MAX_WORD_LENGTH = 100  # Longer tokens are encoded data, not language.


class Tokens(NamedTuple):
    """Text i has the tokens offsets[i]:offsets[i + 1]. A key's lowest bit is its kind."""

    keys: Array
    starts: Array  # indices into CodePoints.codes
    lengths: Array
    offsets: Array


def find_tokens(text: CodePoints, word_starts: Array, char_ngrams: bool) -> Tokens:
    max_token_count = len(text.codes) * (3 if char_ngrams else 1)
    tokens = Tokens(
        np.empty(max_token_count, np.int64),
        np.empty(max_token_count, np.int32),
        np.empty(max_token_count, np.uint8),
        np.zeros(len(text.offsets), np.int64),
    )
    token_count = _find_row_tokens(
        text.codes, text.offsets, word_starts, alphabet.build_character_types(), char_ngrams, tokens
    )
    return Tokens(tokens.keys[:token_count], tokens.starts, tokens.lengths, tokens.offsets)


def compute_term_keys(text: CodePoints, kinds: Array) -> Array:
    """Return the key of each row of `text`, taken as one term of the corresponding kind."""
    keys = kinds.astype(np.int64)
    _compute_row_keys(text.codes, text.offsets, keys)
    return keys


@compile_kernel
def _compute_row_keys(codes: Array, offsets: Array, keys: Array) -> None:
    for row in range(len(keys)):
        keys[row] = _compute_key(codes, offsets[row], offsets[row + 1], keys[row])


@compile_kernel
def _find_row_tokens(
    codes: Array,
    offsets: Array,
    word_starts: Array,
    character_types: Array,
    char_ngrams: bool,
    tokens: Tokens,
) -> int:
    token_count = 0
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        token_count = _append_words(
            codes, start, end, word_starts, character_types, tokens, token_count
        )
        if char_ngrams:
            token_count = _append_ngrams(codes, start, end, character_types, tokens, token_count)
        tokens.offsets[row + 1] = token_count
    return token_count


@compile_inline
def _append_words(
    codes: Array,
    position: int,
    end: int,
    word_starts: Array,
    character_types: Array,
    tokens: Tokens,
    token_count: int,
) -> int:
    """Append jieba's tokens except spaces and punctuation. Unlike jieba, keep "café" whole."""
    while position < end:
        start = position
        previous_type = max_type = _get_character_type(character_types, codes[position])
        position += 1
        while position < end:
            character_type = _get_character_type(character_types, codes[position])
            if word_starts[position] and not (
                character_type == previous_type == LETTER
                and max(codes[position - 1], codes[position]) > 0x7F
            ):
                break
            previous_type, max_type = character_type, max(max_type, character_type)
            position += 1
        if (max_type >= DIGIT or max_type == PLACEHOLDER) and position - start <= MAX_WORD_LENGTH:
            token_count = _append_token(codes, start, position, WORD, tokens, token_count)
    return token_count


@compile_inline
def _append_ngrams(
    codes: Array, start: int, end: int, character_types: Array, tokens: Tokens, token_count: int
) -> int:
    """Append each glyph, and each bigram of visible characters that contains a glyph."""
    for position in range(start, end):
        character_type = _get_character_type(character_types, codes[position])
        if character_type == GLYPH:
            token_count = _append_token(codes, position, position + 1, CHARS, tokens, token_count)
        if position + 1 < end:
            next_type = _get_character_type(character_types, codes[position + 1])
            if (
                max(character_type, next_type) == GLYPH
                and min(character_type, next_type) >= PUNCTUATION
            ):
                token_count = _append_token(
                    codes, position, position + 2, CHARS, tokens, token_count
                )
    return token_count


@compile_inline
def _append_token(
    codes: Array, start: int, end: int, kind: int, tokens: Tokens, token_count: int
) -> int:
    tokens.keys[token_count] = _compute_key(codes, start, end, kind)
    tokens.starts[token_count], tokens.lengths[token_count] = start, end - start
    return token_count + 1


@compile_inline
def _compute_key(codes: Array, start: int, end: int, kind: int) -> int:
    """Hash codes[start:end] and `kind` to a nonzero key; 0 marks a free slot.

    With 10^8 terms, a collision occurs in about one of 1,000 corpora.
    """
    key = 0x243F6A8885A308D3
    for position in range(start, end):
        key = (key ^ codes[position]) * 0x2545F4914F6CDD1D
        key ^= key >> 32 & 0xFFFFFFFF
    return key << 2 | 2 | kind


@compile_inline
def _get_character_type(character_types: Array, code: int) -> int:
    return int(character_types[min(code, BMP_SIZE)])
