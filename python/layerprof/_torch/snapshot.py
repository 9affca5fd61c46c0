"""Saves and restores everything that running a model can change."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn

from layerprof._program import TemporaryFolder

MOST_BYTES_IN_MEMORY = 1 << 30  # A larger copy goes to a file, so that the model still fits.


def named_tensors(value: object, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """All the tensors in any nesting of lists, tuples, mappings and data classes."""
    if isinstance(value, torch.Tensor):
        yield name, value
        return
    members: Mapping[Any, object] = {}
    if isinstance(value, Mapping):
        members = value
    elif isinstance(value, (list, tuple)):
        members = dict(enumerate(value))
    elif dataclasses.is_dataclass(value):
        members = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for key, member in members.items():
        yield from named_tensors(member, f"{name}.{key}" if name else str(key))


@contextlib.contextmanager
def _values_kept(tensors: list[torch.Tensor]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # `.data` leaves a tensor's version alone, which a pending backward pass may check.
        views = [tensor.data for tensor in tensors]
        if sum(view.numel() * view.element_size() for view in views) <= MOST_BYTES_IN_MEMORY:
            copies = [view.to("cpu", copy=True) for view in views]
        else:
            file = stack.enter_context(TemporaryFolder()) / "weights.pt"
            torch.save(views, file)
            copies = torch.load(file, "cpu", weights_only=False, mmap=True)
        try:
            yield
        finally:
            for tensor, view, values in zip(tensors, views, copies):
                with torch.inference_mode(view.is_inference()), torch.no_grad():
                    _restore(tensor, view, values)


def _restore(tensor: torch.Tensor, view: torch.Tensor, values: torch.Tensor) -> None:
    if tensor.shape != view.shape or (_is_dense(tensor) and tensor.data_ptr() != view.data_ptr()):
        tensor.data = view
    # Only changed tensors are written: the others may be read-only, or expanded views.
    if not (_is_dense(view) and torch.equal(view, values.to(view.device))):
        view.copy_(values)


def _is_dense(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) in (torch.Tensor, nn.Parameter)
    return is_plain and tensor.layout == torch.strided


@contextlib.contextmanager
def _randomness_kept(devices: list[int]) -> Iterator[None]:
    numpy = sys.modules.get("numpy")
    python_state, numpy_state = random.getstate(), numpy and numpy.random.get_state()
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        if numpy:
            numpy.random.set_state(numpy_state)


@contextlib.contextmanager
def _entries_kept(dictionaries: list[dict[Any, Any]]) -> Iterator[None]:
    copies = [dict(dictionary) for dictionary in dictionaries]
    try:
        yield
    finally:
        for dictionary, entries in zip(dictionaries, copies):
            for key in dictionary.keys() - entries.keys():
                del dictionary[key]
            dictionary.update(entries)


def is_lazy(module: nn.Module) -> bool:
    own = (*module.parameters(recurse=False), *module.buffers(recurse=False))
    return any(map(nn.parameter.is_lazy, own))


@contextlib.contextmanager
def state_kept(
    model: nn.Module, inputs: object, optimizer: torch.optim.Optimizer | None
) -> Iterator[list[torch.Tensor]]:
    """Yields the tensors that can get a gradient. A lazy module stays as its first call made it."""
    groups = optimizer.param_groups if optimizer else []
    found = (
        *model.parameters(),
        *model.buffers(),
        *(tensor for _, tensor in named_tensors([inputs, groups])),
    )
    tensors = [
        one for one in {id(one): one for one in found}.values() if not nn.parameter.is_lazy(one)
    ]
    gradients = [(one, one.grad) for one in tensors if one.is_leaf and one.requires_grad]
    devices = sorted({tensor.device.index for tensor in tensors if tensor.is_cuda})
    copyable = [one for one in tensors if not (one.is_meta or one.is_mkldnn or one.is_nested)]
    # A module may reassign an attribute, such as a flag or a length that goes with its tensors.
    names: list[dict[Any, Any]] = [
        entries
        for module in model.modules()
        if not is_lazy(module)
        for entries in (vars(module), module._parameters, module._buffers, module._modules)
        if isinstance(entries, dict)
    ]
    names += [optimizer.state, *groups] if optimizer else []

    with _values_kept(copyable), _entries_kept(names), _randomness_kept(devices):
        if optimizer:
            optimizer.state.update(
                {key: copy.deepcopy(old) for key, old in optimizer.state.items()}
            )
        try:
            yield [tensor for tensor, _ in gradients]
        finally:
            for tensor, gradient in gradients:
                tensor.grad = gradient
