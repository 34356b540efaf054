"""XXH64 (Collet, 2012) with seed 42, which is Spark's `xxhash64` of a string."""

from typing import Any

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.jit import compile_inline, compile_kernel
from textcls_spark.text.strings import StringArray

SEED = 42
_PRIME_1, _PRIME_2, _PRIME_3, _PRIME_4, _PRIME_5 = np.array(
    [
        0x9E3779B185EBCA87,
        0xC2B2AE3D27D4EB4F,
        0x165667B19E3779F9,
        0x85EBCA77C2B2AE63,
        0x27D4EB2F165667C5,
    ],
    np.uint64,
).view(np.int64)


def hash_strings(strings: StringArray) -> Array:
    """Return the int64 hash of each string."""
    data, hashes = strings.data.view(), np.empty(strings.row_count, np.int64)
    data.flags.writeable = False  # Numba would compile again for writable buffers.
    _hash_rows(data, strings.offsets, hashes)
    return hashes


@compile_kernel
def _hash_rows(data: Array, offsets: Array, hashes: Array) -> None:
    """Signed arithmetic wraps as unsigned arithmetic does, so only right shifts need a mask."""
    for row in range(len(hashes)):
        position, end, state = offsets[row], offsets[row + 1], SEED + _PRIME_5
        if end - position >= 32:
            a, b, c, d = SEED + _PRIME_1 + _PRIME_2, SEED + _PRIME_2, SEED + 0, SEED - _PRIME_1
            while position + 32 <= end:
                a = _mix_lane(a, _read_int64(data, position))
                b = _mix_lane(b, _read_int64(data, position + 8))
                c = _mix_lane(c, _read_int64(data, position + 16))
                d = _mix_lane(d, _read_int64(data, position + 24))
                position += 32
            state = _rotate_left(a, 1) + _rotate_left(b, 7)
            state += _rotate_left(c, 12) + _rotate_left(d, 18)
            for lane in (a, b, c, d):
                state = (state ^ _mix_lane(0, lane)) * _PRIME_1 + _PRIME_4
        state += end - offsets[row]
        while position + 8 <= end:
            state ^= _mix_lane(0, _read_int64(data, position))
            state, position = _rotate_left(state, 27) * _PRIME_1 + _PRIME_4, position + 8
        if position + 4 <= end:
            state ^= _read_uint32(data, position) * _PRIME_1
            state, position = _rotate_left(state, 23) * _PRIME_2 + _PRIME_3, position + 4
        for index in range(position, end):
            state = _rotate_left(state ^ data[index] * _PRIME_5, 11) * _PRIME_1
        state = (state ^ state >> 33 & 0x7FFFFFFF) * _PRIME_2
        state = (state ^ state >> 29 & 0x7FFFFFFFF) * _PRIME_3
        hashes[row] = state ^ state >> 32 & 0xFFFFFFFF


@compile_inline
def _rotate_left(value: Any, bit_count: int) -> Any:
    return value << bit_count | value >> (64 - bit_count) & (1 << bit_count) - 1


@compile_inline
def _mix_lane(accumulator: Any, lane: Any) -> Any:
    return _rotate_left(accumulator + lane * _PRIME_2, 31) * _PRIME_1


@compile_inline
def _read_uint32(data: Array, start: int) -> np.int64:
    low = np.int64(data[start]) | np.int64(data[start + 1]) << 8
    return low | np.int64(data[start + 2]) << 16 | np.int64(data[start + 3]) << 24


@compile_inline
def _read_int64(data: Array, start: int) -> np.int64:
    return _read_uint32(data, start) | _read_uint32(data, start + 4) << 32
