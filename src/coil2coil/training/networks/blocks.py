"""The layers that the U-Net and its branch for adjacent slices share. All values are in units of the noise's σ."""

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.exported_forms import absolute
from coil2coil.training.networks.noise_level import box_mean

MAX_CHANGE = 5.0
"""No pixel moves by more than this many σ."""
EDGE_KNEE = 8.0
"""Differences above about this many σ are compressed, so that strong edges do not swamp the features."""
HALF_DARK_SNR = 2.5
"""The SNR at which the darkness feature has fallen to half of its value in air."""


def bounded(change: torch.Tensor) -> torch.Tensor:
    """Limit a change softly to ±MAX_CHANGE. Small changes pass unaltered."""
    return MAX_CHANGE * torch.tanh(change / MAX_CHANGE)


def compress_edges(details: torch.Tensor) -> torch.Tensor:
    """d / √(1 + |d| / EDGE_KNEE): linear at the scale of the noise, and like a square root far above it."""
    return details * torch.rsqrt(1 + details.abs() / EDGE_KNEE)


def darkness(snr: torch.Tensor) -> torch.Tensor:
    """Brightness as the network sees it: 2 in air, falling to 0. It matters only where magnitudes are biased."""
    return 2 / (1 + snr / HALF_DARK_SNR)


def fade_in_strong_detail(snr: torch.Tensor, half_at: float) -> torch.Tensor:
    """The share of a change that is kept, 1 / (1 + (d / half_at)⁴), for the local mean d of |y − mean(y)| in σ.

    Where every pixel differs from the next by many σ, as in the bars of a resolution phantom, no neighbour can tell
    its noise, and the layers' own errors outgrow anything that they remove.
    """
    detail = box_mean((snr - box_mean(snr, 3)).abs(), 3) / half_at
    return 1 / (1 + detail.square().square())


def local_means(image: torch.Tensor, inside: torch.Tensor) -> list[torch.Tensor]:
    """The means over 3 × 3 and 9 × 9 pixels, counting only those where `inside` is 1."""
    return [box_mean(image, size) / (box_mean(inside, size) + 1e-6) for size in (3, 9)]


class GatedBlock(nn.Module):
    """Learned shrinkage: x + mix(v · sigmoid(gate(|v|))), where v is a bank of filters applied to x.

    As in wavelet shrinkage, how much of a response passes depends on the size of the responses around it. Those sizes
    rise and fall together, so the gate may sum them up in `rank` channels, for less arithmetic; 0 keeps them all.
    """

    def __init__(self, width: int, filters: int, rank: int) -> None:
        super().__init__()
        self.value = nn.Conv2d(width, filters, 3, padding=1)
        self.gate: nn.Module = nn.Conv2d(filters, rank or filters, 3, padding=1)
        if rank:
            self.gate = nn.Sequential(self.gate, nn.ReLU(), nn.Conv2d(rank, filters, 1))
        self.mix = nn.Conv2d(filters, width, 1)
        self.mix.weight.data *= 0.3

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        value = self.value(features)
        size = absolute(value, self.value.out_channels)
        return features + self.mix(value * torch.sigmoid(self.gate(size)))


class Head(nn.Conv2d):
    """The last 3 × 3 convolution, from features to a change of the image. It starts small."""

    def __init__(self, width: int, components: int) -> None:
        super().__init__(width, components, 3, padding=1)
        self.weight.data *= 0.1

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if self.out_channels > 1 or not torch.onnx.is_in_onnx_export():
            return super().forward(input)
        # ONNX Runtime pads one output channel to eight or more. Filtering each channel, then summing, is quicker.
        filtered = functional.conv2d(input, self.weight.transpose(0, 1), padding=1, groups=self.in_channels)
        return functional.conv2d(filtered, torch.ones(1, self.in_channels, 1, 1), self.bias)
