"""The objectives between Noise2Noise and Coil2Coil, each one difference from the one before.

They need a simulation's true maps and covariance. Their labels' noise is independent of the input's by construction.
"""

import numpy as np

from coil2coil.coils.fourier import power
from coil2coil.coils.pairs import noise_moments, split_coils
from coil2coil.coils.sense import inner
from coil2coil.coils.white_noise import complex_noise
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.methods import Method

RUNGS = {
    "half": "the input comes from half the coils",
    "shaded": "it keeps their shading",
    "noisier": "the label is as noisy as the other half",
    "floor": "it has that half's Rician floor",
    "weighted": "the sensitivities weigh the loss",
}


class Rung(Method):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.taken = list(RUNGS)[: list(RUNGS).index(name) + 1]

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        coils = scan.slice(index)
        j, k = split_coils(len(coils.maps), rng)
        sensitivity_j, sensitivity_k = power(coils.maps[j]).sum(0), power(coils.maps[k]).sum(0)
        input = np.abs(inner(coils.maps[j], coils.images[j]))
        variance_j, variance_k, shared = noise_moments(coils.maps, coils.covariance, j, k)
        variance, of_all = variance_k / sensitivity_k**2, variance_j + variance_k + 2 * shared
        noise = complex_noise(input.shape, rng)

        label = scan.second(index)
        if "floor" in self.taken:
            label = np.abs(scan.clean(index) + np.sqrt(variance / 2) * noise)
        elif "noisier" in self.taken:
            label = label + np.sqrt(np.maximum(variance - of_all, 0) / 2) * noise.real
        shading = sensitivity_j if "shaded" in self.taken else np.ones_like(input)
        weight = sensitivity_j * sensitivity_k if "weighted" in self.taken else 1
        arrays = input * shading / sensitivity_j, weight * label, coils.mask, weight / shading
        return Example(*(array[None] for array in arrays))
