"""`layerprof run` and `layerprof tune`, as functions."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, SupportsIndex, Union

from layerprof import _program
from layerprof._program import StrPath
from layerprof._report import Report, real_paths

Sizes = Union[str, Sequence[int]]
Shape = Union[Sizes, Mapping[str, Sizes]]


def _listed(values: Any) -> list[Any]:
    """Accepts None, one value or several, and returns a list."""
    if values is None:
        return []
    is_single = isinstance(values, (str, os.PathLike, Mapping)) or not isinstance(values, Iterable)
    return [values] if is_single else list(values)


def _spell(shape: Shape) -> str:
    if isinstance(shape, Mapping):
        return ",".join(f"{name}={_spell(sizes)}" for name, sizes in shape.items())
    return shape if isinstance(shape, str) else f"({', '.join(map(str, shape))})"


def run(
    model: StrPath | Sequence[StrPath] | None = None,
    shapes: Sequence[Shape] | Shape | None = None,
    backends: Sequence[str] | str | None = None,
    *,
    demo: bool = False,
    prompt: int | Iterable[int] | None = None,
    generate: int | None = None,
    dims: Mapping[str, int | Iterable[int]] | None = None,
    inputs: Mapping[str, StrPath] | StrPath | None = None,
    threads: int | None = None,
    warmup: int | None = None,
    runs: int | None = None,
    time: float | None = None,
    fuse: bool = True,
    plan: StrPath | None = None,
    precision: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    session_options: Mapping[str, object] | None = None,
    custom_ops: Sequence[StrPath] | StrPath | None = None,
) -> Report:
    """Measure an ONNX model or an exported folder, or with `demo=True` the built-in network.

    A list of models are timed in turns, and each is compared with the first.

    A decoder prefills `prompt` tokens, of which several lengths make a sweep, and then decodes for
    `generate` steps.

    Several `shapes`, or several sizes in `dims`, make a sweep. A shape is a tuple of sizes, or a
    dictionary of them by input name. `inputs` names .npy or .npz files, or a folder of samples on
    which the error of each later model or back end is measured. A shape that fails has an `error`
    in the report; if all do, or anything else goes wrong, `layerprof.Error` is raised.
    """
    return _measure("run", SimpleNamespace(**locals()))


def tune(
    model: StrPath | None = None,
    plan: StrPath | None = None,
    *,
    trials: int | None = None,
    max_error: float | None = None,
    **options: Any,
) -> Report:
    """Find the fastest kernel for each of a model's operators, and compare it with ONNX Runtime.

    The choices go to `plan`, by default the model's path ending in .plan, which is resumed if it
    exists. `options` are those of `run`, but `time` is for the whole job.

    With `max_error`, layers may lose precision while each output's relative L2 error stays within
    it. `inputs` must then be a folder of samples, an .npz each.
    """
    given = inspect.signature(run).bind(model, plan=plan, **options)
    given.apply_defaults()
    flags = [f"--trials={count}" for count in _listed(trials)]
    flags += [f"--max-error={limit}" for limit in _listed(max_error)]
    return _measure("tune", SimpleNamespace(**given.arguments), *flags)


def _measure(command: str, given: SimpleNamespace, *flags: str) -> Report:
    profile = _program.profile_from(command, [*flags, *_arguments(given)])
    if isinstance(given.inputs, Mapping):
        data = list(given.inputs.values())
    else:  # Each is FILE or INPUT=FILE.
        data = [os.fspath(text) for text in _listed(given.inputs)]
        data += [text.partition("=")[2] for text in data if "=" in text]
    models = _listed(given.model)
    files = [*models, given.plan, *data, *_listed(given.custom_ops)]
    for folder in (model for model in models if Path(model).is_dir()):
        files += [Path(folder, name) for name in ("config.json", "genai_config.json")]
    return Report(profile, files_read=real_paths(files))


def _arguments(given: SimpleNamespace) -> list[StrPath]:
    """The command line for the arguments of `run`."""
    shape_list = _listed(given.shapes)
    if shape_list and all(isinstance(size, SupportsIndex) for size in shape_list):
        shape_list = [shape_list]
    files = _listed(given.inputs)
    if isinstance(given.inputs, Mapping):
        files = [f"{name}={os.fspath(path)}" for name, path in given.inputs.items()]
    values: dict[str, Iterable[object]] = {
        "shape": map(_spell, shape_list),
        "dim": (f"{name}={_spell(_listed(sizes))}" for name, sizes in (given.dims or {}).items()),
        "prompt": [] if given.prompt is None else [",".join(map(str, _listed(given.prompt)))],
        "generate": _listed(given.generate),
        "input": files,
        "backend": _listed(given.backends),
        "threads": _listed(given.threads),
        "warmup": _listed(given.warmup),
        "runs": _listed(given.runs),
        "time": _listed(given.time),
        "plan": _listed(given.plan),
        "precision": _listed(given.precision),
        "provider-option": (
            f"{key}={value}" for key, value in (given.provider_options or {}).items()
        ),
        "session-option": (
            f"{key}={value}" for key, value in (given.session_options or {}).items()
        ),
        "custom-ops": _listed(given.custom_ops),
    }
    arguments: list[StrPath] = [
        f"--{flag}={value}" for flag, listed in values.items() for value in listed
    ]
    arguments += [
        flag for flag, is_set in (("--demo", given.demo), ("--no-fuse", not given.fuse)) if is_set
    ]
    if given.model is not None:
        arguments += ["--", *_listed(given.model)]
    return arguments
