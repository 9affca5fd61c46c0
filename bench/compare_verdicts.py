"""How often `layerprof compare` is right about ResNet-18, with each profile in its own process.

A try is three profiles: two of the model, and one in which a 3x3 convolution has 30% more input
channels, which are zeros that a Pad node of another layer supplies.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
from wall_time import model_path

import layerprof

LAYER = "layer3.1.conv1"


def make_heavier(source: Path, target: Path) -> None:
    model = onnx.load(source)
    name = "/layer3/layer3.1/conv1/Conv"
    place, conv = next(pair for pair in enumerate(model.graph.node) if pair[1].name == name)
    weight = next(tensor for tensor in model.graph.initializer if tensor.name == conv.input[1])
    values = onnx.numpy_helper.to_array(weight)
    extra = 80  # Of 256, and a multiple of any vector's width.
    wider = np.concatenate([values, values[:, :extra]], axis=1)
    weight.CopyFrom(onnx.numpy_helper.from_array(wider, weight.name))
    pads = np.array([0, 0, 0, 0, 0, extra, 0, 0])
    model.graph.initializer.append(onnx.numpy_helper.from_array(pads, "pads"))
    pad = onnx.helper.make_node("Pad", [conv.input[0], "pads"], ["padded"], name="/padding/Pad")
    conv.input[0] = "padded"
    model.graph.node.insert(place, pad)
    del model.graph.value_info[:]
    onnx.save(model, target)


def changed(before: layerprof.Report, after: layerprof.Report) -> dict[str, str]:
    changes = layerprof.compare(before, after).to_dict()["changes"]
    return {change["path"]: change["verdict"] for change in changes if change["verdict"] != "same"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    parser.add_argument("--time", type=float, default=1.5, help="seconds for each profile")
    arguments = parser.parse_args()
    plain = model_path("resnet18")
    same = named = 0
    with tempfile.TemporaryDirectory() as folder:
        heavier = Path(folder, "heavier.onnx")
        make_heavier(plain, heavier)
        for _ in range(arguments.tries):
            first, second, third = (
                layerprof.run(path, time=arguments.time) for path in (plain, plain, heavier)
            )
            same += not changed(first, second)
            named += changed(first, third).get(LAYER) == "slower"
    print(f"Two profiles of one model: every row `same` in {same} of {arguments.tries} tries")
    print(f"One layer 31% heavier: named in {named} of {arguments.tries} tries")


if __name__ == "__main__":
    main()
