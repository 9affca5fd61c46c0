"""Export the reference networks to ONNX, and check each export against PyTorch.

    python examples/export.py espcn resnet18 resnet50_int8 --to models
    layerprof run models/resnet18.onnx

A name is `espcn`, `edvr`, `wavelet` or any of torchvision's classifiers. Ending it in `_int8`
quantises the model, and in `_dynamo` uses PyTorch's newer exporter in place of the TorchScript one.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it as it loads.

import networks
import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization

DEFAULT_NAMES = ("espcn", "resnet18", "resnet50_int8")

# The dynamic axes of each network's inputs. Networks that are not listed have only a dynamic batch.
DYNAMIC_AXES = {
    "espcn": {"input": {0: "batch", 2: "height", 3: "width"}},
    "edvr": {"input": {0: "batch", 3: "height", 4: "width"}},
    "wavelet": {name: {0: "batch"} for name in ("lowpass", "bands1", "bands2")},
}


def deform_conv(graph: Any, *arguments: Any) -> Any:
    """torchvision's operator as ONNX's DeformConv, which neither exporter knows."""
    features, weight, offsets, mask, bias = arguments[:5]
    sizes = [int(constant.node().t("value")) for constant in arguments[5:13]]
    convolution = graph.op(
        "DeformConv",
        *(features, weight, offsets, bias, mask),
        strides_i=sizes[0:2],
        pads_i=sizes[2:4] * 2,
        dilations_i=sizes[4:6],
        group_i=sizes[6],
        offset_group_i=sizes[7],
    )
    return convolution.setType(
        features.type().with_sizes([None, weight.type().sizes()[0], None, None])
    )


def export_float(name: str, path: Path, *, dynamo: bool) -> dict[str, np.ndarray]:
    """Write the float32 model to `path`, and return inputs that suit it."""
    # A batch of two, because the newer exporter treats a size of one as a constant.
    model, examples = networks.build(name, batch=2 if dynamo else 1)
    dynamic_axes = DYNAMIC_AXES.get(name, {"input": {0: "batch"}})
    torch.onnx.utils.register_custom_op_symbolic("torchvision::deform_conv2d", deform_conv, 19)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            examples,
            path,
            input_names=list(dynamic_axes),
            output_names=["output"],
            dynamic_axes=None if dynamo else dynamic_axes,
            dynamic_shapes=tuple(dynamic_axes.values()) if dynamo else None,
            dynamo=dynamo,
            external_data=False,
            opset_version=19 if name == "edvr" else 18,
            verbose=False,
        )
        feeds = {key: example[:1].numpy() for key, example in zip(dynamic_axes, examples)}
        check(path, feeds, expected=model(*(example[:1] for example in examples)).numpy())
    return feeds


def check(path: Path, feeds: dict[str, np.ndarray], expected: np.ndarray) -> None:
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as refusal:
        onnx.checker.check_model(path, full_check=True)
        print(f"Valid, but not checked against PyTorch: {refusal}", file=sys.stderr)
        return
    (actual,) = session.run(None, feeds)
    error, largest = np.abs(actual - expected).max(), np.abs(expected).max()
    if not error <= 1e-3 * largest:
        raise RuntimeError(f"the export differs from PyTorch by {error:.2g}, in {largest:.2g}")


class OneExample(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: dict[str, np.ndarray]) -> None:
        self.feeds = iter([feeds])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def export(name: str, folder: Path) -> Path:
    """Write `folder/name.onnx`, atomically."""
    network = name.removesuffix("_int8").removesuffix("_dynamo")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "float.onnx")
        feeds = export_float(network, draft, dynamo="_dynamo" in name)
        if name.endswith("_int8"):
            float_model, draft = draft, Path(scratch, "int8.onnx")
            quantization.quantize_static(
                float_model,
                draft,
                OneExample(feeds),
                quant_format=quantization.QuantFormat.QDQ,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        return draft.replace(folder / f"{name}.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=DEFAULT_NAMES)
    parser.add_argument("--to", type=Path, default=Path("models"), help="default: models")
    arguments = parser.parse_args()
    for name in arguments.names:
        print(export(name, arguments.to))


if __name__ == "__main__":
    main()
