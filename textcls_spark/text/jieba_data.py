"""The dictionary and HMM tables, read from the jieba package without importing it.

Importing jieba is slow, and it would load a cache file that other users of the machine can write.
"""

import importlib.util
import os
import pickle
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from textcls_spark.arrays import Array
from textcls_spark.errors import TextclsError
from textcls_spark.text.table_cache import load_or_build

FIRST_HAN, LAST_HAN = 0x4E00, 0x9FD5
STATES = "BMES"  # a word's beginning, middle or end, or a single character
_LOG_ZERO = -3.14e100  # jieba's value for log 0, which determines how it breaks ties


class Hmm(NamedTuple):
    """Log probabilities: start [4], transition [4, 4] and emission [Han characters, 4]."""

    start: Array
    transition: Array
    emission: Array


def read_resource(*path: str) -> bytes:
    spec = importlib.util.find_spec("jieba")
    if spec is None or spec.origin is None:
        raise TextclsError("The jieba package is missing. Install it: pip install jieba")
    loader: Any = spec.loader  # The directory and zip loaders both implement get_data.
    return bytes(loader.get_data(os.path.join(os.path.dirname(spec.origin), *path)))


@cache
def load_hmm() -> Hmm:
    return Hmm(*load_or_build("hmm", _parse_hmm))


def _parse_hmm() -> Hmm:
    start, transition, emission_by_state = (
        pickle.loads(read_resource("finalseg", f"prob_{name}.p"))
        for name in ("start", "trans", "emit")
    )
    emission = np.full((0x10000, len(STATES)), _LOG_ZERO)
    for column, state in enumerate(STATES):
        emission[list(map(ord, emission_by_state[state])), column] = list(
            emission_by_state[state].values()
        )
    return Hmm(
        np.array([start[state] for state in STATES]),
        np.array(
            [[transition[source].get(target, _LOG_ZERO) for target in STATES] for source in STATES]
        ),
        emission[FIRST_HAN : LAST_HAN + 1].copy(),
    )
