"""The part of the U-Net that reads the local noise from the image."""

import torch
from torch import nn
from torch.nn import functional

CELL = 8
"""Side in pixels of the cells that statistics are gathered in."""
WINDOW = 9
"""Side in cells of the neighbourhood whose cells are weighed against each other."""
TINY = 1e-30


def box(image: torch.Tensor, size: int) -> torch.Tensor:
    """The mean over a square, counting what lies outside the image as zero.

    The padding is explicit, since CUDA's gradient of a padded `avg_pool2d` is wrong for channels-last tensors in some
    releases of PyTorch (its issue 188344).
    """
    rows = functional.avg_pool2d(functional.pad(image, [size // 2] * 4), (size, 1), 1)
    return functional.avg_pool2d(rows, (1, size), 1)


def box_within(image: torch.Tensor, size: int) -> torch.Tensor:
    """The mean over the part of a square that lies within the image."""
    return box(image, size) / box(torch.ones_like(image[:, :1]), size)


class NoiseLevel(nn.Module):
    """Each cell proposes a noise level and says how sure it is; flat cells then outvote those full of anatomy.

    Only ratios of intensities enter the layers, so the level scales exactly with the image.
    """

    def __init__(self, n_details: int, n_masks: int, n_context: int, n_filters: int = 24, width: int = 48) -> None:
        super().__init__()
        self.filters = nn.Conv2d(n_details, n_filters, 4, 2, 1, bias=False)
        self.cell = nn.Sequential(
            nn.Conv2d(n_filters + n_masks + 2, width, 1), nn.ReLU(), nn.Conv2d(width, width, 3, 1, 1), nn.ReLU()
        )
        self.propose = nn.Conv2d(width, 16, 1)
        self.decide = nn.Sequential(
            nn.Conv2d(width + 17, width, 1), nn.ReLU(), nn.Conv2d(width, n_context, 1), nn.ReLU()
        )
        self.correct = nn.Conv2d(n_context, 1, 1)

    def forward(
        self, details: torch.Tensor, masks: torch.Tensor, brightness: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The log noise level (batch, 1, ...) and a description of the noise (batch, n_context, ...), per cell.

        `masks` marks each slice's non-zero pixels, the centre slice's first.
        """
        filled = functional.avg_pool2d(masks, CELL)
        share = filled[:, :1]
        brightness = functional.avg_pool2d(brightness, CELL) / (share + 1e-3)
        energy = functional.avg_pool2d(self.filters(details).abs(), CELL // 2) / (share + 1e-3)
        floor = 1e-5 * box(brightness, 3) + TINY
        level = torch.log(energy.mean(1, keepdim=True) + floor)
        shape = torch.log(energy + 0.02 * energy.mean(1, keepdim=True) + floor) - level
        contrast = level - box(level * share, 3) / (box(share, 3) + TINY)
        snr = torch.log(brightness + floor) - level
        cell = self.cell(torch.cat([2 * shape, contrast, snr / 2 - 1, filled], 1) * share.sqrt())

        proposal = self.propose(cell)
        trust = torch.exp(6 * torch.tanh(proposal[:, :1] / 3)) * share**2
        own = level + proposal[:, 1:2] + 0.7
        votes = box(torch.cat([trust, trust * own, trust * proposal[:, 2:]], 1), WINDOW)
        total = votes[:, :1] + 1e-12
        wide = votes[:, 1:2] / total
        near = box(trust, 3)
        lean = box(trust * (own - wide), 3) / (near + 0.05 * total)
        sureness = [torch.log(total) / 6, near / (near + total)]
        context = self.decide(torch.cat([cell, votes[:, 2:] / total, lean, *sureness], 1))
        return wide + 2 * torch.tanh(self.correct(context) / 2), context
