"""Noise2Same (Xie et al., NeurIPS 2020)."""

from dataclasses import replace

import numpy as np
import torch

from coil2coil.training.examples import Example
from coil2coil.training.loop import Batch
from coil2coil.training.methods.base import masked_mean
from coil2coil.training.methods.masking import Masking, stratified

CELL = 7
"""One pixel in CELL² is hidden: 2%. The published 0.5% learns too slowly for a short run."""
FILL_DEVIATION = 0.2
INVARIANCE_WEIGHT = 2.0


class N2Same(Masking):
    """mean |f(y) − y|² + 2·√(mean over the hidden pixels of |f(y) − f(ỹ)|²). In ỹ those are drawn from N(0, 0.2²)."""

    normalisation = "standardise"

    def hide(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        hidden = stratified(batch.input.shape, CELL, rng)
        masked = batch.label.copy()
        masked[hidden] = rng.normal(0, FILL_DEVIATION, hidden.sum())
        return replace(batch, input=masked)

    def loss(self, network: torch.nn.Module, batch: Batch) -> torch.Tensor:
        image, masked, weight = batch["label"], batch["input"], batch["weight"]
        plain, blind = network(torch.cat([image, masked])).chunk(2)
        invariance = masked_mean((plain - blind) ** 2, weight * (masked != image))
        return masked_mean((plain - image) ** 2, weight) + INVARIANCE_WEIGHT * (invariance + 1e-12).sqrt()
