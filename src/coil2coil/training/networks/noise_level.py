"""The part of the U-Net that reads the local noise from the image."""

import torch
from torch import nn
from torch.nn import functional

CELL = 8
"""Side in pixels of the cells that statistics are gathered in."""
WINDOW = 9
"""Side in cells of the neighbourhood whose cells are weighed against each other."""
TINY = 1e-30


def box_mean(image: torch.Tensor, size: int) -> torch.Tensor:
    """The mean over a square, counting what lies outside the image as zero.

    The padding is explicit, since CUDA's gradient of a padded `avg_pool2d` is wrong for channels-last tensors in some
    releases of PyTorch (its issue 188344).
    """
    rows = functional.avg_pool2d(functional.pad(image, [size // 2] * 4), (size, 1), 1)
    return functional.avg_pool2d(rows, (1, size), 1)


def box_mean_within(image: torch.Tensor, size: int) -> torch.Tensor:
    """The mean over the part of a square that lies within the image."""
    return box_mean(image, size) / box_mean(torch.ones_like(image[:, :1]), size)


class NoiseLevel(nn.Module):
    """Estimates σ as a weighted mean of log σ over nearby cells, in which flat cells outvote those full of anatomy.

    In each cell, learned high-pass filters give mean absolute responses. From their logarithm ℓ and their ratios, the
    layers propose log σ = ℓ + offset, with a weight w. The estimate is Σ w·log σ / Σ w over WINDOW × WINDOW cells, plus
    a learned local correction. Only ratios of intensities enter the layers, so σ scales exactly with the image.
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
        """For each cell, log σ (batch, 1, ...) and a description of the noise (batch, n_context, ...).

        The constants here keep logarithms and ratios finite, or bring a feature near the range from −1 to 1. They are
        part of every stored model, and cannot change.

        Args:
            details: The centre slice's differences from its local means and from its neighbours.
            masks: Each slice's non-zero pixels, the centre slice's first.
            brightness: The centre slice's magnitude.
        """
        filled = functional.avg_pool2d(masks, CELL)
        share = filled[:, :1]
        brightness = functional.avg_pool2d(brightness, CELL) / (share + 1e-3)
        energy = functional.avg_pool2d(self.filters(details).abs(), CELL // 2) / (share + 1e-3)
        floor = 1e-5 * box_mean(brightness, 3) + TINY
        level = torch.log(energy.mean(1, keepdim=True) + floor)
        spectrum = torch.log(energy + 0.02 * energy.mean(1, keepdim=True) + floor) - level
        contrast = level - box_mean(level * share, 3) / (box_mean(share, 3) + TINY)
        snr = torch.log(brightness + floor) - level
        cell = self.cell(torch.cat([2 * spectrum, contrast, snr / 2 - 1, filled], 1) * share.sqrt())

        proposal = self.propose(cell)
        weight = torch.exp(6 * torch.tanh(proposal[:, :1] / 3)) * share**2
        proposed = level + proposal[:, 1:2] + 0.7
        votes = box_mean(torch.cat([weight, weight * proposed, weight * proposal[:, 2:]], 1), WINDOW)
        total_weight = votes[:, :1] + 1e-12
        pooled = votes[:, 1:2] / total_weight
        near_weight = box_mean(weight, 3)
        near_excess = box_mean(weight * (proposed - pooled), 3) / (near_weight + 0.05 * total_weight)
        confidence = [torch.log(total_weight) / 6, near_weight / (near_weight + total_weight)]
        context = self.decide(torch.cat([cell, votes[:, 2:] / total_weight, near_excess, *confidence], 1))
        return pooled + 2 * torch.tanh(self.correct(context) / 2), context
