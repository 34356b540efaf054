"""Character types, and the code points that are reserved for placeholders."""

import unicodedata
from functools import cache

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.text.table_cache import load_or_build

BMP_SIZE = 0x10000  # size of the Basic Multilingual Plane (BMP)

# Unicode reserves these noncharacters for internal use, so they do not collide with valid text.
EMAIL, NUMBER, DROPPED, SECRET = 0xFDD0, 0xFDD1, 0xFDD2, 0xFDD3
PLACEHOLDERS = {EMAIL: "<email>", NUMBER: "<number>", SECRET: "<secret>"}

# A GLYPH has a meaning by itself (Han, kana, emoji); a LETTER is part of a space-delimited word.
SPACE, PLACEHOLDER, PUNCTUATION, DIGIT, LETTER, GLYPH = range(6)

HAN = range(0x3400, 0xA000)
_UNSPACED_SCRIPTS = [range(0x0E00, 0x10A0), range(0x1780, 0x1800), range(0x2E80, 0xD7A4)]


@cache
def build_character_types() -> Array:
    """Return the type of each code point. The last entry covers all code points above the BMP."""
    return load_or_build("character-types", lambda: [_classify_characters()])[0]


def _classify_characters() -> Array:
    type_by_category = {"L": LETTER, "M": LETTER, "N": DIGIT, "P": PUNCTUATION, "S": PUNCTUATION}
    type_by_category |= {"Z": SPACE, "C": SPACE, "So": GLYPH, "No": GLYPH, "Nl": GLYPH}
    table = np.full(BMP_SIZE + 1, GLYPH, np.uint8)
    codes = list_codes_outside_han()
    categories = map(unicodedata.category, map(chr, codes))
    table[codes] = [
        type_by_category.get(category, type_by_category[category[0]]) for category in categories
    ]
    for script in _UNSPACED_SCRIPTS:
        script_types = table[script.start : script.stop]
        script_types[script_types == LETTER] = GLYPH
    table[0x2500:0x25A0] = PUNCTUATION  # box drawing
    table[0xFFFD] = SPACE
    table[list(PLACEHOLDERS)] = PLACEHOLDER
    return table


def list_codes_outside_han() -> list[int]:
    """Return the BMP without Han and Hangul, which fill most of it, have one type and no case."""
    return [*range(HAN.start), *range(HAN.stop, 0xAC00), *range(0xD7A4, BMP_SIZE)]
