"""Noise2Same (Xie et al., NeurIPS 2020)."""

from dataclasses import replace

import numpy as np
import torch

from coil2coil.training.examples import Example
from coil2coil.training.loop import Batch, Forward
from coil2coil.training.methods.base import masked_mean
from coil2coil.training.methods.masking import Masking, stratified

CELL = 7
"""One pixel in CELL² is hidden: 2%. The published 0.5% learns too slowly for a short run."""
FILL_DEVIATION = 0.2
WEIGHT_PER_DEVIATION = 1.4
"""The best of 1, 1.4 and 2 for dncnn3-tiny, on the validation person of the paper's rerun."""


def noise_deviation(image: np.ndarray, weight: np.ndarray) -> float:
    """Of white noise, from the median of the finest diagonal detail inside the mask."""
    detail = np.diff(np.diff(image, axis=0), axis=1)[weight[1:, 1:] > 0] / 2
    return float(np.median(np.abs(detail)) / 0.6745) if detail.size else 0.0


class N2Same(Masking):
    """mean |f(y) − y|² + λ·√(mean of |f(y) − f(ỹ)|² on the hidden pixels). In ỹ those are drawn from N(0, 0.2²)."""

    normalisation = "standardise"
    fixed_weight: float | None = None
    """λ. The published 2 allows for noise as strong as the whole image, and blurs. None scales λ with the noise."""

    def hide(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        hidden = stratified(batch.input.shape, CELL, rng)
        masked = batch.label.copy()
        masked[hidden] = rng.normal(0, FILL_DEVIATION, hidden.sum())
        noise = np.array([*map(noise_deviation, batch.label[:, 0], batch.weight[:, 0])], np.float32)
        return replace(batch, input=masked, noise=noise.reshape(-1, 1, 1, 1))

    def loss(self, network: Forward, batch: Batch) -> torch.Tensor:
        image, masked, weight = batch["label"], batch["input"], batch["weight"]
        plain, blind = network(torch.cat([image, masked])).chunk(2)
        hidden = weight * (masked != image)
        change, count = (each.sum((1, 2, 3), keepdim=True) for each in ((plain - blind) ** 2 * hidden, hidden))
        invariance = (change / count.clamp(min=1) + 1e-12).sqrt()
        strength = self.fixed_weight or WEIGHT_PER_DEVIATION * batch["noise"]
        return masked_mean((plain - image) ** 2 + strength * invariance, weight)
