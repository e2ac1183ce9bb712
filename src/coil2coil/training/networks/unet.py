"""A small U-Net that works in units of the local noise, so that f(kx) = k·f(x)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.adjacent_slices import SIDES, AdjacentSlices, Guide
from coil2coil.training.networks.base import Network
from coil2coil.training.networks.blocks import (
    GatedBlock,
    Head,
    bounded,
    compress_edges,
    darkness,
    fade_in_strong_detail,
    local_means,
)
from coil2coil.training.networks.exported_forms import depth_to_space, in_fast_layout, portable_sum
from coil2coil.training.networks.noise_level import CELL, WINDOW, NoiseLevel
from coil2coil.training.networks.thin_line_finder import LineFinder

N_CONTEXT = 32
"""Channels in which the noise estimator describes the noise, such as its correlation, to the body."""
BUNDLED_SHAPE = {"down_blocks": (1, 2, 2), "up_blocks": (2, 2), "filters": (16, 32, 16), "ranks": (0, 16, 0)}
"""The sizes of the bundled model's body. The fine levels do nearly all the work, so they get the arithmetic."""


class Prediction(NamedTuple):
    """All that training scores. Each is (batch, 1, rows, columns), with two channels for a complex slice."""

    centre: torch.Tensor
    log_noise: torch.Tensor
    """The logarithm of the network's own estimate of σ, whether or not it was told σ."""
    adjacent: list[torch.Tensor]
    """The slices before and after the centre, for as many of the batch as were asked for."""


def rician_bias(signal: torch.Tensor) -> torch.Tensor:
    """E|x + n| − x for a signal x and complex noise n, both in σ. This closed form is right within 0.04."""
    signal = signal.relu()
    extra = 1 + 0.57 / (1 + signal * signal)
    return extra / (torch.sqrt(signal * signal + extra) + signal)


class UNet(Network):
    """Estimates σ, divides the local differences by it, and predicts the change to each pixel in σ.

    Zero pixels count as outside the image, and a zero neighbour as absent.

    Args:
        widths: Channels at each level, from the finest to the coarsest.
        down_blocks: Gated blocks at each level on the way down.
        up_blocks: The same on the way up, which the coarsest level lacks.
        filters: Filters in each level's blocks; by default as many as its width.
        ranks: The rank of each level's gates, where 0 is full.
        lines: The depth of a `LineFinder`, or 0 for none. It needs magnitudes.
        adjacent: The depth of the branch `AdjacentSlices`, or 0 for none. It needs magnitudes and neighbours.
        fade_at: If not 0, changes fade out where the fine detail of a magnitude exceeds this many σ.
        gives_noise: Whether its estimate of σ was trained against the truth, and so may be shown to users.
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
        adjacent: int = 0,
        fade_at: float = 0,
        gives_noise: bool = False,
    ) -> None:
        shape = {"widths": widths, "down_blocks": down_blocks, "up_blocks": up_blocks, "lines": lines}
        optional = {"filters": filters, "ranks": ranks, "adjacent": adjacent, "fade_at": fade_at}
        shape |= {name: value for name, value in optional.items() if value}
        super().__init__(neighbours=neighbours, complex=complex, gives_noise=gives_noise, **shape)
        self.gives_noise, self.fade_at, self.finds_lines = gives_noise, fade_at, bool(lines)
        self.widths = widths
        self.slices_per_pass = 3 if adjacent else 1
        n_details = (2 * neighbours + 2) * self.components
        self.noise = NoiseLevel(n_details, 2 * neighbours + 1, N_CONTEXT)
        self.stem = nn.Conv2d(n_details + 4, widths[0], 3, padding=1)
        self.context = nn.ModuleList(nn.Conv2d(N_CONTEXT, width, 1) for width in widths[1:])
        self.shrink = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(nn.Conv2d(coarse, 4 * fine, 1) for fine, coarse in pairwise(widths))
        sizes = list(zip(widths, filters or widths, ranks or [0] * len(widths), strict=True))
        self.down = _levels(sizes, down_blocks)
        self.up = _levels(sizes, up_blocks)
        self.head = Head(widths[0], self.components)
        self.lines = LineFinder(lines) if lines else None
        self.adjacent = AdjacentSlices(neighbours, widths[0], widths[1], adjacent) if adjacent else None

        blocks = sum(2 * n << level for counts in (down_blocks, up_blocks) for level, n in enumerate(counts))
        branches = sum(branch.reach for branch in (self.lines, self.adjacent) if branch is not None)
        self.receptive_field = 2 * (CELL * (WINDOW // 2 + 4) + blocks + 12 + branches) + 1

    def forward(
        self,
        slices: torch.Tensor,
        noise_level: torch.Tensor | None = None,
        n_slices: torch.Tensor | None = None,
        find_lines: torch.Tensor | None = None,
        n_adjacent: int | None = None,
    ) -> Any:
        """The denoised centre slice.

        Args:
            noise_level: (batch, 1, rows, columns). Wherever it is positive, it replaces the network's own estimate.
            n_slices: In a model file only: how many slices to give, 0, 1 or `slices_per_pass`. Work on the others is
                saved by giving their layers an empty batch.
            find_lines: In a model file only: 0 saves the line finder's work in the same way, and 1 has it run.
            n_adjacent: In training only: return a `Prediction`, with adjacent slices for this many of the batch.
        """
        batch = slices.shape[0]
        if n_slices is None:
            prediction, _ = self._predict(slices, noise_level, batch, n_adjacent or 0, None)
            return prediction.centre if n_adjacent is None else prediction
        n_centres, n_sides = batch * (n_slices > 0), batch * (n_slices > 1)
        prediction, noise = self._predict(slices, noise_level, n_centres, n_sides, find_lines)
        count: Any = n_slices  # The tracer takes a tensor as a size.
        planes = torch.cat([*prediction.adjacent[:1], prediction.centre, *prediction.adjacent[1:]])
        by_slice = planes.reshape(count, batch, self.components, *slices.shape[2:]).transpose(0, 1)
        output = by_slice.reshape(batch, -1, *slices.shape[2:])
        return (output, noise) if self.gives_noise else output

    def _predict(
        self, slices: torch.Tensor, noise_level: torch.Tensor | None, n_centres: Any, n_adjacent: Any, find_lines: Any
    ) -> tuple[Prediction, torch.Tensor]:
        """The prediction for the first members of the batch, and the σ that it used for all of them."""
        with torch.autocast(slices.device.type, enabled=False):  # Noise is a small difference of large numbers.
            details, masks, brightness = self._details(slices)
            log_noise, context = self.noise(details, masks, brightness[:, :1])
            log_noise = functional.interpolate(log_noise, scale_factor=float(CELL), mode="bilinear")
            noise = log_noise.exp()
            if noise_level is not None:
                noise = torch.where(noise_level > 0, noise_level, noise)
            sigma, inside = noise[:n_centres], masks[:n_centres, :1]
            dark = darkness(brightness[:n_centres] / sigma) * inside
            features = torch.cat([compress_edges(details[:n_centres] / sigma), dark, inside], 1)
        fine, coarse = self._body(features.contiguous(memory_format=torch.channels_last), context[:n_centres])
        noisy, change = self.centre(slices[:n_centres]), self.head(fine).float()
        centre = self._changed(noisy, change, sigma, inside, find_lines)

        adjacent = []
        if self.adjacent is not None and (torch.is_tensor(n_adjacent) or n_adjacent):
            slices, sigma = slices[:n_adjacent], noise[:n_adjacent]
            denoised = noisy[:n_adjacent] + sigma * bounded(change[:n_adjacent])
            guide = Guide(denoised.detach(), fine[:n_adjacent], coarse[:n_adjacent])
            for side in SIDES:
                own = slices[:, self.neighbours + side, None]
                change = self.adjacent(slices, sigma, guide, side)
                adjacent.append(self._changed(own, change, sigma, (own != 0).float(), find_lines))
        return Prediction(centre, log_noise, adjacent), noise

    def _changed(
        self, noisy: torch.Tensor, change: torch.Tensor, sigma: torch.Tensor, inside: torch.Tensor, find_lines: Any
    ) -> torch.Tensor:
        """A slice after its change, less any thin lines that the change would remove."""
        snr = noisy / sigma
        if self.lines is not None:
            n = change.shape[0] * (1 if find_lines is None else find_lines)
            lines = self.lines((-change[:n] - rician_bias(snr[:n] + change[:n])) * inside[:n])
            change = torch.cat([change[:n] + lines, change[n:]])
        if self.fade_at:
            change = change * fade_in_strong_detail(snr, self.fade_at)
        return noisy + sigma * inside * bounded(change)

    def _magnitude(self, image: torch.Tensor) -> torch.Tensor:
        return torch.linalg.vector_norm(image, dim=1, keepdim=True) if self.complex else image.abs()

    def _details(self, slices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """What the layers read of the image, which holds no intensity but in the last part.

        Returns:
            The centre slice's differences from its local means and from each neighbour; the pixels that are present
            in the centre, and in each neighbour as well; the magnitude of the centre and of its local means.
        """
        others = list(slices.split(self.components, 1))
        centre = others.pop(self.neighbours)
        inside = (self._magnitude(centre) != 0).float()
        shared = [(self._magnitude(other) != 0).float() * inside for other in others]
        means = local_means(centre, inside)
        differences = [(other - centre) * both for other, both in zip(others, shared, strict=True)]
        details = torch.cat([(centre - mean) * inside for mean in means] + differences, 1)
        brightness = torch.cat([self._magnitude(image) for image in (centre, *means)], 1)
        return details.contiguous(memory_format=torch.channels_last), torch.cat([inside, *shared], 1), brightness

    def _body(self, features: torch.Tensor, context: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The last features at full resolution, and at half."""
        levels = [self.down[0](self.stem(features))]
        for level, (shrink, project) in enumerate(zip(self.shrink, self.context, strict=True), 1):
            told = functional.interpolate(project(context), scale_factor=CELL / 2**level)
            shrunk = portable_sum(shrink(levels[-1]), told)
            levels.append(self.down[level](in_fast_layout(shrunk, self.widths[level])))
        fine = coarse = levels.pop()
        for level in reversed(range(len(levels))):
            coarse = fine
            grown = levels[level] + depth_to_space(self.grow[level](coarse))
            fine = self.up[level](in_fast_layout(grown, self.widths[level]))
        return fine, coarse


def _levels(sizes: Sequence[tuple[int, int, int]], counts: Sequence[int]) -> nn.ModuleList:
    """For each level, its count of blocks of its width, filters and rank."""
    return nn.ModuleList(
        nn.Sequential(*(GatedBlock(*size) for _ in range(count))) for size, count in zip(sizes, counts, strict=False)
    )
