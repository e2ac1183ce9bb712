"""What the bundled model is trained to do. Errors are in units of the noise's σ."""

from typing import Any

import torch
from torch.nn import functional

from coil2coil.training.loop import Batch
from coil2coil.training.networks.noise_level import box_mean
from coil2coil.training.noise_supervision import NOISE_LEVEL_WEIGHT

ERROR_FLOOR = 0.1
"""Added to the mean squared error before its logarithm, so that the easiest patches do not take all the gradient."""
HARM_WEIGHT, HARMLESS = 2.5, 1.1
"""Extra weight on patches whose RMS error ends above HARMLESS. The logarithm alone would all but give them up."""
INVENTION_WEIGHT, TOLERATED = 40, 0.55
"""Extra weight on detail that the truth lacks, beyond the height TOLERATED: what is in doubt must stay faint."""
FEATURELESS = 0.6
"""The truth lacks detail where it stays this near to its local mean."""
ADJACENT_WEIGHT = 0.5
"""Of a slice beside the centre, relative to a centre slice."""
TOLD_EVERY = 3
"""One patch in this many is told σ. The others make do with the network's own estimate, and so learn to doubt it."""


def patch_means(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The weighted mean of each patch, (batch,)."""
    return (values * weight).sum((1, 2, 3)) / (weight.sum((1, 2, 3)) + 1e-6)


def loss(network: Any, batch: Batch, n_adjacent: int) -> torch.Tensor:
    """The loss of the centre slices, of the adjacent slices of the first `n_adjacent` patches, and of log σ."""
    noise, label, weight = batch["noise"], batch["label"], batch["weight"]
    told = (torch.arange(len(noise), device=noise.device) % TOLD_EVERY == 0)[:, None, None, None]
    prediction = network(batch["input"], noise * told, n_adjacent=n_adjacent)
    noise = torch.where(noise > 0, noise, 1)
    total = image_loss(prediction.centre, label[:, :1], noise, weight[:, :1])
    for channel, output in enumerate(prediction.adjacent, 1):
        own = (slice(n_adjacent), slice(channel, channel + 1))
        total = total + ADJACENT_WEIGHT * image_loss(output, label[own], noise[:n_adjacent], weight[own])
    level_error = patch_means((prediction.log_noise - noise.log()).abs(), weight[:, :1])
    return (total + NOISE_LEVEL_WEIGHT * level_error.sum()) / len(noise)


def image_loss(output: torch.Tensor, label: torch.Tensor, noise: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Σ over the patches of log(mean squared error + invented detail), so that a decibel counts alike at any SNR."""
    error = (output - label) / noise
    detail = (label - box_mean(label, 5)) / noise
    featureless = functional.max_pool2d(detail.abs(), 3, 1, 1) < FEATURELESS
    invented = featureless * torch.relu((error - box_mean(error, 5)).abs() - TOLERATED)
    squared = patch_means(error**2, weight)
    harm = torch.relu(torch.sqrt(squared + 1e-6) - HARMLESS)
    logarithm = torch.log(squared + INVENTION_WEIGHT * patch_means(invented**2, weight) + ERROR_FLOOR)
    return torch.sum(logarithm + HARM_WEIGHT * harm)
