"""The self-supervised denoising network (Laine et al., NeurIPS 2019), for Gaussian noise of unknown level."""

import numpy as np
import torch

from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.loop import Batch, Forward
from coil2coil.training.methods.base import Method, masked_mean

NOISE_REWARD = 0.1
"""The likelihood sees only the sum of the two variances. This favours calling it noise."""


class SSDN(Method):
    """½·(y − μ)² / (σ_x² + σ²) + ½·log(σ_x² + σ²) − 0.1·σ, for a prior N(μ, σ_x²) that is blind to its own pixel."""

    default_network, paper_network = "ssdn-small", "ssdn"
    network_kinds = ("ssdn",)

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        return self.all_coil_example(scan.slice(index))

    def loss(self, network: Forward, batch: Batch) -> torch.Tensor:
        mean, prior, noise = network(batch["input"], with_parts=True)
        surprise = ((batch["input"] - mean) ** 2 / (prior + noise) + torch.log(prior + noise)) / 2
        return masked_mean(surprise - NOISE_REWARD * noise.sqrt(), batch["weight"])
