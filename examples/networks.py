"""The reference networks, as ordinary PyTorch modules with seeded random weights."""

from __future__ import annotations

import torch
import torchvision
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
