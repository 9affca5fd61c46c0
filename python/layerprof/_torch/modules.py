"""Gives each module a number and a path."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from layerprof._torch import internals
from layerprof._torch.names import escaped

LOSS = "(loss)"
OTHERS = "(other modules)"
BACKWARD = "(backward)"
COMPILING = "(compiling)"


@dataclass
class Row:
    path: str  # Within its model.
    type: str = ""
    is_wrapper: bool = False
    model: int | None = None  # The number of the model's root; a row in brackets has none.
    packed_weight: tuple[int, ...] = ()
    packed_settings: tuple[tuple[int, ...], ...] = ()


def wrapped_by(module: nn.Module) -> nn.Module | None:
    """The module that this one wraps, or None if it is not a wrapper."""
    if isinstance(module, (nn.DataParallel, nn.parallel.DistributedDataParallel)):
        inner: nn.Module = module.module
        return inner
    children = dict(module.named_children())
    return next((children[name] for name in internals.WRAPPED_CHILDREN if name in children), None)


def unwrapped(module: nn.Module) -> nn.Module:
    while (inner := wrapped_by(module)) is not None:
        module = inner
    return module


def type_name(module: nn.Module) -> str:
    if isinstance(module, torch.jit.ScriptModule):
        return str(getattr(module, "original_name", type(module).__name__))
    return type(module).__name__


def _packed_shapes(module: Any) -> tuple[tuple[int, ...], tuple[tuple[int, ...], ...]]:
    """A quantised module's weight shape, and a convolution's stride, padding and dilation."""
    quantized = torch.ao.nn.quantized
    if isinstance(module, quantized.Linear):
        return (module.out_features, module.in_features), ()
    if isinstance(module, (quantized.Conv1d, quantized.Conv2d, quantized.Conv3d)):
        shape = (module.out_channels, module.in_channels // module.groups, *module.kernel_size)
        return shape, (module.stride, module.padding, module.dilation)
    return (), ()


def walk(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """As `named_modules`, but a wrapper adds nothing to a path, and TorchScript is not entered."""
    seen = set()
    waiting = [("", model)]
    while waiting:
        path, module = waiting.pop()
        if id(module) in seen:
            continue
        seen.add(id(module))
        yield path, module
        if (inner := wrapped_by(module)) is not None:
            waiting.append((path, inner))
        elif not isinstance(module, torch.jit.ScriptModule):
            prefix = f"{path}." if path else ""
            waiting += reversed(
                [(f"{prefix}{name}", child) for name, child in module.named_children()]
            )


def _describe(path: str, module: nn.Module, model: int | None) -> Row:
    is_wrapper = wrapped_by(module) is not None
    return Row(escaped(path), type_name(module), is_wrapper, model, *_packed_shapes(module))


class Modules:
    """The modules being profiled. If no model is given, each outermost module called is a model.

    It holds only weak references, and forgets a freed module, since its id() can be reused.
    """

    def __init__(self, model: nn.Module | None) -> None:
        self.numbers: dict[int, int] = {}  # By id().
        self._rows: list[Row] = []
        self._brackets: dict[str, int] = {}
        self._references: dict[int, weakref.ref[nn.Module]] = {}
        self._finds_models = model is None
        self.scripted: list[str] = []  # The types of TorchScript modules that have others inside.
        if model is not None:
            self._add_model(model)

    def __iter__(self) -> Iterator[tuple[nn.Module, int]]:
        for key, reference in list(self._references.items()):
            if (module := reference()) is not None:
                yield module, self.numbers[key]

    def number_of_bracketed(self, path: str) -> int:
        if path not in self._brackets:
            self._brackets[path] = self._add_row(Row(path))
        return self._brackets[path]

    def give_number(self, module: nn.Module, number: int) -> None:
        key, numbers, references = id(module), self.numbers, self._references

        def forget(_: object) -> None:
            numbers.pop(key, None)
            references.pop(key, None)

        numbers[key] = number
        references[key] = weakref.ref(module, forget)

    def number_of_outermost(self, module: nn.Module) -> int:
        if id(module) in self.numbers:
            return self.numbers[id(module)]
        inner = unwrapped(module)
        if id(inner) in self.numbers:
            row = self._rows[self.numbers[id(inner)]]
            self.give_number(module, self._add_row(Row(row.path, row.type, True, row.model)))
        elif isinstance(inner, internals.Loss) or type_name(inner).endswith("Loss"):
            return self.number_of_bracketed(LOSS)
        elif self._finds_models and _is_model(inner) and not self._is_slice(inner):
            self._add_model(module)
        else:
            return self.number_of_bracketed(OTHERS)
        return self.numbers[id(module)]

    def add_child(self, parent: nn.Module, name: str, child: nn.Module | None) -> None:
        """Number a module that is added to a known one during the recording."""
        number = self.numbers.get(id(parent))
        if number is None or child is None or self._rows[number].is_wrapper:
            return
        above = self._rows[number]
        for path, module in walk(child):
            if id(module) not in self.numbers:
                whole_path = ".".join(part for part in (above.path, name, path) if part)
                self.give_number(module, self._add_row(_describe(whole_path, module, above.model)))

    def model_names(self) -> dict[int, str]:
        """Each model's class name, by its root's number. A repeated name gets _2, _3 and so on."""
        names = {}
        seen: Counter[str] = Counter()
        for row in self._rows:
            if row.model is not None and not row.path and not row.is_wrapper:
                seen[row.type] += 1
                names[row.model] = row.type + (f"_{seen[row.type]}" if seen[row.type] > 1 else "")
        return names

    def describe(self) -> list[dict[str, Any]]:
        """The rows of the manifest. With several models, each path starts with its model's name."""
        names = self.model_names()
        rows = []
        for row in self._rows:
            name = names.get(row.model, "") if row.model is not None and len(names) > 1 else ""
            path = ".".join(part for part in (name, row.path) if part)
            rows.append({**vars(row), "path": path})
        return rows

    def path_of(self, module: nn.Module) -> str | None:
        number = self.numbers.get(id(module))
        return None if number is None else self._rows[number].path

    def _is_slice(self, module: nn.Module) -> bool:
        """`model.features[:4]` makes a new Sequential each time, of another model's layers."""
        return type(module) is nn.Sequential and any(map(self.path_of, module.children()))

    def _add_row(self, row: Row) -> int:
        self._rows.append(row)
        return len(self._rows) - 1

    def _add_model(self, model: nn.Module) -> None:
        root = len(self._rows)
        members = list(walk(model))
        # A module that we took for a model earlier may turn out to be a part of this one.
        known = [self.numbers[id(module)] for _, module in members if id(module) in self.numbers]
        parts = {self._rows[number].model for number in known if not self._rows[number].path}
        # An earlier model that shared these layers and has been freed was a temporary slice.
        gone = {self._rows[number].model for number in known} - set(self.numbers.values())
        for number in gone:
            if number is not None:
                self._rows[number] = Row(OTHERS)
        parts |= gone
        for path, module in members:
            row = _describe(path, module, root)
            number = self.numbers.get(id(module))
            if number is None:
                self.give_number(module, self._add_row(row))
            elif self._rows[number].model in parts:
                self._rows[number] = row
            if isinstance(module, torch.jit.ScriptModule) and any(True for _ in module.children()):
                self.scripted.append(row.type)


def _is_model(module: nn.Module) -> bool:
    """Image transforms and PyTorch's activations are modules too, but they are not models."""
    is_transform = type(module).__module__.startswith("torchvision.transforms")
    is_pytorchs = type(module).__module__.startswith("torch.")
    has_content = any(True for _ in module.parameters()) or any(True for _ in module.children())
    return not is_transform and (has_content or not is_pytorchs)
