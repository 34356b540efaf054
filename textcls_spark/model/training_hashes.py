"""A bounded record of the labelled texts that a model was trained on, for later gates."""

import numpy as np

from textcls_spark.arrays import Array

_MAX_HASHES = 1_000_000


def select_hashes(text_hashes: Array, document_count: int) -> Array:
    """Return the distinct 32-bit digests: all, or the lowest of a corpus above _MAX_HASHES."""
    digests = np.unique(compute_digests(text_hashes))
    return digests[digests < 2**32 * _MAX_HASHES / max(document_count, 1)]


def compute_digests(text_hashes: Array) -> Array:
    return text_hashes.astype(np.uint32)
