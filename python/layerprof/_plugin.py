"""The engine inside the user's own ONNX Runtime."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layerprof._program import NATIVE

if TYPE_CHECKING:
    import onnxruntime

PROVIDER = "LayerprofExecutionProvider"
OLDEST_RUNTIME = (1, 24)

# The entry of SessionOptions in which we note the provider options that we have set.
_SET_OPTIONS = "layerprof.provider_options"

_registering = threading.Lock()


def plugin_path() -> str:
    """The execution provider's library, which any language's ONNX Runtime can register."""
    return str(NATIVE / "lib" / "liblayerprof_ort_plugin.so")


def inference_session(
    model: str | os.PathLike[str] | bytes,
    sess_options: onnxruntime.SessionOptions | None = None,
    plan: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    **provider_options: object,
) -> onnxruntime.InferenceSession:
    """Open an ONNX Runtime session in which layerprof's engine runs the parts that it is good at.

    `plan` is a file from `layerprof tune`. One that is damaged, or was made for another processor
    or number of threads, gives a warning and the default kernels. The provider is added to
    `sess_options`, whose `intra_op_num_threads` sets the threads as usual. They can be used again:
    each call has its own provider options, and the defaults for the rest.

    `device` is "cpu", "cuda" or "cuda:1". A GPU takes `precision="tf32"`, the default, or "fp16".
    """
    runtime = _import_runtime()
    if plan is not None and not Path(plan).is_file():
        raise FileNotFoundError(f"there is no plan at {plan}; `layerprof tune` makes one")
    options = sess_options if sess_options is not None else runtime.SessionOptions()
    settings = {
        "plan": "" if plan is None else os.fspath(plan),
        "threads": options.intra_op_num_threads,
        "device": device,
        **provider_options,
    }
    _add_provider(runtime, options, {key: str(value) for key, value in settings.items()})
    # With its fallback on, the runtime would hide an error by going on without the provider.
    return runtime.InferenceSession(model, options, enable_fallback=False)


def _import_runtime() -> Any:
    needed = "ONNX Runtime {}.{} or later".format(*OLDEST_RUNTIME)
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {needed}: pip install onnxruntime") from error
    version = onnxruntime.__version__
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_RUNTIME:
        raise RuntimeError(f"this needs {needed}, and found {version}: pip install -U onnxruntime")
    return onnxruntime


def _devices(runtime: Any) -> list[Any]:
    def offered() -> list[Any]:
        return [device for device in runtime.get_ep_devices() if device.ep_name == PROVIDER]

    with _registering:
        if not offered():
            runtime.register_execution_provider_library(PROVIDER, plugin_path())
        return offered()[:1]


def _entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None


def _add_provider(runtime: Any, options: Any, settings: dict[str, str]) -> None:
    """Add the provider to `options`, or update it if they served an earlier session.

    SessionOptions cannot have a provider twice, or forget an entry. So the earlier session's
    settings are overwritten with empty values, which the provider ignores.
    """
    prefix = f"ep.{PROVIDER.lower()}."
    earlier = (_entry(options, _SET_OPTIONS) or "").split()
    if _entry(options, prefix + "device") is None:
        options.add_provider_for_devices(_devices(runtime), settings)
    entries = {
        prefix + key: value for key, value in (dict.fromkeys(earlier, "") | settings).items()
    }
    entries[_SET_OPTIONS] = " ".join(sorted({*earlier, *settings}))
    for key, value in entries.items():
        if _entry(options, key) != value:  # The runtime logs each entry that is overwritten.
            options.add_session_config_entry(key, value)
