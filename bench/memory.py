"""Are the figures for memory right? Each is set beside a count that has nothing of layerprof in it.

For ONNX that is a bare C++ program, which asks ONNX Runtime's allocator. For PyTorch it is a mode
that sees each operator's results.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import huggingface_hub
import onnx
import torch
import transformers
from turns import print_heading, print_row

import layerprof

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "python"))

import export
import pretrained
from memory_count import count_step, size_of  # type: ignore[import-not-found]

ROOT = Path(__file__).resolve().parents[1]
THREADS = "2"
LAYERPROF = Path(sys.executable).parent / "layerprof"
# A new process starts with its parent's peak, so the commands are started by a small one.
MEASURE = """import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(usage.ru_maxrss * 1024, file=sys.stderr)
sys.exit(status != 0)"""


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f}"


def build_bare_session(folder: Path) -> Path:
    tools = ROOT / ".env" / "build"
    compiler = next(tools.glob("bin/*-linux-gnu-g++"))
    headers, libraries = tools / "include/onnxruntime/core/session", tools / "lib"
    flags = [f"-I{headers}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lonnxruntime"]
    source = ROOT / "bench" / "bare_session.cpp"
    subprocess.run([compiler, "-std=c++20", source, *flags, "-o", folder / "bare"], check=True)
    return folder / "bare"


def run_measured(*command: Any) -> tuple[str, int]:
    """Its output, and the most memory that it had resident. Both sides use the same runtime."""
    finished = subprocess.run(
        [sys.executable, "-c", MEASURE, *command],
        capture_output=True,
        text=True,
        check=True,
        env={**os.environ, "LAYERPROF_ORT_LIBRARY": ""},
    )
    return finished.stdout, int(finished.stderr.split()[-1])


def compare_onnx(bare: Path, name: str, model: Path, *flags: str) -> None:
    text, ours = run_measured(
        LAYERPROF, "run", model, "--threads", THREADS, "--format=json", *flags
    )
    (result,) = json.loads(text)["results"]
    shapes = [f"{key}={'x'.join(map(str, shape))}" for key, shape in result["inputs"].items()]
    text, theirs = run_measured(bare, model, THREADS, *shapes)
    arena = {key: int(value) for key, value in map(str.split, text.splitlines())}
    rise = arena["ran.MaxInUse"] - arena["loaded.InUse"]
    # The arena has only the weights that are packed. The tables of look-ups and the filters of
    # convolutions lie outside it.
    graph = onnx.load(model).graph
    unpacked = {
        key for node in graph.node if node.op_type in ("Conv", "Gather") for key in node.input
    }
    outside = sum(len(weight.raw_data) for weight in graph.initializer if weight.name in unpacked)
    expected = arena["ran.MaxInUse"] + outside
    memory = result["memory"]
    print_row(
        name,
        megabytes(memory["peak_bytes"]),
        f"{memory['peak_bytes'] / expected:.3f}",
        f"{(memory['peak_bytes'] - memory['other_bytes']) / expected:.3f}",
        megabytes(rise),
        megabytes(memory["other_bytes"]),
        f"{ours / theirs:.2f}",
    )


def print_forecast(
    name: str, small: list[dict[str, Any]], size: int, large: dict[str, Any]
) -> None:
    forecast = next(result["forecast"] for result in small if result["forecast"])
    expected = {point["size"]: point["peak_bytes"] for point in forecast["points"]}[size]
    real = large["memory"]["peak_bytes"]
    print_row(name, megabytes(expected), megabytes(real), f"{expected / real:.3f}")


def forecast_onnx(name: str, model: Path, shape: tuple[int, ...]) -> None:
    def results(*batches: int) -> Any:
        shapes = [(batch, *shape) for batch in batches]
        return layerprof.run(model, shapes=shapes, runs=1, warmup=1).to_dict()["results"]

    print_forecast(f"{name}, batch 32", results(1, 2, 4), 32, results(32)[0])


def forecast_generation(name: str, folder: Path) -> None:
    small, large = (
        layerprof.run(folder, prompt=prompts, generate=2, runs=1, warmup=0).to_dict()["results"]
        for prompts in ([64, 128, 256], [2048])
    )
    for place, phase in enumerate(("prefill", "decode")):
        print_forecast(f"{name}, {phase} at 2048", small[place::2], 2048, large[place])


class DistilBert:
    def __init__(self) -> None:
        load = transformers.AutoModelForSequenceClassification.from_pretrained
        self.model = load("distilbert/distilbert-base-uncased").train()
        self.optimizer = torch.optim.AdamW(self.model.parameters())

    @staticmethod
    def inputs(batch: int) -> dict[str, torch.Tensor]:
        return {"input_ids": torch.randint(30000, (batch, 128)), "labels": torch.ones(batch).long()}

    def report(self, batch: int) -> layerprof.Report:
        inputs = self.inputs(batch)
        return layerprof.profile(self.model, inputs, optimizer=self.optimizer, runs=1, warmup=0)

    def forecast(self, folder: Path) -> None:
        for batch in (1, 2, 4):
            self.report(batch).save(folder / f"{batch}.lprof")
        small = layerprof.load(*sorted(folder.glob("*.lprof"))).to_dict()["results"]
        (large,) = self.report(32).to_dict()["results"]
        print_forecast("DistilBERT with AdamW, batch 32", small, 32, large)

    def compare(self, name: str, batch: int) -> Any:
        (result,) = self.report(batch).to_dict()["results"]
        memory, model = result["memory"], self.model
        weights = size_of(model.parameters())
        state = 2 * weights + 4 * len(list(model.parameters()))  # A step counter for each.
        counted = count_step(model, lambda: model(**self.inputs(batch)).loss)["activations"]
        is_in_optimizer = result["peak"]["layer"] == "(optimizer)"
        print_row(
            name,
            megabytes(memory["peak_bytes"]),
            f"{memory['weights_bytes'] - weights - size_of(model.buffers())} B",
            f"{memory['optimizer_bytes'] - state} B",
            f"{memory['gradients_bytes'] - weights} B" if is_in_optimizer else "",
            "" if is_in_optimizer else f"{memory['activations_bytes'] / counted:.3f}",
        )
        return result


def main() -> None:
    resnet = ROOT / "models" / "resnet50.onnx"
    resnet = resnet if resnet.exists() else export.export("resnet50", resnet.parent)
    minilm = Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    smollm2 = pretrained.export("smollm2")
    decoder = smollm2 / "model.onnx"
    with tempfile.TemporaryDirectory() as temporary:
        bare = build_bare_session(Path(temporary))
        print_heading(
            "Model", "Peak, MB", "Over the allocator's", "Without `other`", "Arena's rise, MB",
            "`other`, MB", "Resident, over a bare run",
        )  # fmt: skip
        compare_onnx(bare, "ResNet-50, batch 1", resnet)
        compare_onnx(bare, "ResNet-50, batch 16", resnet, "--dim=batch=16")
        compare_onnx(bare, "MiniLM, 1x128", minilm)
        compare_onnx(bare, "MiniLM, 8x256", minilm, "--shape=8x256")
        lengths = ("--dim=sequence_length=256", "--dim=past_sequence_length=0")
        compare_onnx(bare, "SmolLM2, 256 tokens", decoder, *lengths)

        print()
        print_heading("Forecast for", "Forecast, MB", "Measured, MB", "Ratio")
        forecast_onnx("ResNet-50", resnet, (3, 224, 224))
        forecast_onnx("MiniLM", minilm, (128,))
        forecast_generation("SmolLM2", smollm2)
        training = DistilBert()
        training.forecast(Path(temporary))

    print()
    print_heading("DistilBERT", "Peak, MB", "Weights", "Optimizer", "Gradients", "Activations")
    training.compare("Batch 1", 1)
    before = training.compare("Batch 64", 64)
    training.model.gradient_checkpointing_enable()
    after = training.compare("Batch 64, checkpointed", 64)
    (said,) = (one["bytes"] for one in before["findings"] if "checkpointing" in one["text"])
    saved = before["memory"]["peak_bytes"] - after["memory"]["peak_bytes"]
    print(
        f"\nCheckpointing was said to save {megabytes(said)} MB, and saved {megabytes(saved)} MB."
    )


if __name__ == "__main__":
    main()
