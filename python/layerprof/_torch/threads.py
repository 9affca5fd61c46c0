"""Pauses other threads while Kineto stops, which can crash a thread that is inside an operator."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import torch

LONGEST_WAIT_S = 1.0
TORCH_FOLDER = str(Path(torch.__file__).parent)
WAITING_MODULES = ("threading", "queue", "selectors", "concurrent.futures.thread")


class Gate:
    # A thread may have been inside an operator as Kineto stopped. Later recordings then follow only
    # their own thread.
    has_timed_out = False

    def __init__(self) -> None:
        self._is_open = threading.Event()
        self._is_open.set()
        self._callers: set[int] = set()

    def pass_through(self) -> None:
        """Called by a thread that is about to call a model. Blocks while the gate is closed."""
        self._callers.add(threading.get_ident())
        self._is_open.wait()

    @contextlib.contextmanager
    def closed(self) -> Iterator[None]:
        """Waits until each thread that uses PyTorch has come to the gate, or is idle."""
        self._is_open.clear()
        try:
            deadline = time.monotonic() + LONGEST_WAIT_S
            while self._is_any_busy():
                if time.monotonic() > deadline:
                    Gate.has_timed_out = True
                    break
                time.sleep(0.001)
            yield
        finally:
            self._is_open.set()

    def _is_any_busy(self) -> bool:
        frames = sys._current_frames()
        del frames[threading.get_ident()]
        return any(self._is_busy(thread, frame) for thread, frame in frames.items())

    def _is_busy(self, thread: int, frame: FrameType) -> bool:
        if frame.f_globals.get("__name__") in WAITING_MODULES:
            return False
        files = (one.f_code.co_filename for one, _ in traceback.walk_stack(frame))
        return thread in self._callers or any(file.startswith(TORCH_FOLDER) for file in files)
