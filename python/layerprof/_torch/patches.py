"""A set of replaced attributes of PyTorch's objects, which are restored together."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any


class Patches:
    """The patches are in place while they are switched on, except inside a `lifted` block."""

    def __init__(self) -> None:
        self._changes: list[tuple[Any, str, Any, Any]] = []
        self._is_on = False
        self._lifts = 0

    @property
    def are_in_place(self) -> bool:
        return self._is_on and self._lifts == 0

    def add(self, owner: Any, name: str, replacement: Any) -> None:
        self._changes.append((owner, name, getattr(owner, name), replacement))
        if self.are_in_place:
            setattr(owner, name, replacement)

    def switch(self, *, on: bool) -> None:
        self._is_on = on
        self._apply()

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        self._lifts += 1
        self._apply()
        try:
            yield
        finally:
            self._lifts -= 1
            self._apply()

    def remove(self) -> None:
        self.switch(on=False)
        self._changes.clear()

    def _apply(self) -> None:
        if self.are_in_place:
            for owner, name, _, replacement in self._changes:
                setattr(owner, name, replacement)
        else:
            for owner, name, original, _ in reversed(self._changes):
                setattr(owner, name, original)
