"""Export the reference networks to ONNX, and check each export against PyTorch.

    python examples/export.py espcn resnet18 resnet50_int8 --to models
    layerprof run models/resnet18.onnx

A name is `espcn` or any of torchvision's classifiers. Ending it in `_int8` quantises the model, and
in `_dynamo` uses PyTorch's newer exporter in place of the TorchScript one.
"""

from __future__ import annotations

import argparse
import tempfile
import warnings
from pathlib import Path

import networks
import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization

DEFAULT_NAMES = ("espcn", "resnet18", "resnet50_int8")


def export_float(name: str, path: Path, *, dynamo: bool) -> torch.Tensor:
    """Write the float32 model to `path`, and return an input that suits it."""
    if name == "espcn":
        model, channels, axes = networks.espcn(), 1, {0: "batch", 2: "height", 3: "width"}
    else:
        model, channels, axes = networks.classifier(name), 3, {0: "batch"}
    # A batch of two, because the newer exporter takes a size of one for a constant.
    example = torch.rand(2, channels, 224, 224)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (example,),
            path,
            input_names=["input"],
            output_names=["output"],
            dynamic_axes=None if dynamo else {"input": axes},
            dynamic_shapes=(axes,) if dynamo else None,
            dynamo=dynamo,
            external_data=False,
            opset_version=18,
            verbose=False,
        )
    check_against_pytorch(model, example, path)
    return example[:1]


def check_against_pytorch(model: torch.nn.Module, example: torch.Tensor, path: Path) -> None:
    with torch.no_grad():
        expected = model(example).numpy()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (actual,) = session.run(None, {"input": example.numpy()})
    error, largest = np.abs(actual - expected).max(), np.abs(expected).max()
    if not error <= 1e-3 * largest:
        raise RuntimeError(f"the export differs from PyTorch by {error:.2g}, in {largest:.2g}")


class OneImage(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, image: torch.Tensor) -> None:
        self.feeds = iter([{"input": image.numpy()}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def export(name: str, folder: Path) -> Path:
    """Write `folder/name.onnx`, whole or not at all."""
    network = name.removesuffix("_int8").removesuffix("_dynamo")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, "float.onnx")
        example = export_float(network, draft, dynamo="_dynamo" in name)
        if name.endswith("_int8"):
            float_model, draft = draft, Path(scratch, "int8.onnx")
            quantization.quantize_static(
                float_model,
                draft,
                OneImage(example),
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
