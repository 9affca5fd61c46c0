"""Puts a Kineto range around each kernel that a compiled graph calls, and changes no kernel.

Inductor generates a Python function for each graph, which calls its kernels one after another.
While we record, that function's code is replaced by a copy with each such call inside a `with`.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from layerprof._torch import inductor, internals
from layerprof._torch.modules import Modules
from layerprof._torch.patches import Patches

RUNNING_FUNCTION = re.compile(r"call|partition_\d+")
GENERATED_KERNEL = re.compile(r"(cpp_\w+)|(\w+)\.run")
LIBRARY_CALL = re.compile(r"(extern_kernels|torch\.ops|aten|_quantized)\..*")


class TimedCode(ast.NodeTransformer):
    """The code of one graph, with ranges."""

    def __init__(self, module: ModuleType) -> None:
        self.kernels: list[dict[str, Any]] = []
        self.argument_names: list[str] = []
        self.sources: inductor.Sources | None = None
        path = str(module.__file__)
        tree = ast.parse(Path(path).read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and RUNNING_FUNCTION.fullmatch(node.name):
                self.generic_visit(node)
                if node.name == "call":
                    self._pass_on_arguments(node)
        whole = compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
        self.functions = {code.co_name: code for code in _nested_code(whole)}

    def use_sources(self, sources: inductor.Sources) -> None:
        """A call that works in place does not name its buffer, so those are matched in order."""
        self.sources = sources
        buffers: defaultdict[str, deque[str]] = defaultdict(deque)
        for function, buffer in sources.library_calls:
            buffers[function.removeprefix("torch.ops.")].append(buffer)
        for kernel in self.kernels:
            if buffers[kernel["name"]]:
                kernel["values"].append(buffers[kernel["name"]].popleft())

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, (ast.Expr, ast.Assign)):
            return self._in_range_if_kernel(node)
        return self.generic_visit(node)

    def _in_range_if_kernel(self, statement: ast.Expr | ast.Assign) -> ast.stmt:
        if not isinstance(statement.value, ast.Call):
            return statement
        function = ast.unparse(statement.value.func)
        generated = GENERATED_KERNEL.fullmatch(function)
        if not generated and not LIBRARY_CALL.fullmatch(function):
            return statement
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        names.sort(key=lambda name: (name.lineno, name.col_offset))
        opening = _parse(f"with _layerprof_range(_layerprof_names[{len(self.kernels)}]): pass")
        self.kernels.append(
            {
                "name": function.removeprefix("torch.ops.").removesuffix(".run"),
                "is_generated": generated is not None,
                "values": [name.id for name in names],
                "second_argument": "".join(map(ast.unparse, statement.value.args[1:2])),
            }
        )
        opening.body = [statement]
        return _placed_at(opening, statement)

    def _pass_on_arguments(self, function: ast.FunctionDef) -> None:
        first = function.body[0]
        if isinstance(first, ast.Assign) and ast.unparse(first.value) == "args":
            names = ast.walk(first.targets[0])
            self.argument_names = [name.id for name in names if isinstance(name, ast.Name)]
        if any(parameter.arg == "args" for parameter in function.args.args):
            function.body.insert(0, _placed_at(_parse("_layerprof_on_call(args)"), first))


def _parse(statement: str) -> Any:
    return ast.parse(statement).body[0]


def _placed_at(new: ast.stmt, old: ast.stmt) -> ast.stmt:
    for node in ast.walk(new):
        if getattr(node, "lineno", None) == 1:
            ast.copy_location(node, old)
    return new


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested_code(constant)


def _running_functions(module: ModuleType) -> Iterator[FunctionType]:
    for name, value in list(vars(module).items()):
        function = getattr(value, "__func__", value) if RUNNING_FUNCTION.fullmatch(name) else None
        if isinstance(function, FunctionType) and not function.__closure__:
            yield function


# Kept for the life of the process, since a graph is compiled once and may be profiled often.
_timed_code: WeakKeyDictionary[ModuleType, TimedCode] = WeakKeyDictionary()


class CompiledGraphs:
    """The graphs of one recording. Their ranges are in place whenever `patches` are."""

    def __init__(self, modules: Modules, patches: Patches, on_call: Callable[[], None]) -> None:
        self._modules = modules
        self._patches = patches
        self._on_call = on_call
        self._code: dict[ModuleType, TimedCode] = {}
        self._weights: dict[TimedCode, dict[str, Any]] = {}  # Of the graphs that have run.
        self._owners: dict[int, int] = {}
        self._given_gradients: set[TimedCode] = set()

    def add_loaded(self) -> None:
        for module in inductor.loaded_code():
            self.add(module, None)

    def add(self, module: ModuleType, sources: inductor.Sources | None) -> None:
        if module not in _timed_code:
            try:
                _timed_code[module] = TimedCode(module)
            except OSError:  # Its file has been deleted. The report warns of the missing layers.
                return
        code = _timed_code[module]
        if sources is not None:
            code.use_sources(sources)
            for origin in sources.origins:
                if origin.modules and (outermost := origin.modules[0]()) is not None:
                    self._modules.number_of_outermost(outermost)
        if module in self._code:
            return
        prefix = f"layerprof:kernel:{len(self._code)}"
        self._code[module] = code
        additions = {
            "_layerprof_range": internals.Range,
            "_layerprof_names": [f"{prefix}:{place}" for place in range(len(code.kernels))],
            "_layerprof_on_call": lambda arguments: self._note_call(code, arguments),
        }
        vars(module).update(additions)
        for function in _running_functions(module):
            self._patches.add(function, "__code__", code.functions[function.__code__.co_name])

    def release(self) -> None:
        """Drop the reference to this recording. A call in progress still needs its ranges."""
        for module in self._code:
            vars(module)["_layerprof_on_call"] = len

    def describe(self) -> list[dict[str, Any]]:
        return [self._describe(code) for code in self._code.values()]

    def _note_call(self, code: TimedCode, arguments: Sequence[object]) -> None:
        self._on_call()
        if code in self._weights:
            return
        self._owners = self._owners or {
            id(tensor): number
            for module, number in self._modules
            for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False))
        }
        self._weights[code] = {
            name: {"module": self._owners[id(tensor)], "rank": tensor.dim()}
            for name, tensor in zip(code.argument_names, arguments)
            if isinstance(tensor, torch.Tensor) and id(tensor) in self._owners
        }
        given = {id(argument) for argument in arguments if isinstance(argument, torch.Tensor)}
        if any(isinstance(one, nn.Parameter) and id(one.grad) in given for one in arguments):
            self._given_gradients.add(code)

    def _describe(self, code: TimedCode) -> dict[str, Any]:
        sources = code.sources or inductor.Sources()
        numbers = [self._innermost(origin) for origin in sources.origins]
        # It may have been compiled for another instance of the model, one that we do not profile.
        has_modules = any(origin.modules for origin in sources.origins)
        if has_modules and all(number is None for number in numbers):
            sources = inductor.Sources()
        return {
            "kernels": code.kernels,
            "origins": [
                {**vars(origin), "modules": None, "module": number}
                for origin, number in zip(sources.origins, numbers)
            ],
            "origins_of_buffer": sources.origins_of_buffer,
            "weights": self._weights.get(code, {}),
            "takes_gradients": code in self._given_gradients,
        }

    def _innermost(self, origin: inductor.Origin) -> int | None:
        numbers = (self._modules.numbers.get(id(module())) for module in reversed(origin.modules))
        return next((number for number in numbers if number is not None), None)
