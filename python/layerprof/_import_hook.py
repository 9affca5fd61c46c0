"""Acts on a module when other code imports it, so that we never have to import it ourselves."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportHook:
    """Calls `action` with the module: now if it is already imported, else right after its import.

    That import runs inside the context manager that `around` returns.
    """

    def __init__(
        self,
        name: str,
        action: Callable[[Any], None],
        around: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> None:
        self._name = name
        self._around = around
        self._action = action
        if name in sys.modules:
            action(sys.modules[name])
        else:
            sys.meta_path.insert(0, self)

    def cancel(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        # The hook is put back, since a library may look for the module without importing it.
        self.cancel()
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            del loader.exec_module
            with self._around():
                execute(module)
            if self in sys.meta_path:
                self.cancel()
                self._action(module)

        loader.exec_module = execute_and_act
        return spec
