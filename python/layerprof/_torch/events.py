"""What `Profile.raw` returns, as torchprof did: the modules, and PyTorch's lists of events."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn


def walk_paths(model: nn.Module) -> Iterator[tuple[tuple[str, ...], nn.Module]]:
    """Each module with its path, which starts with the root's class name."""
    waiting: list[tuple[tuple[str, ...], nn.Module]] = [((model._get_name(),), model)]  # type: ignore[no-untyped-call]
    while waiting:
        path, module = waiting.pop()
        yield path, module
        waiting += reversed([((*path, name), child) for name, child in module.named_children()])


class _Event(torch.autograd.profiler_util.FunctionEvent):
    """Adds the old `cuda_*` attribute names, which scripts for torchprof use."""

    cuda_time_total = property(lambda event: event.device_time_total)
    self_cuda_time_total = property(lambda event: event.self_device_time_total)
    cuda_memory_usage = property(lambda event: event.device_memory_usage)
    self_cuda_memory_usage = property(lambda event: event.self_device_memory_usage)


def make_event_list(operators: list[dict[str, Any]], *, cuda: bool, memory: bool) -> Any:
    """The operators of one call, as `layerprof torch calls` lists them."""
    library: Any = torch.autograd.profiler_util
    make_event: Any = _Event
    device = "cuda" if cuda else None
    events = library.EventList(use_device=device, profile_memory=memory)
    for number, operator in enumerate(operators):
        event = make_event(
            id=number,
            name=operator["name"],
            thread=operator["thread"],
            start_us=operator["start_ns"] / 1000,
            end_us=(operator["start_ns"] + operator["duration_ns"]) / 1000,
            input_shapes=operator["input_shapes"],
            stack=[],
            use_device=device,
            cpu_memory_usage=operator["memory_bytes"],
            device_memory_usage=operator["device_memory_bytes"],
        )
        for kernel in operator["kernels"]:
            event.append_kernel(kernel["name"], kernel["device"], kernel["duration_ns"] / 1000)
        events.append(event)
    events._build_tree()
    return events
