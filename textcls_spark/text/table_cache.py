"""Lookup tables cached on disk beside the compiled kernels. Building them takes 0.3 s.

They follow from this package, jieba, OpenCC and Unicode alone, and hold none of a user's words.
"""

import hashlib
import importlib.util
import os
import unicodedata
import uuid
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from textcls_spark.arrays import Array


def load_or_build(name: str, build: Callable[[], Sequence[Array]]) -> Sequence[Array]:
    """Return the arrays of `build`, from the cache entry `name` if it is intact and current."""
    directory = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).with_name("__pycache__"))
    try:
        path = directory / f"{name}.{_compute_source_digest()}.npz"
    except OSError:  # A package is in a zip file.
        return build()
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return list(stored.values())
    arrays, staging_path = build(), directory / f"{uuid.uuid4().hex}.npz"
    with suppress(OSError):
        try:
            directory.mkdir(exist_ok=True)
            np.savez(staging_path, *arrays)
            for stale_path in directory.glob(f"{name}.*.npz"):
                stale_path.unlink()
            staging_path.replace(path)
        finally:
            staging_path.unlink()
    return arrays


@cache
def _compute_source_digest() -> str:
    packages = filter(None, map(importlib.util.find_spec, ("jieba", "opencc")))
    origins = [Path(package.origin or "") for package in packages]
    paths = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__), *origins]
    paths += [origin.with_name("dict.txt") for origin in origins if origin.parent.name == "jieba"]
    stamps = [(str(path), path.stat().st_mtime_ns, path.stat().st_size) for path in paths]
    return hashlib.sha256(repr((unicodedata.unidata_version, stamps)).encode()).hexdigest()[:16]
