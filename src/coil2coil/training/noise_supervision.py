"""Training the U-Net's estimate of the noise level against the true one, which the coils' calibration gives."""

import torch

from coil2coil.training.loop import Batch, Forward, Loss
from coil2coil.training.methods.base import masked_mean

NOISE_LEVEL_WEIGHT = 0.35
"""The weight of the mean absolute error of log σ, beside the logarithm of the image's loss."""
EPSILON = 1e-12
"""Keeps both logarithms finite. σ is zero only in padding, which has no weight."""


def with_noise_supervision(image_loss: Loss) -> Loss:
    """Turn a method's loss L into log L + 0.35·mean|log σ̂ − log σ|, for the U-Net's estimate σ̂ inside the mask.

    With the logarithm, the balance of the two terms does not depend on the SNR. A batch must hold σ as "noise".
    """

    def loss(network: Forward, batch: Batch) -> torch.Tensor:
        prediction = network(batch["input"], n_adjacent=0)
        level_error = (prediction.log_noise - torch.log(batch["noise"] + EPSILON)).abs()
        log_image_loss = torch.log(image_loss(lambda _: prediction.centre, batch) + EPSILON)
        return log_image_loss + NOISE_LEVEL_WEIGHT * masked_mean(level_error, batch["weight"])

    return loss
