"""The C++ extension, src/collect/torch/extension, and its types."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, Protocol

# Runs the model once and returns nanoseconds. Its argument is False for a warm-up run.
Contender = Callable[[bool], int]


class Interceptor(Protocol):
    """Replaces `Module._call_impl`, and times each module that has a number."""

    def run(self, number: int, is_backward: bool, function: Any, /, *args: Any, **kw: Any) -> Any:
        """Call any function as if it were the module of that number."""

    def switch_to(self, number: int) -> int:
        """Give this thread's time to that number, and return the one that had it. Outside every
        timed call, it does nothing and returns -1."""

    def take(self) -> list[tuple[int, float, float]]:
        """Each number's calls and own forward and backward nanoseconds. Resets them to zero."""

    def use_ranges(self, make_range: Callable[[str], Any] | None) -> None:
        """Also wrap each call in a Kineto range."""

    def set_alarm(self, calls: int) -> None:
        """After this many calls, call `on_outermost` for known modules too."""

    def count_calls(self) -> tuple[int, int]:
        """The count of all calls, and of outermost calls on threads other than the creator's."""


class Extension(Protocol):
    def Interceptor(
        self,
        original: Callable[..., Any],
        numbers: dict[int, int],
        on_outermost: Callable[[Any], int],
        set_eval_frame: Callable[[Any], Any],
        /,
    ) -> Interceptor:
        """`on_outermost` returns the number of a module that is called from outside any other. It
        is called only for an unknown module, or on a thread other than the creator's."""

    def call_without_usdt_lines(self, function: Callable[[], Any], /) -> Any:
        """Call the function, and drop the `USDT:` lines that Kineto prints meanwhile."""

    def warm_up(self, contender: Contender, runs: int | None, /) -> int | None:
        """The time of the last run, if there was one."""

    def take_turns(
        self,
        plain: Contender,
        profiled: Contender,
        run_ns: int,
        warmup: int | None,
        runs: int | None,
        time_ns: int | None,
        /,
    ) -> dict[str, Any]:
        """What it saw, as members of the profile's context: why it stopped, the share of the time
        in which threads waited for a core, and the reference loop's speed in each round."""


extension: Extension = importlib.import_module("layerprof._native.lib.layer_clock")
