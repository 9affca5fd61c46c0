"""Our uses of torch.compile's private names, and Inductor's record of each kernel's sources.

Importing the compiler takes seconds, so it is only patched once other code has imported it.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from unittest import mock
from weakref import ref

import torch
from torch import nn

from layerprof._import_hook import ImportHook
from layerprof._torch.compile_clock import CompileClock
from layerprof._torch.patches import Patches

PARTS = "layerprof_parts"  # The key in `node.meta` for the nodes that this node replaced.
LOOK_UPS = ("embedding", "gather", "index", "_unsafe_index")  # They read only what they return.
PRODUCT = re.compile(r"conv(?!ert)|linear|mm|attention")
# The modules that compile or tune outside Dynamo's tracing, each inside a `dynamo_timed` block.
LATE_COMPILERS = (
    "torch._functorch._aot_autograd.runtime_wrappers",  # A backward graph, at its first use.
    "torch._inductor.compile_fx",  # Also when it is called directly, as by AOTInductor.
    "torch._inductor.runtime.triton_heuristics",  # A Triton kernel, at its first launch.
    "torch._inductor.cudagraph_trees",
)
GRAPH_CACHES = {
    "torch._inductor.config": ("fx_graph_cache", "fx_graph_remote_cache"),
    "torch._functorch.config": ("enable_autograd_cache", "enable_remote_autograd_cache"),
}


@dataclass
class Origin:
    """An operator of a graph before it was fused."""

    name: str
    op: str
    elements: int  # Of its largest tensor; 0 if it is only a view.
    node: int  # Its index in the graph. Operators that one pattern replaced share an index.
    modules: list[ref[nn.Module]] = field(default_factory=list)  # Around it, outermost first.
    exported_path: str = ""  # For a model from torch.export: the module that it was originally in.
    exported_type: str = ""


@dataclass
class Sources:
    origins: list[Origin] = field(default_factory=list)  # In the graph's order.
    origins_of_buffer: dict[str, list[int]] = field(default_factory=dict)
    # In order, the function and the buffer of each call of a library.
    library_calls: list[tuple[str, str]] = field(default_factory=list)


def watch_tracing(patches: Patches, trace: Callable[..., Any]) -> ImportHook:
    """Route each call in which Dynamo traces a frame through `trace(function, *args, **kwargs)`."""

    def through_trace(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: trace(function, *args, **kwargs)

    def patch(frames: ModuleType) -> None:
        for name in ("_compile", "compile_frame"):  # torch.export calls only the second.
            if hasattr(frames, name):
                patches.add(frames, name, through_trace(getattr(frames, name)))

    return ImportHook("torch._dynamo.convert_frame", patch)


def watch_compile_time(
    patches: Patches,
    clock: CompileClock,
    compiling: Callable[[], contextlib.AbstractContextManager[None]],
) -> list[ImportHook]:
    """Run the clock during the compiler's work that `watch_tracing` does not see. The work that
    Kineto records as compilation also runs inside `compiling()`."""

    def patch_timed_blocks(module: ModuleType) -> None:
        if (original := getattr(module, "dynamo_timed", None)) is None:
            return

        @contextlib.contextmanager
        def dynamo_timed(*args: Any, **kwargs: Any) -> Iterator[Any]:
            with clock.running(), compiling(), original(*args, **kwargs) as value:
                yield value

        patches.add(module, "dynamo_timed", dynamo_timed)

    def patch_compiled_autograd(module: ModuleType) -> None:
        capture = module.AutogradCompilerInstance
        begin, end = capture.begin_capture, capture.end_capture
        started_ns = time.perf_counter_ns()

        def begin_capture(*args: Any, **kwargs: Any) -> Any:
            nonlocal started_ns
            started_ns = time.perf_counter_ns()
            return begin(*args, **kwargs)

        def end_capture(*args: Any, **kwargs: Any) -> Any:
            clock.add(time.perf_counter_ns() - started_ns)
            with clock.running():
                return end(*args, **kwargs)

        patches.add(capture, "begin_capture", begin_capture)
        patches.add(capture, "end_capture", end_capture)

    return [
        ImportHook("torch._dynamo", lambda _: None, around=clock.running),
        ImportHook("torch._dynamo.compiled_autograd", patch_compiled_autograd),
        *(ImportHook(name, patch_timed_blocks, around=clock.running) for name in LATE_COMPILERS),
    ]


def watch_lowering(
    patches: Patches, on_code: Callable[[ModuleType, Sources | None], None]
) -> list[ImportHook]:
    """Call `on_code` with the Python module that Inductor writes for each graph.

    A cached graph has lost its sources, so the two graph caches are bypassed. Inductor then writes
    the same code again, and still takes the compiled kernels from the kernel cache.
    """

    def patch(lowering: ModuleType) -> None:
        original = lowering.GraphLowering.compile_to_module

        def compile_to_module(graph: Any) -> Any:
            code = original(graph)
            sources = None
            # If a later PyTorch differs here, the model must still compile. The report warns.
            with contextlib.suppress(AttributeError, TypeError, KeyError, ValueError):
                sources = _find_sources(graph)
            on_code(code, sources)
            return code

        patches.add(lowering.GraphLowering, "compile_to_module", compile_to_module)

    def patch_patterns(matcher: ModuleType) -> None:
        for kind in matcher.PatternEntry.__subclasses__():
            patches.add(kind, "apply", _recording_parts(kind.apply))

    def patch_compiler(compiler: ModuleType) -> None:
        for name in ("compile_fx", "_compile_fx_inner"):  # A backward graph calls only the second.
            if hasattr(compiler, name):
                patches.add(compiler, name, _caches_bypassed()(getattr(compiler, name)))

    return [
        ImportHook("torch._inductor.graph", patch),
        ImportHook("torch._inductor.pattern_matcher", patch_patterns),
        ImportHook("torch._inductor.compile_fx", patch_compiler),
    ]


def loaded_code() -> list[ModuleType]:
    """The Python modules that Inductor has written for graphs, in this process."""
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    return [code for code in getattr(cache, "modules", ()) if hasattr(code, "call")]


@contextlib.contextmanager
def _caches_bypassed() -> Iterator[None]:
    """Only for one compilation, so that the user's code sees and keeps its own settings."""
    with contextlib.ExitStack() as stack:
        for module, switches in GRAPH_CACHES.items():
            settings = importlib.import_module(module)
            known = [switch for switch in switches if hasattr(settings, switch)]
            stack.enter_context(settings.patch(dict.fromkeys(known, False)))
        yield


def _parts(node: Any) -> list[Any]:
    return node.meta.get(PARTS) or [node]


def _recording_parts(apply: Callable[..., Any]) -> Callable[..., Any]:
    """Record all the nodes that a pattern replaces. PyTorch keeps the metadata of only one of them,
    so a fused convolution could be mistaken for its ReLU."""

    def apply_and_record(entry: Any, match: Any, graph: Any, last: Any) -> Any:
        matched = sorted(node for node in match.nodes if node.op == "call_function")
        created = []
        create_node = graph.create_node

        def create_and_record(*args: Any, **kwargs: Any) -> Any:
            created.append(create_node(*args, **kwargs))
            return created[-1]

        with mock.patch.object(graph, "create_node", create_and_record):
            result = apply(entry, match, graph, last)
        replaced = [part for node in matched if not node.users for part in _parts(node)]
        calls = [node for node in created if node.op == "call_function"]
        for node in calls:
            is_main = len(calls) == 1 or PRODUCT.search(node.name)
            node.meta[PARTS] = replaced if is_main else []
        return result

    return apply_and_record


def _find_sources(graph: Any) -> Sources:
    # A node names its modules by their id(), and we may never have seen them called.
    everything = gc.get_objects()
    modules = {str(id(one)): ref(one) for one in everything if issubclass(type(one), nn.Module)}
    sources = Sources()
    origins_of_node: dict[Any, range] = {}
    for place, node in enumerate(graph.module.graph.nodes):
        if node.op == "call_function":
            first = len(sources.origins)
            parts = [_describe(part, place, modules) for part in _parts(node)]
            # What was added after an export, such as a quantisation, is in no module.
            sources.origins += [part for part in parts if part.exported_path] or parts
            origins_of_node[node] = range(first, len(sources.origins))
    for scheduled in graph.scheduler.nodes:
        steps = [step for step in scheduled.get_nodes() if _does_work(step)]
        nodes = {node for step in steps for node in step.node.origins}
        origins = sorted(origin for node in nodes for origin in origins_of_node.get(node, ()))
        for step in steps:
            buffers = list(step.get_buffer_names())
            sources.origins_of_buffer.update(dict.fromkeys(buffers, origins))
            if buffers and (function := getattr(step.node, "python_kernel_name", None)):
                sources.library_calls.append((function, buffers[0]))
    return sources


def _does_work(step: Any) -> bool:
    kinds = {type(step).__name__, type(step.node).__name__}
    return not kinds & {"NopKernelSchedulerNode", "MultiOutput"}


def _describe(node: Any, place: int, modules: dict[str, ref[nn.Module]]) -> Origin:
    op = getattr(node.target, "overloadpacket", node.target).__name__
    is_view = getattr(node.target, "is_view", False) or op == "getitem"
    inputs = [] if op in LOOK_UPS else node.all_input_nodes
    sizes = [size for one in (node, *inputs) for size in _sizes(one.meta.get("val"))]
    origin = Origin(node.name, op, 0 if is_view else max(sizes, default=0), place)
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    for key, (path, kind) in stack.items():
        if isinstance(kind, str):  # An export keeps only the name of the class.
            origin.exported_path, origin.exported_type = path, kind.rpartition(".")[2]
        elif (module := modules.get(key.partition("@")[0])) is not None:  # "id@1": a second call.
            origin.modules.append(module)
    return origin


def _sizes(value: Any) -> Iterator[int]:
    if isinstance(value, (list, tuple)):
        for member in value:
            yield from _sizes(member)
    elif isinstance(value, torch.Tensor):
        # int() of a symbolic size would make the compiled code depend on its value.
        elements: Any = value.numel()
        yield elements if isinstance(elements, int) else int(elements.node.hint or 0)
