"""The entry point of a process that runs one command, and so may tune its start and its exit."""

import atexit
import ctypes
import gc
import os
import sys
import threading
from contextlib import suppress

_STARTUP_GC_THRESHOLD = 100_000  # The imports allocate many objects, and almost no garbage.
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD: each batch reuses the last one's pages.
_MALLOC_OPTIONS = {-1: 64 << 20, -2: 16 << 20, -3: 16 << 20}
_has_succeeded = threading.Event()


def run_process() -> None:
    gc.set_threshold(_STARTUP_GC_THRESHOLD)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Idle BLAS threads would spin.
    atexit.register(_skip_teardown)  # It runs after the handlers that are registered later.
    from textcls_spark.cli import main

    status = main(prepare_local_engine=_prepare_local_engine)
    if not status and sys.modules.get("pyspark") is None:  # A platform may own the process.
        _has_succeeded.set()
    gc.freeze()  # Collecting at exit would take a tenth of a small job.
    if status and any(thread.name.startswith("textcls") for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(status)  # A task's kernel cannot be interrupted, and its result is not needed.
    if status:  # Databricks takes even sys.exit(0) for a failure.
        sys.exit(status)


def _skip_teardown() -> None:
    """After a successful command, freeing each module and array would only cost time.

    Exit handlers that predate `run_process` do not run. A host program calls `cli.main` instead.
    """
    if _has_succeeded.is_set():
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(0)


def _prepare_local_engine() -> None:
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in _MALLOC_OPTIONS.items():
            set_option(option, value)
    from textcls_spark import jit

    _skip_optional_imports()
    if jit.has_compiled():
        from textcls_spark.cli.precompile import precompile_kernels

        precompile_kernels()


def _skip_optional_imports() -> None:
    """Arrow probes for pandas, and Numba for SciPy's BLAS. The local engine uses neither."""
    import pyarrow as pa

    from textcls_spark.io.texts import hash_texts

    sys.meta_path.insert(0, finder := _ImportBlocker())
    try:
        hash_texts(pa.array([""]))
    finally:
        sys.meta_path.remove(finder)


class _ImportBlocker:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("pandas", "scipy.linalg"):
            raise ModuleNotFoundError(name, name=name)
