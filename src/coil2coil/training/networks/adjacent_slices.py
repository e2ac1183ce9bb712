"""The branch of the U-Net that denoises the slice on each side of the centre one, at a fraction of the cost."""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.blocks import GatedBlock, Head, compress_edges, darkness, local_means
from coil2coil.training.networks.exported_forms import in_fast_layout, portable_sum

SIDES = (-1, 1)


class Guide(NamedTuple):
    """What the U-Net has learned about the centre slice, each (batch, channels, ...)."""

    denoised: torch.Tensor
    fine: torch.Tensor
    """The features that its head reads."""
    coarse: torch.Tensor
    """The last features at half the resolution."""


class AdjacentSlices(nn.Module):
    """Thin slices share most of their anatomy, so a few blocks can correct the denoised centre for its neighbour.

    With y the adjacent slice and x̂ the denoised centre, the change is g·(x̂ − y) + d, where the branch predicts the
    share g and the offset d for each pixel. Both sides use the same weights, but for their view of the guide.
    """

    def __init__(self, neighbours: int, fine_width: int, coarse_width: int, depth: int) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.reach = 7 + 2 * depth
        """How many pixels further than the U-Net it looks."""
        self.stem = nn.Conv2d(neighbours + 5, fine_width, 3, padding=1)
        self.from_fine = nn.ModuleList(nn.Conv2d(fine_width, fine_width, 1) for _ in SIDES)
        self.from_coarse = nn.ModuleList(nn.Conv2d(coarse_width, fine_width, 1) for _ in SIDES)
        self.block = GatedBlock(fine_width, fine_width, 0)
        self.further = nn.Sequential(*(GatedBlock(fine_width, fine_width, 0) for _ in range(depth - 1)))
        self.share = nn.Conv2d(fine_width, 1, 1)
        self.head = Head(fine_width, 1)

    def forward(self, slices: torch.Tensor, noise: torch.Tensor, guide: Guide, side: int) -> torch.Tensor:
        """The change to the slice before (`side` −1) or after (+1) the centre, in σ: (batch, 1, rows, columns)."""
        with torch.autocast(slices.device.type, enabled=False):
            planes = slices.split(1, 1)
            centre, own, *beyond = planes[self.neighbours :: side]
            inside = (own != 0).float()
            means = local_means(own, inside)
            scale = inside / noise
            to_guide = (guide.denoised - own) * (centre != 0)
            differences = [(other - own) * (other != 0) for other in (centre, *beyond)]
            details = torch.cat([own - means[0], own - means[1], to_guide, *differences], 1) * scale
            inputs = torch.cat([compress_edges(details), darkness(means[0].abs() * scale) * inside, inside], 1)
        number = SIDES.index(side)
        context = functional.interpolate(self.from_coarse[number](guide.coarse), scale_factor=2.0)
        features = self.stem(inputs.contiguous(memory_format=torch.channels_last))
        features = portable_sum(features, self.from_fine[number](guide.fine), context)
        features = self.further(self.block(in_fast_layout(features, self.stem.out_channels)))
        return torch.sigmoid(self.share(features).float()) * compress_edges(to_guide * scale) + self.head(features)
