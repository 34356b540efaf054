"""jieba's segmentation: the most probable dictionary route, then an HMM on the single characters.

Floating-point operations are in jieba's order, so that ties break identically.
"""

import math
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.jit import compile_inline, compile_kernel, prefetch_item
from textcls_spark.text import jieba_data
from textcls_spark.text.alphabet import BMP_SIZE
from textcls_spark.text.codepoints import CodePoints
from textcls_spark.text.jieba_data import FIRST_HAN, LAST_HAN, Hmm

# A trie node. First-character nodes are indexed by code point; the others follow them in an
# open-addressing hash table. `children` is a bit mask over the low four bits of each child's code,
# which avoids a cache miss in most failed lookups.
NODE_DTYPE = np.dtype([("parent", "u4"), ("code", "u2"), ("children", "u2"), ("log_count", "f8")])
NON_WORD_LOG_COUNT = -1.0
PREFIX_FILTER_BYTES = 1 << 18
_B, _M, _E, _S = range(4)
_PREFETCH_DISTANCE = 22  # characters


class Trie(NamedTuple):
    nodes: Array
    is_force_split: Array  # [nodes] words that the HMM may not form
    has_force_split: bool
    log_total: float
    prefix_filter: Array  # Bloom filter of words' first two characters; fits in the CPU cache
    keeps_ascii_whole: bool  # No word starts or ends within a run of ASCII letters or of digits.


def build_prefix_filter(nodes: Array) -> Array:
    filter_bits = np.zeros(PREFIX_FILTER_BYTES, np.uint8)
    _fill_prefix_filter(nodes, filter_bits)
    return filter_bits


def find_word_starts(text: CodePoints, trie: Trie, use_hmm: bool = True) -> Array:
    """Return a boolean mask of the code points at which a token starts."""
    size = len(text.codes) + 1
    word_starts = np.ones(size, np.bool_)
    scratch_arrays = np.empty(size, np.float64), np.empty(size, np.int32), np.empty(size, np.uint8)
    _segment_rows(
        text.codes, text.offsets, trie, jieba_data.load_hmm(), use_hmm, word_starts, *scratch_arrays
    )
    return word_starts


@compile_kernel
def add_words(nodes: Array, codes: Array, starts: Array, ends: Array, counts: Array) -> None:
    """Insert words into the trie `nodes`. A duplicate word keeps the greater count."""
    for word_index in range(len(starts)):
        node = _walk_trie(nodes, codes, starts[word_index], ends[word_index], np.int64(1))
        if node and counts[word_index]:
            nodes[node].log_count = max(nodes[node].log_count, math.log(counts[word_index]))


@compile_kernel
def find_node(nodes: Array, codes: Array, start: int, end: int, create_missing: bool) -> int:
    """Return the index of the node for codes[start:end], or 0."""
    return _walk_trie(nodes, codes, start, end, np.int64(create_missing))


@compile_inline
def _walk_trie(nodes: Array, codes: Array, start: int, end: int, create_missing: np.int64) -> int:
    node = start - start  # A literal 0 would compile each inlined function twice.
    for position in range(start, end):
        code = codes[position] + 0
        if not 0 < code < BMP_SIZE:
            return 0
        slot = _find_child_slot(nodes, node, code) if node else code
        if node and not nodes[slot].parent:
            if not create_missing:
                return 0
            nodes[slot].parent, nodes[slot].code = node, code
            nodes[node].children |= 1 << (code & 15)
        node = slot
    return node


@compile_inline
def _find_child_slot(nodes: Array, parent: int, code: int) -> int:
    """Return the slot of the child `code` of `parent`, or the free slot for inserting it."""
    slot = _compute_initial_slot(nodes, parent, code)
    while nodes[slot].parent and (nodes[slot].parent != parent or nodes[slot].code != code):
        slot = slot + 1 if slot + 1 < len(nodes) else BMP_SIZE
    return slot


@compile_inline
def _compute_initial_slot(nodes: Array, parent: int, code: int) -> int:
    return BMP_SIZE + ((parent << 16 | code) * 0x2545F4914F6CDD1D >> 36 & len(nodes) - BMP_SIZE - 1)


@compile_kernel
def _segment_rows(
    codes: Array,
    offsets: Array,
    trie: Trie,
    hmm: Hmm,
    use_hmm: bool,
    word_starts: Array,
    log_probabilities: Array,
    word_lengths: Array,
    backpointers: Array,
) -> None:
    for row in range(len(offsets) - 1):
        position, end = offsets[row], offsets[row + 1]
        while position < end:
            stop = position
            while stop < end and _is_segmentable(codes[stop]):
                if stop + _PREFETCH_DISTANCE + 2 < end:
                    _prefetch_prefix_nodes(trie, codes, stop + _PREFETCH_DISTANCE)
                stop += 1
            if stop > position:
                _find_route(codes, position, stop, trie, log_probabilities, word_lengths)
                _follow_route(
                    codes,
                    position,
                    stop,
                    trie,
                    hmm,
                    use_hmm,
                    word_lengths,
                    backpointers,
                    word_starts,
                )
            if stop + 1 < end and codes[stop] == 0x0D and codes[stop + 1] == 0x0A:
                word_starts[stop + 1] = False
            position = stop + 1


@compile_kernel
def _fill_prefix_filter(nodes: Array, filter_bits: Array) -> None:
    for slot in range(BMP_SIZE, len(nodes)):
        if 0 < nodes[slot].parent < BMP_SIZE:
            bit_index = _hash_prefix(nodes[slot].parent + 0, nodes[slot].code + 0)
            filter_bits[bit_index >> 3] |= 1 << (bit_index & 7)


@compile_inline
def _hash_prefix(first_code: int, second_code: int) -> int:
    return (first_code << 16 | second_code) * 0x9E3779B1 >> 20 & PREFIX_FILTER_BYTES * 8 - 1


@compile_inline
def _may_start_word(trie: Trie, codes: Array, position: int) -> int:
    bit_index = _hash_prefix(codes[position] + 0, codes[position + 1] + 0)
    return trie.prefix_filter[bit_index >> 3] >> (bit_index & 7) & 1


@compile_inline
def _prefetch_prefix_nodes(trie: Trie, codes: Array, position: int) -> None:
    """Prefetch the trie nodes for `position`; cache misses would otherwise take half the time."""
    may_start_word, nodes = _may_start_word(trie, codes, position), trie.nodes
    second_slot = _compute_initial_slot(nodes, codes[position] + 0, codes[position + 1] + 0)
    prefetch_item(nodes, second_slot * may_start_word)
    prefetch_item(
        nodes, _compute_initial_slot(nodes, second_slot, codes[position + 2] + 0) * may_start_word
    )


@compile_inline
def _find_route(
    codes: Array, start: int, end: int, trie: Trie, log_probabilities: Array, word_lengths: Array
) -> None:
    """Fill `word_lengths`, right to left, with the length that maximises the suffix probability."""
    nodes = trie.nodes
    log_probabilities[end] = 0.0
    for word_start in range(end - 1, start - 1, -1):
        best_score, best_length = -np.inf, 0
        node, word_end = codes[word_start] + 0, word_start + 1
        if node > 0x7F:  # The single character is then a candidate, as a word or as a fallback.
            is_word = nodes[node].log_count != NON_WORD_LOG_COUNT
            single_score = nodes[node].log_count - trie.log_total + log_probabilities[word_end]
            best_score, best_length = single_score if is_word else -np.inf, int(is_word)
        elif _is_candidate(codes, start, word_start, word_end, end, trie, node):
            best_score = nodes[node].log_count - trie.log_total + log_probabilities[word_end]
            best_length = 1
        can_extend = word_end < end and _may_start_word(trie, codes, word_start)
        while can_extend:
            node = _find_child_slot(nodes, node, codes[word_end] + 0)
            if not nodes[node].parent:
                break
            word_end += 1
            score = nodes[node].log_count - trie.log_total + log_probabilities[word_end]
            is_candidate = nodes[node].log_count != NON_WORD_LOG_COUNT
            if min(codes[word_start], codes[word_end - 1]) <= 0x7F:
                is_candidate = _is_candidate(codes, start, word_start, word_end, end, trie, node)
            is_better = is_candidate & (score >= best_score)
            best_score = score if is_better else best_score
            best_length = word_end - word_start if is_better else best_length
            can_extend = word_end < end and nodes[node].children >> (codes[word_end] & 15) & 1
        log_probabilities[word_start] = (
            best_score if best_length else log_probabilities[word_start + 1] - trie.log_total
        )
        word_lengths[word_start] = max(best_length, 1)


@compile_inline
def _is_candidate(
    codes: Array, start: int, word_start: int, word_end: int, end: int, trie: Trie, node: int
) -> bool:
    """Return whether `node` is a word that splits no run of ASCII letters or digits."""
    return bool(trie.nodes[node].log_count != NON_WORD_LOG_COUNT) and not (
        trie.keeps_ascii_whole
        and (
            _is_within_run(codes, start, word_start, end)
            or _is_within_run(codes, start, word_end, end)
        )
    )


@compile_inline
def _is_within_run(codes: Array, start: int, position: int, end: int) -> bool:
    """Return whether `position` lies between two ASCII letters or two digits."""
    if not start < position < end or codes[position] > 0x7F:
        return False
    previous_code, next_code = codes[position - 1] + 0, codes[position] + 0
    return (
        _is_alphanumeric(previous_code)
        and _is_alphanumeric(next_code)
        and _is_digit(previous_code) == _is_digit(next_code)
    )


@compile_inline
def _follow_route(
    codes: Array,
    position: int,
    end: int,
    trie: Trie,
    hmm: Hmm,
    use_hmm: bool,
    word_lengths: Array,
    backpointers: Array,
    word_starts: Array,
) -> None:
    while position < end:
        stop = position + word_lengths[position]
        if word_lengths[position] > 1:
            word_starts[position + 1] = False  # Most words have two characters; a loop is a call.
            _join_span(word_starts, position + 1, stop)
        else:
            while stop < end and word_lengths[stop] == 1:
                stop += 1
            if not use_hmm:
                for character_index in range(position + 1, stop):
                    word_starts[character_index] = not (
                        _is_alphanumeric(codes[character_index - 1])
                        and _is_alphanumeric(codes[character_index])
                    )
            elif stop - position > 1:
                _segment_single_characters(
                    codes, position, stop, trie, hmm, backpointers, word_starts
                )
        position = stop


@compile_inline
def _segment_single_characters(
    codes: Array,
    position: int,
    end: int,
    trie: Trie,
    hmm: Hmm,
    backpointers: Array,
    word_starts: Array,
) -> None:
    """Find unknown words in a run of single characters, unless the run is a dictionary word."""
    node = (
        _walk_trie(trie.nodes, codes, position, end, np.int64(0))
        if _may_start_word(trie, codes, position)
        else 0
    )
    if trie.nodes[node].log_count != NON_WORD_LOG_COUNT:
        return
    while position < end:
        stop = position + 1
        if _is_han(codes[position]):
            while stop < end and _is_han(codes[stop]):
                stop += 1
            _run_viterbi(codes, position, stop, hmm, backpointers)
            _join_by_backpointers(codes, position, stop, trie, backpointers, word_starts)
        else:
            stop = _find_ascii_token_end(codes, position, end)
            _join_span(word_starts, position, stop)
        position = stop


@compile_inline
def _run_viterbi(codes: Array, start: int, end: int, hmm: Hmm, backpointers: Array) -> None:
    """Fill `backpointers`: bit s of item i selects one of the two predecessors of state s at i."""
    transition, emission = hmm.transition, hmm.emission[codes[start] - FIRST_HAN]
    b, m = hmm.start[_B] + emission[_B], hmm.start[_M] + emission[_M]
    e, s = hmm.start[_E] + emission[_E], hmm.start[_S] + emission[_S]
    for position in range(start + 1, end):
        emission = hmm.emission[codes[position] - FIRST_HAN]
        b_e, b_s = e + transition[_E, _B] + emission[_B], s + transition[_S, _B] + emission[_B]
        m_b, m_m = b + transition[_B, _M] + emission[_M], m + transition[_M, _M] + emission[_M]
        e_b, e_m = b + transition[_B, _E] + emission[_E], m + transition[_M, _E] + emission[_E]
        s_e, s_s = e + transition[_E, _S] + emission[_S], s + transition[_S, _S] + emission[_S]
        backpointers[position] = (
            (b_s >= b_e) + 2 * (m_m >= m_b) + 4 * (e_m >= e_b) + 8 * (s_s >= s_e)
        )
        b, m, e, s = max(b_e, b_s), max(m_b, m_m), max(e_b, e_m), max(s_e, s_s)
    # The first position has no predecessor, so its item stores the final state.
    backpointers[start] = _S if s >= e else _E


@compile_inline
def _join_by_backpointers(
    codes: Array, start: int, end: int, trie: Trie, backpointers: Array, word_starts: Array
) -> None:
    state, word_end = backpointers[start] + 0, end
    for position in range(end - 1, start - 1, -1):
        is_word_start = state in (_B, _S)
        if is_word_start or position == start:
            node = (
                _walk_trie(trie.nodes, codes, position, word_end, np.int64(0))
                if trie.has_force_split
                else 0
            )
            if not trie.is_force_split[node]:
                _join_span(word_starts, position, word_end)
            word_end = position
        state = (_E if is_word_start else _B) + (backpointers[position] >> state & 1)


@compile_inline
def _find_ascii_token_end(codes: Array, position: int, end: int) -> int:
    """Return the end of alphanumerics with an optional fraction and %, or of a run of symbols."""
    is_alphanumeric = _is_alphanumeric(codes[position])
    while (
        position < end
        and _is_alphanumeric(codes[position]) == is_alphanumeric
        and not _is_han(codes[position])
    ):
        position += 1
    if (
        is_alphanumeric
        and position + 1 < end
        and codes[position] == 0x2E
        and _is_digit(codes[position + 1])
    ):
        position += 1
        while position < end and _is_digit(codes[position]):
            position += 1
    return position + (is_alphanumeric and position < end and codes[position] == 0x25)


@compile_inline
def _join_span(word_starts: Array, start: int, end: int) -> None:
    for position in range(start + 1, end):
        word_starts[position] = False


@compile_inline
def _is_han(code: int) -> bool:
    return FIRST_HAN <= code <= LAST_HAN


@compile_inline
def _is_digit(code: int) -> bool:
    return 0x30 <= code <= 0x39


@compile_inline
def _is_alphanumeric(code: int) -> bool:
    return _is_digit(code) or 0x61 <= code | 0x20 <= 0x7A


@compile_inline
def _is_segmentable(code: int) -> bool:
    """Return whether `code` is Han, an ASCII letter, a digit or one of # % & + - . _"""
    return (
        _is_han(code)
        or _is_alphanumeric(code)
        or code in (0x23, 0x25, 0x26, 0x2B, 0x2D, 0x2E, 0x5F)
    )
