"""Configured keywords, which the segmenter never splits and selection never drops."""

from collections.abc import Sequence

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.errors import UsageError
from textcls_spark.features.contingency import Cells, TermCounts
from textcls_spark.settings import Settings
from textcls_spark.settings.features import TextSettings
from textcls_spark.text.analyzer import Analyzer
from textcls_spark.text.codepoints import decode_utf8, encode_utf8
from textcls_spark.text.folding import Normalization, build_folding
from textcls_spark.text.strings import StringArray
from textcls_spark.text.terms import TermList
from textcls_spark.text.tokens import WORD

# As high as the most frequent dictionary words, so that the segmenter never splits a keyword.
_KEYWORD_FREQUENCY = 100_000


def list_keywords(settings: Settings) -> list[str]:
    return sorted({word for words in settings.keywords.words.values() for word in words if word})


def find_keyword_classes(settings: Settings, labels: Sequence[str]) -> Array:
    """Return the index in `labels` of each class that has keywords."""
    if unknown := [label for label in settings.keywords.words if label not in labels]:
        raise UsageError(
            f"keywords.words has the class {unknown[0]!r}, but the classes are "
            f"{', '.join(labels[:20])}."
        )
    return np.array([labels.index(label) for label in settings.keywords.words], np.int64)


def build_dictionary_entries(settings: Settings) -> tuple[str, ...]:
    return tuple(f"{word} {_KEYWORD_FREQUENCY}" for word in list_keywords(settings))


def convert_to_terms(words: Sequence[str], text_settings: TextSettings) -> TermList:
    folding = build_folding(Normalization.from_settings(text_settings))
    folded = encode_utf8(decode_utf8(StringArray.from_texts(filter(None, words)), folding))
    return TermList.from_strings(np.full(folded.row_count, WORD), folded)


def check_single_terms(analyzer: Analyzer, settings: Settings) -> None:
    words = list_keywords(settings)
    terms, term_indices, offsets = analyzer.compute_token_sequences(StringArray.from_texts(words))
    keys = convert_to_terms(words, settings.text).keys
    for word, key, start, end in zip(words, keys, offsets, offsets[1:], strict=False):
        if key not in terms.keys[term_indices[start:end]]:
            raise UsageError(
                f"The keyword {word!r} can never be one term: it contains whitespace or symbols, "
                "or is a stop word or a long number. List its parts as separate keywords."
            )


def build_zero_counts(words: Sequence[str], text_settings: TextSettings) -> TermCounts:
    """Return `words` as terms with a document frequency of 0."""
    terms, _ = TermList.merge_distinct([convert_to_terms(words, text_settings)])
    cells = Cells(*(np.zeros(0, dtype) for dtype in (np.int32, np.int64, np.int64, np.float32)))
    return TermCounts(
        terms, np.zeros(terms.term_count, np.int64), np.zeros(terms.term_count + 1, np.int64), cells
    )
