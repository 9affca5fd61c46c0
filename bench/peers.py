"""Opens a pretrained model in ONNX Runtime, the plugin and OpenVINO, with the same threads."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization

import layerprof

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "examples"))
import pretrained  # noqa: E402

Feeds = dict[str, np.ndarray]
Runner = Callable[[Feeds], Any]

TEXT = ROOT / "docs"  # Real English, for the models that read text.


def model_file(name: str, file: str = "model.onnx") -> Path:
    return pretrained.export(name) / file


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Feeds]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Feeds | None:
        return next(self.samples, None)


def quantised(path: Path, form: str, samples: list[Feeds]) -> Path:
    """The model in int8. `form` is "dynamic" or "static", perhaps followed by "-per-channel"."""
    target = ROOT / "build" / "bench" / f"{path.parent.name}.{form}.onnx"
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        return target
    per_channel = form.endswith("-per-channel")
    # A mask's huge values would ruin the range of any other operator of a model that reads text.
    operators = ["MatMul"] if form.startswith("dynamic") or "input_ids" in samples[0] else None
    if form.startswith("static"):
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            path,
            target,
            Calibration(samples),
            per_channel=per_channel,
            activation_type=unsigned,
            op_types_to_quantize=operators,
        )
    else:
        quantization.quantize_dynamic(path, target, operators, per_channel=per_channel)
    return target


def open_session(
    path: Path, threads: int, *, plugin: bool, keeps_spinning: bool = False, **options: Any
) -> Any:
    """Unless it `keeps_spinning`, its idle threads leave the cores to other sessions at once."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    settings.add_session_config_entry("session.force_spinning_stop", str(int(not keeps_spinning)))
    if plugin:
        return layerprof.inference_session(path, settings, **options)
    return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])


def open_onnx(path: Path, threads: int, *, plugin: bool, **options: Any) -> Runner:
    session = open_session(path, threads, plugin=plugin, **options)
    return lambda feeds: session.run(None, feeds)[0]


def open_openvino(path: Path, threads: int, feeds: Feeds, precision: str = "f32") -> Runner | None:
    """None if OpenVINO cannot run the model."""
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    try:
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        request.infer(feeds)
    except RuntimeError as failure:
        print(f"{path}: OpenVINO is left out: {str(failure)[-200:]}", file=sys.stderr)
        return None
    return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


def english_tokens(repository: str) -> np.ndarray:
    import transformers

    text = " ".join(page.read_text() for page in sorted(TEXT.glob("*.md")))
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, model_max_length=len(text))
    return np.array(tokenizer(text)["input_ids"], np.int64)


def text_feeds(tokens: np.ndarray, batch: int, length: int, start: int = 0) -> Feeds:
    ids = tokens[start : start + batch * length].reshape(batch, length)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    difference = np.asarray(actual, np.float64) - expected
    return float(np.linalg.norm(difference) / np.linalg.norm(expected))


def parse_arguments(description: str | None, cases: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", default=cases, help=" ".join(cases))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=6, help="to measure each row")
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 and VNNI from all sides")
    parser.add_argument("--no-peers", action="store_true", help="time only ONNX Runtime beside us")
    arguments = parser.parse_args()
    if arguments.avx2:
        restart_with_avx2_alone()
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = found[1] if found else platform.machine()
    limit = ", limited to AVX2" if arguments.avx2 else ""
    print(f"{processor}{limit}. ONNX Runtime {onnxruntime.__version__}.\n")
    return arguments


def restart_with_avx2_alone() -> None:
    library = ROOT / "build" / "bench" / "avx2_alone.so"
    if os.environ.get("LD_PRELOAD") == str(library):
        return
    library.parent.mkdir(parents=True, exist_ok=True)
    (compiler,) = (ROOT / ".env" / "build" / "bin").glob("*-linux-gnu-g++")
    source = Path(__file__).with_name("avx2_alone.cpp")
    subprocess.run([compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
    os.execve(
        sys.executable, [sys.executable, *sys.argv], {**os.environ, "LD_PRELOAD": str(library)}
    )
