"""The objectives between Noise2Noise and Coil2Coil. Each rung of this ladder adds one difference to the one before.

They need a simulation's true maps and covariance. Their labels' noise is independent of the input's by construction.
"""

from enum import StrEnum

import numpy as np

from coil2coil.coils.fourier import squared_magnitude
from coil2coil.coils.sense import coil_inner_product
from coil2coil.coils.training_pairs import noise_moments, split_coils
from coil2coil.coils.white_noise import complex_noise
from coil2coil.training.data.cache_entry import CachedScan, LabelImage
from coil2coil.training.data.examples import Example
from coil2coil.training.methods import Method


class Rung(StrEnum):
    """The rungs in order. The values are part of the runs' names."""

    HALF = "half"
    SHADED = "shaded"
    NOISIER = "noisier"
    FLOOR = "floor"
    WEIGHTED = "weighted"


DESCRIPTIONS = {
    Rung.HALF: "the input comes from half the coils",
    Rung.SHADED: "it keeps their shading",
    Rung.NOISIER: "the label is as noisy as the other half",
    Rung.FLOOR: "it has that half's Rician floor",
    Rung.WEIGHTED: "the sensitivities weigh the loss",
}


class LadderMethod(Method):
    """The loss is w²·|f(h·I_J / S_J) / h − label|², for the image I_J and the sensitivity S_J of half the coils.

    On the first rung the shading h and the weight w are 1, and the label is a second all-coil magnitude. Later rungs
    set h = S_J, give the label the noise of the other half K and then its Rician floor, and set w = S_J·S_K.
    """

    def __init__(self, rung: Rung) -> None:
        super().__init__()
        rungs = list(Rung)
        self.climbed = rungs[: rungs.index(rung) + 1]

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        coils = scan.slice(index)
        j, k = split_coils(len(coils.maps), rng)
        sensitivity_j = squared_magnitude(coils.maps[j]).sum(0)
        sensitivity_k = squared_magnitude(coils.maps[k]).sum(0)
        image_j = np.abs(coil_inner_product(coils.maps[j], coils.images[j]))
        variance_j, variance_k, covariance_jk = noise_moments(coils.maps, coils.covariance, j, k)
        variance_of_half = variance_k / sensitivity_k**2
        variance_of_all = variance_j + variance_k + 2 * covariance_jk
        noise = complex_noise(image_j.shape, rng)

        label = scan.label(LabelImage.SECOND, index)
        if Rung.FLOOR in self.climbed:
            label = np.abs(scan.label(LabelImage.CLEAN, index) + np.sqrt(variance_of_half / 2) * noise)
        elif Rung.NOISIER in self.climbed:
            label = label + np.sqrt(np.maximum(variance_of_half - variance_of_all, 0) / 2) * noise.real
        shading = sensitivity_j if Rung.SHADED in self.climbed else np.ones_like(image_j)
        weight = sensitivity_j * sensitivity_k if Rung.WEIGHTED in self.climbed else 1
        example = Example(image_j * shading / sensitivity_j, weight * label, coils.mask, gain=weight / shading)
        return example.map(lambda plane: plane[None])
