"""Measures how long torch.compile has been compiling."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator


class CompileClock:
    """Compilations nest, and may run on several threads. Each instant is counted once."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._depth = 0
        self._started_ns = 0
        self._finished_ns = 0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._lock:
            if self._depth == 0:
                self._started_ns = time.perf_counter_ns()
            self._depth += 1
        try:
            yield
        finally:
            with self._lock:
                self._depth -= 1
                if self._depth == 0:
                    self._finished_ns += time.perf_counter_ns() - self._started_ns

    def add(self, duration_ns: int) -> None:
        with self._lock:
            if self._depth == 0:
                self._finished_ns += duration_ns

    def elapsed_ns(self) -> int:
        with self._lock:
            open_ns = time.perf_counter_ns() - self._started_ns if self._depth > 0 else 0
            return self._finished_ns + open_ns
