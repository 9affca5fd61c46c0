"""Time single convolutions in the engine beside oneDNN.

oneDNN is PyTorch's copy, called as its compiler does: channels-last, weights packed beforehand, and
bias and ReLU fused. The engine's time is that of its own step, from a profile, so neither side pays
for a change of layout. The two take turns, and caches are warm on both sides.
"""

from __future__ import annotations

import argparse
import re
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import torch
import turns
from torch import nn

import layerprof

# Side, input channels, output channels, kernel, stride, groups.
LAYERS = (
    (224, 64, 64, 3, 1, 1),
    (56, 64, 64, 3, 1, 1),
    (28, 128, 128, 3, 1, 1),
    (14, 256, 256, 3, 1, 1),
    (7, 512, 512, 3, 1, 1),
    (56, 64, 128, 3, 2, 1),
    (224, 3, 64, 7, 2, 1),
    (56, 64, 256, 1, 1, 1),
    (14, 1024, 256, 1, 1, 1),
    (56, 144, 144, 3, 1, 144),
    (14, 512, 512, 3, 1, 32),
)
ROUNDS = 5
TURN_S = 0.1


def time_onednn(conv: nn.Conv2d, image: torch.Tensor) -> float:
    """The time of a call in milliseconds, over one turn."""
    geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
    image = image.contiguous(memory_format=torch.channels_last)
    onednn: Any = torch.ops.mkldnn
    weights = onednn._reorder_convolution_weight(conv.weight, *geometry, image.shape)
    times = []
    end = time.perf_counter() + 2 * TURN_S
    while (start := time.perf_counter()) < end:
        onednn._convolution_pointwise(image, weights, conv.bias, *geometry, "relu", [], "")
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[len(times) // 2 :])


def measure(layer: tuple[int, ...], threads: int, folder: Path) -> list[str]:
    side, inputs, outputs, kernel, stride, groups = layer
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
    image = torch.rand(1, inputs, side, side)
    path, plan = folder / "layer.onnx", folder / "layer.plan"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(nn.Sequential(conv, nn.ReLU()).eval(), (image,), path, dynamo=False)
    # Otherwise a single layer might be left to the runtime, as not worth two changes of layout.
    everything = {"claim": "everything"}
    layerprof.tune(path, plan, threads=threads, time=3, provider_options=everything)

    torch.set_num_threads(threads)
    theirs, ours = [], []
    for _ in range(ROUNDS):
        theirs.append(time_onednn(conv, image))
        time.sleep(turns.PAUSE_S)
        report = layerprof.run(
            path,
            None,
            "native",
            plan=plan,
            threads=threads,
            time=TURN_S,
            provider_options=everything,
        )
        step = next(
            node for node in report.to_dict()["results"][0]["nodes"] if node["op"] == "Conv"
        )
        ours.append(step["total_ms"])
    name = f"{side}x{side}, {inputs} to {outputs}, {kernel}x{kernel}"
    name += f", stride {stride}" * (stride > 1) + f", {groups} groups" * (groups > 1)
    return [
        *(name, str(threads), f"{statistics.median(theirs):.2f}", f"{statistics.median(ours):.2f}"),
        *(f"{turns.speed_up(theirs, ours):.2f}x", step["kernel"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    version = re.search(r"DNN v([\d.]+)", torch.__config__.show())
    print(f"oneDNN {version[1] if version else '(unknown version)'}\n")
    turns.print_heading("Layer", "Threads", "oneDNN, ms", "Engine, ms", "Speed-up", "Kernel")
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        for threads in arguments.threads:
            for layer in LAYERS:
                turns.print_row(*measure(layer, threads, Path(folder)))


if __name__ == "__main__":
    main()
