"""Lookup tables with which `codepoints.decode_utf8` normalises text."""

import unicodedata
from functools import cache
from html.entities import html5
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.text.alphabet import BMP_SIZE, DROPPED, HAN, PLACEHOLDERS, list_codes_outside_han
from textcls_spark.text.table_cache import load_or_build

MAX_EXPANSION = 4  # maximum length of one character's folded form
MAX_ENTITY_NAME_LENGTH = 8  # The name's ASCII bytes are packed into one integer.

_TABLE_SIZE = 0x30000
_INVISIBLE_CODES = [0xAD, *range(0x200B, 0x2010), 0x2060, *range(0xFE00, 0xFE10), 0xFEFF]
_DIRECTION_MARKS = [*range(0x202A, 0x202F), *range(0x2061, 0x206A)]
_WIDTH_FORMS = [0x3000, *range(0xFF01, 0xFFEF)]
# Mathematical letters, enclosed letters, and compatibility ideographs.
_SUPPLEMENTARY_FORMS = [
    *range(0x1D400, 0x1D800),
    *range(0x1F100, 0x1F300),
    *range(0x2F800, 0x2FA20),
]


class Normalization(NamedTuple):
    """The enabled normalisation rules. The fields are settings of the `text` section."""

    fold_width: bool
    fold_case: bool
    fold_traditional: bool
    fold_compatibility: bool
    unescape_html: bool
    join_spaces: bool

    @classmethod
    def from_settings(cls, text_settings: object) -> "Normalization":
        return cls(*(getattr(text_settings, name) for name in cls._fields))

    def format_flags(self) -> str:
        return "".join(str(int(flag)) for flag in self)


class Folding(NamedTuple):
    table: Array  # [code points] the replacement, or ~i for row i of `expansions`
    expansions: Array  # [count, MAX_EXPANSION], padded with DROPPED
    entity_keys: Array  # sorted packed names; empty if HTML entities are not unescaped
    entity_codes: Array
    join_spaces: bool


@cache
def get_identity_folding() -> Folding:
    expansions, empty_entities = np.zeros((0, MAX_EXPANSION), np.int32), np.zeros(0, np.int64)
    return Folding(
        np.arange(BMP_SIZE, dtype=np.int32), expansions, empty_entities, empty_entities, False
    )


@cache
def build_folding(normalization: Normalization) -> Folding:
    name = f"folding-{normalization.format_flags()}"
    table, expansions, keys, codes = load_or_build(name, lambda: _build_arrays(normalization))
    return Folding(table, expansions, keys, codes, normalization.join_spaces)


def _build_arrays(normalization: Normalization) -> list[Array]:
    forms = _find_compatibility_forms(normalization)
    case_and_script_table = _build_case_and_script_table(normalization)
    table = case_and_script_table.copy()
    expansions = np.full((len(forms), MAX_EXPANSION), DROPPED, np.int32)
    for index, (code, form) in enumerate(forms.items()):
        expansions[index, : len(form)] = case_and_script_table[list(map(ord, form))]
        table[code] = expansions[index, 0] if len(form) == 1 else ~index
    table[[*_INVISIBLE_CODES, *PLACEHOLDERS]] = DROPPED
    if normalization.fold_compatibility:
        table[_DIRECTION_MARKS] = DROPPED
    entities = sorted(
        (int.from_bytes(name[:-1].encode(), "big"), ord(value))
        for name, value in (html5.items() if normalization.unescape_html else ())
        if name.endswith(";") and len(name) <= MAX_ENTITY_NAME_LENGTH + 1 and len(value) == 1
    )
    keys, codes = np.array(entities, np.int64).reshape(-1, 2).T.copy()
    return [table, expansions, keys, codes]


def _find_compatibility_forms(normalization: Normalization) -> dict[int, str]:
    """Return the NFKC form of each character that `normalization` folds."""
    codes = set(_WIDTH_FORMS if normalization.fold_width else ())
    if normalization.fold_compatibility:
        codes |= {*list_codes_outside_han(), *_SUPPLEMENTARY_FORMS}.difference(_WIDTH_FORMS)
    max_length = MAX_EXPANSION if normalization.fold_compatibility else 1
    forms = ((code, unicodedata.normalize("NFKC", chr(code))) for code in sorted(codes))
    return {code: form for code, form in forms if form != chr(code) and len(form) <= max_length}


def _build_case_and_script_table(normalization: Normalization) -> Array:
    table = np.arange(_TABLE_SIZE, dtype=np.int32)
    replacements: dict[int, str] = {}
    if normalization.fold_case:
        cased_codes = (code for code in list_codes_outside_han() if chr(code).lower() != chr(code))
        replacements |= {code: chr(code).lower()[0] for code in cased_codes}
    if normalization.fold_traditional:
        from opencc import OpenCC

        simplified = OpenCC("t2s").convert("\n".join(map(chr, HAN))).split("\n")
        replacements |= zip(HAN, simplified, strict=True)
    code_mapping = {
        source: ord(target)
        for source, target in replacements.items()
        if len(target) == 1 and ord(target) < BMP_SIZE
    }
    table[list(code_mapping)] = list(code_mapping.values())
    return table
