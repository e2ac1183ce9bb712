"""The part of the U-Net that finds thin lines, such as vessels, in what would be removed."""

import math

import torch
from torch import nn
from torch.nn import functional

from coil2coil.training.networks.exported_forms import portable_sum
from coil2coil.training.networks.noise_level import box_mean, box_mean_within

STRIDE, SIDE = 4, 12
"""A bank of filters of SIDE × SIDE pixels is applied every STRIDE pixels."""
N_ANGLES, N_OFFSETS = 16, 6
THRESHOLD = 5.2
"""At the start, a response passes where it is this many times the mean one around it: 4.2 σ."""
SURVEYED = 11
"""Side, in strides, of the square over which the noise's favourite angles are learned."""


def ridges() -> torch.Tensor:
    """Straight ridges of zero mean and unit norm, at every angle and offset: (n, 1, SIDE, SIDE)."""
    y, x = torch.meshgrid(*[torch.arange(SIDE) - (SIDE - 1) / 2] * 2, indexing="ij")
    angle = torch.arange(N_ANGLES)[:, None, None, None] * math.pi / N_ANGLES
    offset = (torch.arange(N_OFFSETS)[:, None, None] - (N_OFFSETS - 1) / 2) * STRIDE / N_OFFSETS
    across, along = x * angle.cos() + y * angle.sin() - offset, y * angle.cos() - x * angle.sin()
    crest, flanks = (torch.exp(-0.5 * (across / width) ** 2 - (along / 7) ** 4) for width in (0.55, 2.5))
    bank = crest - flanks * crest.sum((2, 3), keepdim=True) / flanks.sum((2, 3), keepdim=True)
    return (bank / bank.norm(dim=(2, 3), keepdim=True)).reshape(-1, 1, SIDE, SIDE)


def _space_to_depth(image: torch.Tensor) -> torch.Tensor:
    """`pixel_unshuffle` of one channel, with every size spelled out so that its export takes an empty batch."""
    batch, rows, columns = image.shape[0], image.shape[2] // STRIDE, image.shape[3] // STRIDE
    blocks = image.reshape(batch, rows, STRIDE, columns, STRIDE).permute(0, 2, 4, 1, 3)
    return blocks.reshape(batch, STRIDE**2, rows, columns)


class LineFinder(nn.Module):
    """Finds the lines in what is about to be removed, so that they can be put back.

    A line of 2 σ is invisible in any few pixels, and plain over twelve. The anatomy has already been
    taken out of the residual, so a matched filter there is not misled by edges.

    A bank of ridge filters, at first those of `ridges`, gives responses r. Each is kept with the probability
    sigmoid(2·(|r| / local mean of |r| − THRESHOLD) + learned evidence from the responses around it), and drawn back
    with its own ridge. Each step of `depth` past 1 follows a line further, and such a finder also allows for the angles
    that correlated noise favours.
    """

    def __init__(self, depth: int, width: int = 32) -> None:
        super().__init__()
        self.reach = STRIDE * (4 + depth + (SURVEYED // 2 if depth > 1 else 0))
        bank = functional.pixel_unshuffle(ridges(), STRIDE)
        self.find = nn.Conv2d(STRIDE**2, len(bank), 3, padding=1, bias=False)
        self.draw = nn.Conv2d(len(bank), STRIDE**2, 3, padding=1, bias=False)
        self.find.weight.data = bank
        self.draw.weight.data = 0.17 * bank.transpose(0, 1).flip(2, 3).contiguous()
        self.evidence = nn.Conv2d(len(bank), width, 1)
        self.colour = nn.Conv2d(1, width, 1, bias=False)
        self.along = nn.Conv2d(width, width, 3, padding=1)
        self.verdict = nn.Conv2d(width, len(bank), 1)
        self.verdict.bias = nn.Parameter(torch.zeros(len(bank)))
        self.verdict.weight.data *= 0.1
        self.further = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(depth - 1))
        if self.further:
            self.survey = nn.Conv2d(len(bank), 8, 1, bias=False)
            self.favour = nn.Conv2d(8, width, 1, bias=False)

    def forward(self, residual: torch.Tensor) -> torch.Tensor:
        """The lines in `residual`. Both are (batch, 1, rows, columns), in σ.

        The layers' names are keys in stored models. `find` applies the ridge filters, and `draw` their transpose.
        `evidence` reads the strong responses, `colour` their mean size, which tells how correlated the noise is, and
        `survey` with `favour` the angles that it prefers. `along` and `further` pool the evidence along a line, and
        `verdict` turns it into log odds. The constants centre these inputs near 0 for white noise.
        """
        responses = self.find(_space_to_depth(residual).contiguous(memory_format=torch.channels_last))
        size = responses.abs()
        usual = box_mean_within(size.mean(1, keepdim=True), 5)
        relative = size / (usual + 0.05)
        excess = relative - THRESHOLD
        # Correlated noise gives larger responses than white, whose mean is 0.8.
        hidden = portable_sum(self.evidence((excess + 2).relu()), self.colour(3 * usual - 2.4))
        if self.further:
            hidden = portable_sum(hidden, self.favour(box_mean(self.survey(4 * relative - 4), SURVEYED)))
        hidden = self.along(hidden.relu()).relu()
        for layer in self.further:
            hidden = hidden + layer(hidden).relu()
        return functional.pixel_shuffle(self.draw(responses * torch.sigmoid(2 * excess + self.verdict(hidden))), STRIDE)
