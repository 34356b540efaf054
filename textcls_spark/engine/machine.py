"""The cores and the memory that this process may use."""

import os
from contextlib import suppress
from pathlib import Path

_ASSUMED_MEMORY_BYTES = 8 << 30  # on Windows, which has no sysconf


def get_core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_memory_megabytes() -> int:
    size = _ASSUMED_MEMORY_BYTES
    if hasattr(os, "sysconf"):
        size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # A container may have a lower limit.
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size >> 20


def get_task_megabytes() -> int:
    """Return the memory for one task's rows when all tasks share this machine."""
    return get_memory_megabytes() // 6 // get_core_count()
