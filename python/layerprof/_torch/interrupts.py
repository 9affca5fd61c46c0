"""Delays Ctrl-C while we patch or restore PyTorch. It could otherwise leave Kineto running."""

from __future__ import annotations

import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType


@contextlib.contextmanager
def interrupts_held(unless_in: CodeType | None = None) -> Iterator[Callable[[], None]]:
    """Delay an interrupt until the block ends, or until the yielded function is called.

    There is no delay while the code `unless_in` is running, or on the third Ctrl-C.
    """
    handler = signal.getsignal(signal.SIGINT)
    waiting: list[FrameType | None] = []

    def let_through() -> None:
        if waiting and callable(handler):
            handler(signal.SIGINT, waiting[-1])
            waiting.clear()  # If it raised, it stays pending: a finalizer may swallow the error.

    def hold(_: int, frame: FrameType | None) -> None:
        waiting.append(frame)
        callers = traceback.walk_stack(frame)
        if len(waiting) >= 3 or any(caller.f_code is unless_in for caller, _ in callers):
            let_through()

    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield let_through
        return
    signal.signal(signal.SIGINT, hold)
    try:
        yield let_through
    except (KeyboardInterrupt, SystemExit):
        waiting.clear()
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, handler)
        let_through()
