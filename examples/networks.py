"""The reference networks, as ordinary PyTorch modules with seeded random weights."""

from __future__ import annotations

import importlib
import warnings
from typing import Any

import edvr
import torch
import torchvision
import wavelet
from torch import nn


class ESPCN(nn.Module):
    """Efficient sub-pixel convolution (Shi et al., 2016): enlarges a grey image three times."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 64, 5, padding=2)
        self.relu1 = nn.ReLU()
        self.conv2 = nn.Conv2d(64, 64, 3, padding=1)
        self.relu2 = nn.ReLU()
        self.conv3 = nn.Conv2d(64, 32, 3, padding=1)
        self.relu3 = nn.ReLU()
        self.conv4 = nn.Conv2d(32, 9, 3, padding=1)
        self.pixel_shuffle = nn.PixelShuffle(3)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.relu1(self.conv1(image))
        features = self.relu2(self.conv2(features))
        features = self.relu3(self.conv3(features))
        enlarged: torch.Tensor = self.pixel_shuffle(self.conv4(features))
        return enlarged


def espcn() -> nn.Module:
    torch.manual_seed(0)
    return ESPCN().eval()


def classifier(name: str) -> nn.Module:
    """One of torchvision's image classifiers, such as "resnet18" or "mobilenet_v2".

    Untrained, some of them let their activations fade to nothing. One batch in training mode gives
    each batch norm real statistics, and the activations a trained network's scale.
    """
    torch.manual_seed(0)
    model: nn.Module = torchvision.models.get_model(name, weights=None)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.rand(2, 3, 224, 224))
    return model.eval()


def quantized_classifier(name: str) -> nn.Module:
    """A torchvision classifier, fused and quantised to int8 by PyTorch: static, per channel."""
    quantization: Any = torch.ao.quantization
    model: Any = torchvision.models.get_model(f"quantized_{name}", weights=None, quantize=False)
    model.load_state_dict(classifier(name).state_dict())
    model.eval().fuse_model()
    model.qconfig = quantization.get_default_qconfig(torch.backends.quantized.engine)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # PyTorch warns that this way to quantise is deprecated.
        quantization.prepare(model, inplace=True)(torch.rand(1, 3, 224, 224))
        quantized: nn.Module = quantization.convert(model)
    return quantized


def quantized_graph(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> nn.Module:
    """The model exported and quantised to int8 in the form that torch.compile takes."""
    steps = importlib.import_module("torch.ao.quantization.quantize_pt2e")
    x86 = importlib.import_module("torch.ao.quantization.quantizer.x86_inductor_quantizer")
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # PyTorch warns that these have moved to torchao.
        quantizer = x86.X86InductorQuantizer()
        quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
        observed = steps.prepare_pt2e(
            torch.export.export(model, inputs, strict=True).module(), quantizer
        )
        observed(*inputs)
        quantized: nn.Module = steps.convert_pt2e(observed)
    return quantized


def build(name: str, batch: int | None = None) -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    """A network and its inputs: `espcn`, `edvr`, `wavelet`, or a classifier, perhaps `_int8`."""
    torch.manual_seed(0)
    if name == "wavelet":
        return wavelet.InverseWavelet().eval(), wavelet.coefficients(batch or 10)
    if name == "edvr":
        return edvr.EDVR().eval(), (torch.rand(batch or 1, edvr.FRAMES, 3, 64, 64),)
    if name == "espcn":
        return espcn(), (torch.rand(batch or 1, 1, 224, 224),)
    make = quantized_classifier if name.endswith("_int8") else classifier
    return make(name.removesuffix("_int8")), (torch.rand(batch or 1, 3, 224, 224),)
