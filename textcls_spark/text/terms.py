"""Term lists, and the hash table that maps term keys to indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.jit import compile_inline, compile_kernel, prefetch_item
from textcls_spark.text import alphabet
from textcls_spark.text.codepoints import decode_utf8
from textcls_spark.text.folding import get_identity_folding
from textcls_spark.text.strings import StringArray
from textcls_spark.text.tokens import compute_term_keys

UNKNOWN, IGNORED = -1, -2


class TermList(NamedTuple):
    """A term is a kind and a text. Its key, a hash of both, makes joins and lookups cheap."""

    keys: Array
    text: StringArray

    @classmethod
    def from_strings(cls, kinds: Array, text: StringArray) -> TermList:
        return cls(compute_term_keys(decode_utf8(text, get_identity_folding()), kinds), text)

    @classmethod
    def merge_distinct(cls, parts: Sequence[TermList]) -> tuple[TermList, list[Array]]:
        """Return the distinct terms of `parts`, and the index among them of each part's terms."""
        index, distinct_parts, part_indices = TermIndex(), [], []
        for part in parts:
            term_indices, new_positions = index.add_keys(part.keys)
            distinct_parts.append(
                part if len(new_positions) == part.term_count else part.take_terms(new_positions)
            )
            part_indices.append(term_indices)
        return cls.concatenate_parts(distinct_parts), part_indices

    @classmethod
    def concatenate_parts(cls, parts: Sequence[TermList]) -> TermList:
        keys = np.concatenate([part.keys for part in parts])
        return cls(keys, StringArray.concatenate_parts([part.text for part in parts]))

    @property
    def term_count(self) -> int:
        return len(self.keys)

    @property
    def kinds(self) -> Array:
        return (self.keys & 1).astype(np.uint8)

    def take_terms(self, rows: Array) -> TermList:
        return TermList(self.keys[rows], self.text.take_rows(rows))

    def to_display_strings(self) -> list[str]:
        """Return the term texts, with each placeholder replaced by its name, such as <email>."""
        placeholder_names = {chr(code): name for code, name in alphabet.PLACEHOLDERS.items()}
        return [placeholder_names.get(text, text) for text in self.text.to_list()]


class TermIndex:
    """Assigns consecutive indices to keys in insertion order."""

    def __init__(self, keys: Array | None = None, ignored_keys: Array | None = None) -> None:
        self.size = 0
        self._slots = np.zeros((1024, 2), np.int64)  # key, term index
        self._ignored_count = 0
        if ignored_keys is not None:
            self.add_keys(ignored_keys)
            self._slots[:, 1] = IGNORED
            self._ignored_count, self.size = self.size, 0
        if keys is not None:
            self._grow_table(len(keys))
            self.add_keys(keys)

    def find_indices(self, keys: Array) -> Array:
        """Return the term index of each key, or UNKNOWN or IGNORED."""
        term_indices = np.empty(len(keys), np.int32)
        _look_up_keys(self._slots, keys, term_indices)
        return term_indices

    def add_keys(self, keys: Array) -> tuple[Array, Array]:
        """Insert `keys`; return their term indices, and each new key's first position in `keys`."""
        keys = np.require(keys, requirements="W")
        term_indices, first_positions = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
        initial_size, processed_count = self.size, 0
        while True:
            max_size = len(self._slots) // 2 - self._ignored_count
            new_positions = first_positions[self.size - initial_size :]
            processed_count, self.size = _insert_keys(
                self._slots, keys, processed_count, self.size, max_size, term_indices, new_positions
            )
            if processed_count == len(keys):
                return term_indices, first_positions[: self.size - initial_size]
            self._grow_table(self.size)

    def _grow_table(self, extra_capacity: int) -> None:
        old_slots = self._slots
        self._slots = np.zeros(
            (2 << (self.size + self._ignored_count + extra_capacity + 1).bit_length(), 2), np.int64
        )
        _rehash_slots(old_slots, self._slots)


@compile_kernel
def _look_up_keys(slots: Array, keys: Array, term_indices: Array) -> None:
    for position in range(len(keys)):
        _prefetch_slot(slots, keys, position)
        slot = _find_slot(slots, keys[position])
        term_indices[position] = slots[slot, 1] if slots[slot, 0] else UNKNOWN


@compile_kernel
def _insert_keys(
    slots: Array,
    keys: Array,
    start: int,
    size: int,
    max_size: int,
    term_indices: Array,
    first_positions: Array,
) -> tuple[int, int]:
    """Insert keys[start:] up to `max_size`; return the next position in `keys` and the new size."""
    added_count = 0
    for position in range(start, len(keys)):
        _prefetch_slot(slots, keys, position)
        slot = _find_slot(slots, keys[position])
        if not slots[slot, 0]:
            if size + added_count >= max_size:
                return position, size + added_count
            slots[slot, 0], slots[slot, 1] = keys[position], size + added_count
            first_positions[added_count] = position
            added_count += 1
        term_indices[position] = slots[slot, 1]
    return len(keys), size + added_count


@compile_kernel
def _rehash_slots(old_slots: Array, slots: Array) -> None:
    for old_slot in range(len(old_slots)):
        if old_slots[old_slot, 0]:
            slot = _find_slot(slots, old_slots[old_slot, 0])
            slots[slot, 0], slots[slot, 1] = old_slots[old_slot, 0], old_slots[old_slot, 1]


@compile_inline
def _prefetch_slot(slots: Array, keys: Array, position: int) -> None:
    prefetch_item(slots, 2 * (keys[min(position + 16, len(keys) - 1)] >> 2 & len(slots) - 1))


@compile_inline
def _find_slot(slots: Array, key: int) -> int:
    slot_mask = len(slots) - 1
    slot = key >> 2 & slot_mask
    while slots[slot, 0] and slots[slot, 0] != key:
        slot = (slot + 1) & slot_mask
    return slot
