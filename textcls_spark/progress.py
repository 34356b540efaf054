"""Logging to standard error, and timing of a job's stages."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("textcls")
PROGRESS_INTERVAL_SECONDS = 10


class StageTimer:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._start = time.perf_counter()

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        log.info("[%5.1f s] %s", start - self._start, name)
        try:
            yield
        finally:
            self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - start, 3)


class ProgressLog:
    """Logs a message at most once in each interval, the first of which starts now."""

    def __init__(self) -> None:
        self._last_time = time.monotonic()

    def report_progress(self, message: str) -> None:
        if time.monotonic() - self._last_time >= PROGRESS_INTERVAL_SECONDS:
            self._last_time = time.monotonic()
            log.info("          %s", message)
