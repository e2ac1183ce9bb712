"""What the bundled model is trained to do. Errors are in noise deviations."""

from typing import Any

import torch
from torch.nn import functional

from coil2coil.training.loop import Batch
from coil2coil.training.networks.noise_level import box
from coil2coil.training.networks.unet import bounded

HARM = 2.5
"""Extra weight on patches that come out worse than they went in. The log alone would all but give them up."""
INVENTION, TOLERATED = 40, 0.55
"""Extra weight on detail that the truth lacks, and how high it may stand without: what is in doubt must stay faint."""


def patch_means(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return (values * weight).sum((1, 2, 3)) / (weight.sum((1, 2, 3)) + 1e-6)


def loss(network: Any, batch: Batch) -> torch.Tensor:
    change, log_noise, inside = network(batch["input"], in_parts=True)
    weight, label = batch["weight"], batch["label"]
    noise = torch.where(weight > 0, batch["noise"], 1)
    error = (network.centre(batch["input"]) + log_noise.exp() * inside * bounded(change) - label) / noise
    level_error = patch_means((log_noise - noise.log()).abs(), weight)
    return torch.mean(_image_loss(error, (label - box(label, 5)) / noise, weight) + 0.35 * level_error)


def _image_loss(error: torch.Tensor, detail: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The log of each patch's error, so that a decibel counts the same at any SNR."""
    featureless = functional.max_pool2d(detail.abs(), 3, 1, 1) < 0.6
    invented = featureless * torch.relu((error - box(error, 5)).abs() - TOLERATED)
    squared, invention = (patch_means(values**2, weight) for values in (error, invented))
    return torch.log(squared + INVENTION * invention + 0.1) + HARM * torch.relu(torch.sqrt(squared + 1e-6) - 1.1)
