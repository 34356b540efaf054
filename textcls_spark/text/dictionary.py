"""A trie of jieba's dictionary and the user dictionary."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from textcls_spark.arrays import Array, compute_offsets
from textcls_spark.jit import compile_kernel
from textcls_spark.text import alphabet, jieba_data
from textcls_spark.text.codepoints import CodePoints, decode_utf8
from textcls_spark.text.folding import Folding, Normalization, build_folding, get_identity_folding
from textcls_spark.text.segmenting import (
    NODE_DTYPE,
    NON_WORD_LOG_COUNT,
    PREFIX_FILTER_BYTES,
    Trie,
    add_words,
    build_prefix_filter,
    find_node,
    find_word_starts,
)
from textcls_spark.text.strings import StringArray, check_is_list, replace_missing
from textcls_spark.text.table_cache import load_or_build

_JIEBA_PREFIX_COUNT = 500_000
_USER_ENTRY_PATTERN = re.compile(r"(?P<word>.+?)(?:[ \t]+(?P<count>[0-9]+))?(?:[ \t]+[a-z]+)?")


def cut_texts(texts: Iterable[str | None], user_dictionary: Iterable[str] = ()) -> list[list[str]]:
    """Return the tokens of each text, equal to those of `jieba.lcut`. A missing text has none."""
    check_is_list(texts)
    strings = list(map(replace_missing, texts))
    trie = load_trie(tuple(user_dictionary), None, False)
    tokens = []
    for batch_start in range(0, len(strings), 1000):
        batch = strings[batch_start : batch_start + 1000]
        joined_text, offsets = "".join(batch), compute_offsets([len(text) for text in batch])
        codes = np.frombuffer(joined_text.encode("utf-32-le", "surrogatepass"), "<i4").copy()
        starts = np.flatnonzero(find_word_starts(CodePoints(codes, offsets), trie))
        batch_tokens = [joined_text[start:end] for start, end in pairwise(starts.tolist())]
        tokens += [batch_tokens[start:end] for start, end in pairwise(starts.searchsorted(offsets))]
    return tokens


@lru_cache(maxsize=2)
def load_trie(
    user_entries: tuple[str, ...], normalization: Normalization | None, keeps_ascii_whole: bool
) -> Trie:
    """Build the trie, folding words by `normalization`. A user entry is `word [count] [tag]`."""
    folding = (build_folding(normalization) if normalization else get_identity_folding())._replace(
        join_spaces=False
    )
    prefix_count = _JIEBA_PREFIX_COUNT + sum(map(len, user_entries))
    node_count = alphabet.BMP_SIZE + (1 << (prefix_count * 3 // 2).bit_length())
    name = f"trie-{normalization.format_flags() if normalization else 'unfolded'}-{node_count}"
    nodes, jieba_count = load_or_build(name, lambda: _build_jieba_nodes(node_count, folding))
    is_force_split, total_count = np.zeros(len(nodes), np.bool_), int(jieba_count)
    accept_all_filter = np.full(PREFIX_FILTER_BYTES, 0xFF, np.uint8)
    for entry in user_entries:
        if match := _USER_ENTRY_PATTERN.fullmatch(entry.strip().lstrip("\ufeff")):
            codes = decode_utf8(StringArray.from_texts([match["word"]]), folding).codes
            trie = Trie(
                nodes, is_force_split, True, math.log(total_count), accept_all_filter, False
            )
            count = int(match["count"] or _suggest_word_count(codes, trie, total_count))
            if node := find_node(nodes, codes, 0, len(codes), True):
                nodes["log_count"][node] = math.log(count) if count else NON_WORD_LOG_COUNT
                is_force_split[node] |= count == 0
            total_count += count
    return Trie(
        nodes,
        is_force_split,
        bool(is_force_split.any()),
        math.log(total_count),
        build_prefix_filter(nodes),
        keeps_ascii_whole,
    )


def _suggest_word_count(codes: Array, trie: Trie, total_count: int) -> int:
    """Return the minimum count that makes the word more probable than its parts, as jieba does."""

    def get_word_count(start: int, end: int) -> int:
        node = find_node(trie.nodes, codes, start, end, False)
        log_count, children = trie.nodes[node]["log_count"], trie.nodes[node]["children"]
        if log_count != NON_WORD_LOG_COUNT:
            return round(math.exp(log_count))
        return 0 if children or trie.is_force_split[node] else 1

    starts = find_word_starts(CodePoints(codes, compute_offsets([len(codes)])), trie, use_hmm=False)
    part_spans = pairwise(np.flatnonzero(starts).tolist())
    split_probability = math.prod(
        get_word_count(start, end) / total_count for start, end in part_spans
    )
    return max(int(split_probability * total_count) + 1, get_word_count(0, len(codes)))


def _build_jieba_nodes(node_count: int, folding: Folding) -> tuple[Array, Array]:
    """Return the trie of jieba's dictionary, and the sum of its counts."""
    nodes = np.zeros(node_count, NODE_DTYPE)
    nodes["log_count"] = NON_WORD_LOG_COUNT
    data = np.frombuffer(jieba_data.read_resource("dict.txt"), np.uint8)
    codes = decode_utf8(StringArray(data, compute_offsets([len(data)])), folding).codes
    # Each line is "word count tag".
    word_ends, count_ends = np.flatnonzero(codes == ord(" ")).reshape(-1, 2).T.copy()
    starts = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)[: len(word_ends)]
    counts = np.zeros(len(starts), np.int64)
    _parse_integers(codes, word_ends + 1, count_ends, counts)
    order = np.argsort(counts < 30, kind="stable")  # Frequent words get their initial slots.
    add_words(nodes, codes, starts[order], word_ends[order], counts[order])
    return nodes, counts.sum()


@compile_kernel
def _parse_integers(codes: Array, starts: Array, ends: Array, values: Array) -> None:
    for line in range(len(starts)):
        for position in range(starts[line], ends[line]):
            values[line] = values[line] * 10 + codes[position] - 0x30
