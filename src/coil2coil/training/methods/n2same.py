"""Noise2Same (Xie et al., NeurIPS 2020)."""

from dataclasses import replace

import numpy as np
import torch

from coil2coil.coils.null_space import MEDIAN_OF_HALF_NORMAL
from coil2coil.training.data.examples import Example
from coil2coil.training.loop import Batch, Forward
from coil2coil.training.methods.base import masked_mean
from coil2coil.training.methods.masking import Masking, stratified_mask

CELL = 7
"""One pixel in each square of this side is hidden: 2%. The published 0.5% learns too slowly for a short run."""
FILL_STD = 0.2
"""The standard deviation of the values that replace the hidden pixels, as published."""
PUBLISHED_WEIGHT = 2.0
"""The published λ. It allows for noise as strong as the whole image, and blurs ours."""
WEIGHT_PER_NOISE_STD = 1.4
"""Our λ over the noise's standard deviation: the best of 1, 1.4 and 2 on the validation person of
docs/concepts/paper.md."""
EPSILON = 1e-12
"""Keeps the gradient of the square root finite at zero."""


def white_noise_std(image: np.ndarray, weight: np.ndarray) -> float:
    """Estimate σ as median|d| / 0.6745, where d is the finest diagonal Haar detail of the image inside its mask.

    Args:
        image: (rows, columns).
        weight: Positive inside the mask, (rows, columns).

    Reference: Donoho and Johnstone, Biometrika 81:425, 1994.
    """
    detail = np.diff(np.diff(image, axis=0), axis=1)[weight[1:, 1:] > 0] / 2
    return float(np.median(np.abs(detail)) / MEDIAN_OF_HALF_NORMAL) if detail.size else 0.0


class N2Same(Masking):
    """The loss is mean|f(y) − y|² + λ·√(mean|f(y) − f(ỹ)|²), with the second mean over the hidden pixels.

    In ỹ the hidden pixels are drawn from N(0, 0.2²).

    Attributes:
        fixed_weight: λ. If it is None, λ follows the noise level of each example.
    """

    normalisation = "standardise"
    fixed_weight: float | None = None

    def mask_pixels(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        """Replace the hidden pixels by Gaussian noise, and estimate each image's σ for the loss."""
        hidden = stratified_mask(batch.input.shape, CELL, rng)
        masked = batch.label.copy()
        masked[hidden] = rng.normal(0, FILL_STD, hidden.sum())
        noise = np.array(list(map(white_noise_std, batch.label[:, 0], batch.weight[:, 0])), np.float32)
        return replace(batch, input=masked, noise=noise.reshape(-1, 1, 1, 1))

    def loss(self, network: Forward, batch: Batch) -> torch.Tensor:
        image, masked, weight = batch["label"], batch["input"], batch["weight"]
        from_image, from_masked = network(torch.cat([image, masked])).chunk(2)
        hidden = weight * (masked != image)
        squared_change = ((from_image - from_masked) ** 2 * hidden).sum((1, 2, 3), keepdim=True)
        n_hidden = hidden.sum((1, 2, 3), keepdim=True).clamp(min=1)
        invariance_loss = (squared_change / n_hidden + EPSILON).sqrt()
        invariance_weight = self.fixed_weight or WEIGHT_PER_NOISE_STD * batch["noise"]
        return masked_mean((from_image - image) ** 2 + invariance_weight * invariance_loss, weight)
