"""The inverse dual-tree complex wavelet transform of two levels, with Kingsbury's filters."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

HEIGHT, WIDTH = 2, 3

# near_sym_a, for the first level, and qshift_a, for the second.
NEAR_SYMMETRIC_LOW = (
    -0.0107142857, -0.0535714286, 0.2607142857, 0.6071428571, 0.2607142857, -0.0535714286,
    -0.0107142857,
)  # fmt: skip
NEAR_SYMMETRIC_HIGH = (-0.05, -0.25, 0.6, -0.25, -0.05)
QUARTER_SHIFT_LOW = (
    0.0511304053, -0.0139753702, -0.1098360517, 0.2638395611, 0.7666284678, 0.5636557101,
    0.0008736227, -0.1002312195, -0.0016896813, -0.0061818819,
)  # fmt: skip


class MirrorPad(nn.Module):
    """Extends one axis by its mirror image, with the edge sample repeated.

    No padding mode repeats that sample, so it is done by index, which can cost more than a filter.
    """

    places: Tensor

    def __init__(self, axis: int, length: int, reach: int) -> None:
        super().__init__()
        self.axis = axis
        places = torch.arange(-reach, length + reach) % (2 * length)
        self.register_buffer("places", torch.minimum(places, 2 * length - 1 - places))

    def forward(self, image: Tensor) -> Tensor:
        return image[:, :, self.places] if self.axis == HEIGHT else image[:, :, :, self.places]


class Filter(nn.Module):
    """Filters each channel along one axis, and interleaves the results of `taps`' rows."""

    weight: Tensor

    def __init__(self, taps: Tensor, axis: int, channels: int, length: int) -> None:
        super().__init__()
        self.axis, self.channels, self.phases = axis, channels, len(taps)
        step = max(self.phases // 2, 1)
        self.stride = (step, 1) if axis == HEIGHT else (1, step)
        self.pad = MirrorPad(axis, length, reach=(taps.shape[1] - step) // 2)
        weight = taps.repeat(channels, 1)[:, None]
        self.register_buffer("weight", weight.unsqueeze(HEIGHT + WIDTH - axis))

    def forward(self, image: Tensor) -> Tensor:
        phases = functional.conv2d(
            self.pad(image), self.weight, stride=self.stride, groups=self.channels
        )
        if self.phases == 1:
            return phases
        phases = phases.reshape(-1, self.channels, self.phases, *phases.shape[2:])
        order = (0, 1, 3, 2, 4) if self.axis == HEIGHT else (0, 1, 3, 4, 2)
        return phases.permute(order).flatten(self.axis, self.axis + 1)


def doubling_taps(first: Tensor, second: Tensor, *, is_high: bool) -> Tensor:
    """Four rows of ten taps, which make four samples of every two."""
    taps = torch.zeros(4, 10)
    for phase in range(4):
        tree = second if phase % 2 else first
        taps[phase, (phase + is_high) % 2 :: 2] = tree[phase // 2 :: 2].flip(0)
    return taps


def to_real(first: Tensor, second: Tensor) -> Tensor:
    """A real image of twice the size, from two orientations' complex coefficients."""
    top = first + second
    bottom = torch.stack([first[..., 1] - second[..., 1], second[..., 0] - first[..., 0]], dim=-1)
    return torch.stack([top.flatten(3), bottom.flatten(3)], dim=3).flatten(2, 3) / math.sqrt(2)


class Level(nn.Module):
    def __init__(self, low: Tensor, high: Tensor, channels: int, size: int) -> None:
        super().__init__()
        self.column_low = Filter(low, HEIGHT, channels, size)
        self.column_high = Filter(high, HEIGHT, channels, size)
        self.row_low = Filter(low, WIDTH, channels, size)
        self.row_high = Filter(high, WIDTH, channels, size)

    def forward(self, lowpass: Tensor, bands: Tensor) -> Tensor:
        low_high, high_low, high_high = (
            to_real(bands[:, :, first], bands[:, :, 5 - first]) for first in (0, 2, 1)
        )
        high = self.column_high(high_high) + self.column_low(high_low)
        low = self.column_high(low_high) + self.column_low(lowpass)
        image: Tensor = self.row_high(high) + self.row_low(low)
        return image


class InverseWavelet(nn.Module):
    """Rebuilds [batch, channels, size, size] from a lowpass image and six bands for each level."""

    def __init__(self, channels: int = 10, size: int = 128) -> None:
        super().__init__()
        low = torch.tensor(QUARTER_SHIFT_LOW)
        high = low * torch.tensor([-1.0, 1.0] * 5)
        self.level2 = Level(
            doubling_taps(low, low.flip(0), is_high=False),
            doubling_taps(high.flip(0), high, is_high=True),
            channels,
            size // 2,
        )
        self.level1 = Level(
            torch.tensor([NEAR_SYMMETRIC_LOW]), torch.tensor([NEAR_SYMMETRIC_HIGH]), channels, size
        )

    def forward(self, lowpass: Tensor, bands1: Tensor, bands2: Tensor) -> Tensor:
        image: Tensor = self.level1(self.level2(lowpass, bands2), bands1)
        return image


def coefficients(batch: int = 10, channels: int = 10, size: int = 128) -> tuple[Tensor, ...]:
    """Random input for `InverseWavelet(channels, size)`."""
    return (
        torch.randn(batch, channels, size // 2, size // 2),
        torch.randn(batch, channels, 6, size // 2, size // 2, 2),
        torch.randn(batch, channels, 6, size // 4, size // 4, 2),
    )
