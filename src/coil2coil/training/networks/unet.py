"""A small U-Net that works in units of the local noise, so that f(kx) = k·f(x)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.base import Network
from coil2coil.training.networks.lines import LineFinder
from coil2coil.training.networks.noise_level import CELL, WINDOW, NoiseLevel, box

LARGEST_CHANGE = 5.0
"""No pixel moves by more than this many estimated noise deviations."""
N_CONTEXT = 32


def bounded(change: torch.Tensor) -> torch.Tensor:
    return LARGEST_CHANGE * torch.tanh(change / LARGEST_CHANGE)


def floor(signal: torch.Tensor) -> torch.Tensor:
    """How far the mean magnitude lies above the signal, both in noise deviations; right within 0.04."""
    signal = signal.relu()
    extra = 1 + 0.57 / (1 + signal * signal)
    return extra / (torch.sqrt(signal * signal + extra) + signal)


class GatedBlock(nn.Module):
    """Learned shrinkage: how much of a filter's response passes depends on the size of the responses around it.

    Those sizes rise and fall together, so a gate can sum them up in a few channels, its `rank`, for less arithmetic.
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
        return features + self.mix(value * torch.sigmoid(self.gate(self._absolute(value))))

    def _absolute(self, value: torch.Tensor) -> torch.Tensor:
        """Exported as v + relu(−2v), which unlike Abs stays in ONNX Runtime's fast memory layout."""
        if not torch.onnx.is_in_onnx_export():
            return value.abs()
        width = self.value.out_channels
        return value + functional.conv2d(value, torch.full((width, 1, 1, 1), -2.0), groups=width).relu()


class UNet(Network):
    """Zero pixels count as outside the image, and a zero neighbour as absent.

    `widths`, `down_blocks` and `up_blocks` run from the finest level to the coarsest, which has no way up.
    So do the blocks' `filters`, by default as many as the width, and their gates' `ranks`, where 0 is full.
    `lines` is the depth of a finder that looks for thin lines in what the body would remove; it needs magnitudes.
    `gives_noise` says that its noise level was trained against the truth, and so may be shown to users.
    """

    size_multiple = CELL
    takes_noise_level = True

    def __init__(
        self,
        *,
        neighbours: int = 0,
        complex: bool = False,
        widths: Sequence[int] = (16, 32, 64),
        down_blocks: Sequence[int] = (1, 1, 2),
        up_blocks: Sequence[int] = (1, 2),
        filters: Sequence[int] = (),
        ranks: Sequence[int] = (),
        lines: int = 0,
        gives_noise: bool = False,
    ) -> None:
        shape = {"widths": widths, "down_blocks": down_blocks, "up_blocks": up_blocks, "lines": lines}
        shape |= {name: sizes for name, sizes in (("filters", filters), ("ranks", ranks)) if sizes}
        super().__init__(neighbours=neighbours, complex=complex, gives_noise=gives_noise, **shape)
        self.gives_noise = gives_noise
        n_details = (2 * neighbours + 2) * self.components
        self.noise = NoiseLevel(n_details, 2 * neighbours + 1, N_CONTEXT)
        self.stem = nn.Conv2d(n_details + 4, widths[0], 3, padding=1)
        self.context = nn.ModuleList(nn.Conv2d(N_CONTEXT, width, 1) for width in widths[1:])
        self.shrink = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for fine, coarse in pairwise(widths))
        sizes = list(zip(widths, filters or widths, ranks or [0] * len(widths), strict=True))
        self.down, self.up = (
            nn.ModuleList(
                nn.Sequential(*(GatedBlock(*size) for _ in range(n))) for size, n in zip(sizes, counts, strict=False)
            )
            for counts in (down_blocks, up_blocks)
        )
        self.head = nn.Conv2d(widths[0], self.components, 3, padding=1)
        self.head.weight.data *= 0.1
        self.lines = LineFinder(lines) if lines else None

        blocks = sum(2 * n << level for counts in (down_blocks, up_blocks) for level, n in enumerate(counts))
        self.receptive_field = (
            2 * (CELL * (WINDOW // 2 + 4) + blocks + 12 + (self.lines.reach if self.lines else 0)) + 1
        )

    def _size(self, image: torch.Tensor) -> torch.Tensor:
        return torch.linalg.vector_norm(image, dim=1, keepdim=True) if self.complex else image.abs()

    def forward(self, slices: torch.Tensor, noise_level: torch.Tensor | None = None, in_parts: bool = False) -> Any:
        """The denoised slice, and in a model file its noise's standard deviation too.

        Args:
            noise_level: (batch, 1, rows, columns). Wherever it is positive, it replaces the network's own estimate.
            in_parts: Stop short of the line finder, and return what `_parts` does.
        """
        change, log_noise, inside = parts = self._parts(slices, noise_level)
        if in_parts:
            return parts
        noise = log_noise.exp()
        if self.lines is not None:
            change = change + self.lines((-change - floor(self.centre(slices) / noise + change)) * inside)
        output = self.centre(slices) + noise * inside * bounded(change)
        return (output, noise) if torch.onnx.is_in_onnx_export() and self.gives_noise else output

    def _parts(self, slices: torch.Tensor, noise_level: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        """The change in noise deviations, the log of the noise deviation, and the mask."""
        with torch.autocast(slices.device.type, enabled=False):  # noise is a small difference of large numbers
            features, context, log_noise, inside = self._features(slices, noise_level)
        return self._body(features, context).float(), log_noise, inside

    def _features(self, slices: torch.Tensor, noise_level: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
        others = list(slices.split(self.components, 1))
        centre = others.pop(self.neighbours)
        brightness = self._size(centre)
        inside = (brightness != 0).float()
        shared = [(self._size(other) != 0).float() * inside for other in others]
        means = [box(centre, size) / (box(inside, size) + 1e-6) for size in (3, 9)]
        differences = [(other - centre) * both for other, both in zip(others, shared, strict=True)]
        details = torch.cat([(centre - mean) * inside for mean in means] + differences, 1)
        details = details.contiguous(memory_format=torch.channels_last)

        log_noise, context = self.noise(details, torch.cat([inside, *shared], 1), brightness)
        log_noise = functional.interpolate(log_noise, scale_factor=float(CELL), mode="bilinear")
        if noise_level is not None:
            log_noise = torch.where(noise_level > 0, noise_level.log(), log_noise)
        noise = log_noise.exp()
        details = details / noise
        # Strong edges are compressed. Brightness matters only near the noise floor, where magnitudes are biased.
        details = details * torch.rsqrt(1 + details.abs() / 8)
        darkness = 2 * inside / (1 + torch.cat([brightness, *map(self._size, means)], 1) * (0.4 / noise))
        features = torch.cat([details, darkness, inside], 1).contiguous(memory_format=torch.channels_last)
        return features, context, log_noise, inside

    def _body(self, features: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        levels = [self.down[0](self.stem(features))]
        for level, (shrink, project) in enumerate(zip(self.shrink, self.context, strict=True), 1):
            told = functional.interpolate(project(context), scale_factor=CELL / 2**level)
            levels.append(self.down[level](shrink(levels[-1]) + told))
        features = levels.pop()
        for level in reversed(range(len(levels))):
            features = self.up[level](levels[level] + functional.pixel_shuffle(self.grow[level](features), 2))
        if self.complex or not torch.onnx.is_in_onnx_export():
            return self.head(features)
        # ONNX Runtime pads one output channel to eight. Filtering each channel, then summing, is quicker.
        width = self.head.in_channels
        filtered = functional.conv2d(features, self.head.weight.transpose(0, 1), padding=1, groups=width)
        return functional.conv2d(filtered, torch.ones(1, width, 1, 1), self.head.bias)
