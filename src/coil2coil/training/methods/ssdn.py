"""The self-supervised denoising network (Laine et al., NeurIPS 2019), for Gaussian noise of unknown level."""

from types import MappingProxyType

import numpy as np
import torch

from coil2coil.denoising.info import ModelInfo
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.loop import Batch, Forward
from coil2coil.training.methods.base import Method, masked_mean
from coil2coil.training.migrations import model_is_of_ssdn_local

NOISE_REWARD = 0.1
"""The likelihood sees only the sum of the two variances. This published weight favours calling it noise."""


class SSDN(Method):
    """Maximise the likelihood of each pixel y under a prior N(μ, v) that is blind to it, plus noise of variance σ².

    The loss is ½·(y − μ)² / (v + σ²) + ½·log(v + σ²) − 0.1·σ. As published, σ is one number for each image.
    """

    default_network = "ssdn-small"
    paper_network = "ssdn"
    network_kinds = ("ssdn",)
    network_settings = MappingProxyType({"published": True})

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        return self.all_coil_example(scan.slice(index))

    def loss(self, network: Forward, batch: Batch) -> torch.Tensor:
        model = network(batch["input"], with_parts=True)
        variance = model.prior_variance + model.noise_variance
        negative_log_likelihood = ((batch["input"] - model.prior_mean) ** 2 / variance + torch.log(variance)) / 2
        return masked_mean(negative_log_likelihood - NOISE_REWARD * model.noise_variance.sqrt(), batch["weight"])


class SSDNLocal(SSDN):
    """The same loss for our variant of the network, whose σ varies over the image. `BlindSpotNet` lists its changes."""

    network_settings = MappingProxyType({})

    def can_fine_tune(self, info: ModelInfo) -> bool:
        return model_is_of_ssdn_local(info)
