"""EDVR (Wang et al., 2019): enlarges the centre of five video frames four times."""

from __future__ import annotations

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional

FEATURES = 64
FRAMES = 5
CENTRE = FRAMES // 2
OFFSET_GROUPS = 8
TAPS = 9


def conv(
    inputs: int = FEATURES, outputs: int = FEATURES, size: int = 3, stride: int = 1
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2)


def leaky(features: Tensor) -> Tensor:
    return functional.leaky_relu(features, 0.1)


def enlarge(features: Tensor, times: int = 2) -> Tensor:
    return functional.interpolate(features, scale_factor=times, mode="bilinear")


def join(*features: Tensor) -> Tensor:
    return torch.cat(features, dim=1)


def both_pools(features: Tensor) -> Tensor:
    return join(functional.max_pool2d(features, 3, 2, 1), functional.avg_pool2d(features, 3, 2, 1))


class ResidualBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = conv()
        self.conv2 = conv()

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.conv2(functional.relu(self.conv1(features)))
        return features + residual


def residual_blocks(count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock() for _ in range(count)))


class PreDeblur(nn.Module):
    """A pyramid of three levels that sharpens each frame by itself."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_first = conv(3)
        self.deblur_L2_conv = conv(stride=2)
        self.deblur_L3_conv = conv(stride=2)
        self.RB_L3_1 = ResidualBlock()
        self.RB_L2_1 = ResidualBlock()
        self.RB_L2_2 = ResidualBlock()
        self.RB_L1_1 = ResidualBlock()
        self.RB_L1_2 = ResidualBlock()
        self.RB_L1_3 = ResidualBlock()
        self.RB_L1_4 = ResidualBlock()
        self.RB_L1_5 = ResidualBlock()

    def forward(self, frames: Tensor) -> Tensor:
        full = leaky(self.conv_first(frames))
        half = leaky(self.deblur_L2_conv(full))
        quarter = self.RB_L3_1(leaky(self.deblur_L3_conv(half)))
        half = self.RB_L2_2(self.RB_L2_1(half) + enlarge(quarter))
        full = self.RB_L1_2(self.RB_L1_1(full)) + enlarge(half)
        sharp: Tensor = self.RB_L1_5(self.RB_L1_4(self.RB_L1_3(full)))
        return sharp


class DeformablePack(nn.Module):
    """A modulated deformable convolution, with the convolution that computes its offsets.

    The deformable one is this module's own work: a profiler that sees only leaves misses it.
    """

    def __init__(self) -> None:
        super().__init__()
        plain = conv()
        self.weight, self.bias = plain.weight, plain.bias
        self.conv_offset_mask = conv(outputs=3 * OFFSET_GROUPS * TAPS)

    def forward(self, features: Tensor, guide: Tensor) -> Tensor:
        samples = self.conv_offset_mask(guide)
        offsets, mask = samples.split(2 * OFFSET_GROUPS * TAPS, dim=1)
        moved: Tensor = torchvision.ops.deform_conv2d(
            features, offsets, self.weight, self.bias, padding=(1, 1), mask=mask.sigmoid()
        )
        return moved


class PyramidAlignment(nn.Module):
    """Moves one frame's features onto the centre frame's, from coarse to fine."""

    def __init__(self) -> None:
        super().__init__()
        self.L3_offset_conv1 = conv(2 * FEATURES)
        self.L3_offset_conv2 = conv()
        self.L3_dcnpack = DeformablePack()
        self.L2_offset_conv1 = conv(2 * FEATURES)
        self.L2_offset_conv2 = conv(2 * FEATURES)
        self.L2_offset_conv3 = conv()
        self.L2_dcnpack = DeformablePack()
        self.L2_fea_conv = conv(2 * FEATURES)
        self.L1_offset_conv1 = conv(2 * FEATURES)
        self.L1_offset_conv2 = conv(2 * FEATURES)
        self.L1_offset_conv3 = conv()
        self.L1_dcnpack = DeformablePack()
        self.L1_fea_conv = conv(2 * FEATURES)
        self.cas_offset_conv1 = conv(2 * FEATURES)
        self.cas_offset_conv2 = conv()
        self.cas_dcnpack = DeformablePack()

    def forward(self, frame: list[Tensor], centre: list[Tensor]) -> Tensor:
        coarse = leaky(self.L3_offset_conv1(join(frame[2], centre[2])))
        coarse = leaky(self.L3_offset_conv2(coarse))
        aligned = leaky(self.L3_dcnpack(frame[2], coarse))

        middle = leaky(self.L2_offset_conv1(join(frame[1], centre[1])))
        middle = leaky(self.L2_offset_conv2(join(middle, 2 * enlarge(coarse))))
        middle = leaky(self.L2_offset_conv3(middle))
        aligned = leaky(self.L2_fea_conv(join(self.L2_dcnpack(frame[1], middle), enlarge(aligned))))

        fine = leaky(self.L1_offset_conv1(join(frame[0], centre[0])))
        fine = leaky(self.L1_offset_conv2(join(fine, 2 * enlarge(middle))))
        fine = leaky(self.L1_offset_conv3(fine))
        aligned = self.L1_fea_conv(join(self.L1_dcnpack(frame[0], fine), enlarge(aligned)))

        last = leaky(self.cas_offset_conv1(join(aligned, centre[0])))
        return leaky(self.cas_dcnpack(aligned, leaky(self.cas_offset_conv2(last))))


class AttentionFusion(nn.Module):
    """Temporal attention over the aligned frames, followed by spatial attention."""

    def __init__(self) -> None:
        super().__init__()
        self.tAtt_1 = conv()
        self.tAtt_2 = conv()
        self.fea_fusion = conv(FRAMES * FEATURES, size=1)
        self.sAtt_1 = conv(FRAMES * FEATURES, size=1)
        self.sAtt_2 = conv(2 * FEATURES, size=1)
        self.sAtt_L1 = conv(size=1)
        self.sAtt_L2 = conv(2 * FEATURES)
        self.sAtt_L3 = conv()
        self.sAtt_3 = conv()
        self.sAtt_4 = conv(size=1)
        self.sAtt_5 = conv()
        self.sAtt_add_1 = conv(size=1)
        self.sAtt_add_2 = conv(size=1)

    def forward(self, aligned: Tensor) -> Tensor:
        embedded = self.tAtt_1(aligned.flatten(0, 1)).reshape(aligned.shape)
        centre = self.tAtt_2(aligned[:, CENTRE])
        likeness = [(embedded[:, frame] * centre).sum(1, keepdim=True) for frame in range(FRAMES)]
        weighed = join(*(aligned[:, frame] * likeness[frame].sigmoid() for frame in range(FRAMES)))
        fused = leaky(self.fea_fusion(weighed))

        half = leaky(self.sAtt_2(both_pools(leaky(self.sAtt_1(weighed)))))
        quarter = leaky(self.sAtt_L2(both_pools(leaky(self.sAtt_L1(half)))))
        quarter = leaky(self.sAtt_L3(quarter))
        half = leaky(self.sAtt_4(leaky(self.sAtt_3(half)) + enlarge(quarter)))
        attention: Tensor = self.sAtt_5(enlarge(half))
        shift: Tensor = self.sAtt_add_2(leaky(self.sAtt_add_1(attention)))
        return 2 * fused * attention.sigmoid() + shift


class EDVR(nn.Module):
    """Takes [batch, 5, 3, height, width], where height and width are multiples of 4."""

    def __init__(self) -> None:
        super().__init__()
        self.pre_deblur = PreDeblur()
        self.conv_1x1 = conv(size=1)
        self.feature_extraction = residual_blocks(5)
        self.fea_L2_conv1 = conv(stride=2)
        self.fea_L2_conv2 = conv()
        self.fea_L3_conv1 = conv(stride=2)
        self.fea_L3_conv2 = conv()
        self.pcd_align = PyramidAlignment()
        self.tsa_fusion = AttentionFusion()
        self.recon_trunk = residual_blocks(10)
        self.upconv1 = conv(outputs=4 * FEATURES)
        self.upconv2 = conv(outputs=4 * FEATURES)
        self.pixel_shuffle = nn.PixelShuffle(2)
        self.HRconv = conv()
        self.conv_last = conv(outputs=3)
        self._keep_scale()

    def _keep_scale(self) -> None:
        """Draw weights under which activations neither fade nor grow, as a trained network's."""
        gains = {"conv2": 0.1, "conv_offset_mask": 1.0, "tAtt_2": 0.1}
        for path, module in self.named_modules():
            if isinstance(module, (nn.Conv2d, DeformablePack)):
                nn.init.kaiming_normal_(module.weight, a=0.1)
                module.weight.data *= gains.get(path.rpartition(".")[2], 1.0)

    def forward(self, frames: Tensor) -> Tensor:
        full = self.feature_extraction(self.conv_1x1(self.pre_deblur(frames.flatten(0, 1))))
        half = leaky(self.fea_L2_conv2(leaky(self.fea_L2_conv1(full))))
        quarter = leaky(self.fea_L3_conv2(leaky(self.fea_L3_conv1(half))))
        levels = [level.reshape(-1, FRAMES, *level.shape[1:]) for level in (full, half, quarter)]
        pyramids = [[level[:, frame] for level in levels] for frame in range(FRAMES)]
        aligned = [self.pcd_align(pyramid, pyramids[CENTRE]) for pyramid in pyramids]

        features = self.recon_trunk(self.tsa_fusion(torch.stack(aligned, dim=1)))
        features = leaky(self.pixel_shuffle(self.upconv1(features)))
        features = leaky(self.pixel_shuffle(self.upconv2(features)))
        detail: Tensor = self.conv_last(leaky(self.HRconv(features)))
        return detail + enlarge(frames[:, CENTRE], 4)
