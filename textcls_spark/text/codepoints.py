"""Decoding of UTF-8 to normalised code points, and encoding of code points as UTF-8."""

from typing import NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.text.alphabet import BMP_SIZE, DROPPED
from textcls_spark.text.folding import MAX_ENTITY_NAME_LENGTH, MAX_EXPANSION, Folding
from textcls_spark.text.strings import StringArray

REPLACEMENT_CHARACTER = 0xFFFD


class CodePoints(NamedTuple):
    """Text i is codes[offsets[i]:offsets[i + 1]]."""

    codes: Array
    offsets: Array


def decode_utf8(texts: StringArray, folding: Folding) -> CodePoints:
    """Decode `texts` and apply `folding`. Each byte outside a valid sequence becomes U+FFFD."""
    data = texts.data.view()
    data.flags.writeable = False  # Numba would compile a second signature for writable buffers.
    # A character that expands has at least two bytes.
    codes = np.empty((texts.offsets[-1] - texts.offsets[0]) * MAX_EXPANSION // 2, np.int32)
    offsets = np.empty(len(texts.offsets), np.int64)
    size = _decode_rows(data, texts.offsets, folding, codes, offsets)
    return CodePoints(codes[:size], offsets)


def encode_utf8(text: CodePoints) -> StringArray:
    codes = text.codes
    widths = 1 + (codes >= 0x80).astype(np.int64) + (codes >= 0x800) + (codes >= BMP_SIZE)
    data = codes.astype("<u4").tobytes().decode("utf-32-le").encode()
    return StringArray(np.frombuffer(data, np.uint8), np.append(0, widths.cumsum())[text.offsets])


@compile_kernel
def _decode_rows(
    data: Array, byte_offsets: Array, folding: Folding, codes: Array, offsets: Array
) -> int:
    offsets[0] = 0
    size = offsets[0]  # A literal 0 would compile each inlined function twice.
    for row in range(len(byte_offsets) - 1):
        row_start, position, end = size, byte_offsets[row], byte_offsets[row + 1]
        while position < end:
            code, width = _decode_character(data, position, end)
            position += width
            # Text that was escaped twice has &amp;#20307; for 体.
            while code == 0x26 and width and len(folding.entity_keys):
                code, width = _parse_entity(data, position, end, folding)
                position += width
            if code < len(folding.table):
                code = folding.table[code]
            if code >= 0:
                size = _append_code(codes, row_start, size, code, folding.join_spaces)
            else:
                for index in range(MAX_EXPANSION):
                    expanded_code = folding.expansions[~code, index] + 0
                    size = _append_code(codes, row_start, size, expanded_code, folding.join_spaces)
            if 0x3400 <= code < 0xA000:
                size, position = _decode_han_run(data, position, end, folding.table, codes, size)
        offsets[row + 1] = size
    return size


@compile_inline
def _decode_han_run(
    data: Array, position: int, end: int, table: Array, codes: Array, size: int
) -> tuple[int, int]:
    """Decode U+4000 to U+9FFF after a Han character, where no space can need joining."""
    while position + 3 <= end and 0xE4 <= data[position] <= 0xE9:
        second, third = data[position + 1] ^ 0x80, data[position + 2] ^ 0x80
        if second | third > 0x3F:
            break
        codes[size] = table[(data[position] & 0x0F) << 12 | second << 6 | third]
        size, position = size + 1, position + 3
    return size, position


@compile_inline
def _append_code(codes: Array, row_start: int, size: int, code: int, join_spaces: bool) -> int:
    """Append `code` and return the new size. `join_spaces` drops spaces next to Chinese text."""
    if code == DROPPED:
        return size
    if join_spaces and size > row_start:
        if _is_space(code):
            if _is_chinese(codes[size - 1] + 0):
                return size
        elif _is_space(codes[size - 1] + 0) and _is_chinese(code):
            while size > row_start and _is_space(codes[size - 1] + 0):
                size -= 1
    codes[size] = code
    return size + 1


@compile_inline
def _is_space(code: int) -> bool:
    return code in (0x20, 0x09, 0xA0, 0x3000)


@compile_inline
def _is_chinese(code: int) -> bool:
    """Return whether `code` is a Han character or CJK punctuation."""
    return 0x3400 <= code < 0xA000 or 0x3000 < code < 0x3040 or 0x20000 <= code < 0x40000


@compile_inline
def _parse_entity(data: Array, start: int, end: int, folding: Folding) -> tuple[int, int]:
    """Return the code point and byte count of the HTML entity after an &, or (&, 0) if invalid."""
    stop, limit = start, min(end, start + MAX_ENTITY_NAME_LENGTH + 1)
    while stop < limit and data[stop] != 0x3B:  # ;
        stop += 1
    code = -1
    if start + 1 < stop < limit:
        if data[start] == 0x23:  # #
            code = _parse_code_point(data, start + 1, stop)
        else:
            code = _find_named_entity(data, start, stop, folding)
    return (code, stop + 1 - start) if code >= 0 else (0x26, 0)


@compile_inline
def _parse_code_point(data: Array, start: int, stop: int) -> int:
    is_hexadecimal = data[start] | 0x20 == 0x78
    base, code = 16 if is_hexadecimal else 10, 0
    for position in range(start + is_hexadecimal, stop):
        if 0x30 <= data[position] <= 0x39:
            code = code * base + data[position] - 0x30
        elif is_hexadecimal and 0x61 <= data[position] | 0x20 <= 0x66:
            code = code * base + (data[position] | 0x20) - 0x57
        else:
            return -1
    return code if 0 < code <= 0x10FFFF and not 0xD800 <= code < 0xE000 else REPLACEMENT_CHARACTER


@compile_inline
def _find_named_entity(data: Array, start: int, stop: int, folding: Folding) -> int:
    key, low, high = 0, 0, len(folding.entity_keys) - 1
    for position in range(start, stop):
        key = key << 8 | data[position]
    while low < high:
        middle = (low + high) >> 1
        if folding.entity_keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return folding.entity_codes[low] if folding.entity_keys[low] == key else -1


@compile_inline
def _decode_character(data: Array, position: int, end: int) -> tuple[int, int]:
    lead_byte = data[position] + 0
    if lead_byte < 0x80:
        return lead_byte, 1
    if 0xE0 <= lead_byte < 0xF0 and position + 3 <= end:
        code = _decode_continuation_bytes(data, position, 3, lead_byte & 0x0F)
        if code >= 0x800 and not 0xD800 <= code < 0xE000:
            return code, 3
    elif 0xC2 <= lead_byte < 0xE0 and position + 2 <= end:
        code = _decode_continuation_bytes(data, position, 2, lead_byte & 0x1F)
        if code >= 0:
            return code, 2
    elif 0xF0 <= lead_byte < 0xF5 and position + 4 <= end:
        code = _decode_continuation_bytes(data, position, 4, lead_byte & 0x07)
        if BMP_SIZE <= code <= 0x10FFFF:
            return code, 4
    return REPLACEMENT_CHARACTER, 1


@compile_inline
def _decode_continuation_bytes(data: Array, start: int, width: int, code: int) -> int:
    for position in range(start + 1, start + width):
        if data[position] & 0xC0 != 0x80:
            return -1
        code = code << 6 | data[position] & 0x3F
    return code
