"""Combining the coils into the image to denoise: optimally, or by the sum of squares where that would lose signal."""

import numpy as np
from scipy import ndimage

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.fourier import squared_magnitude, sum_of_squares
from coil2coil.coils.leakage import CERTAIN_LEAK, LIKELY_LEAK, leak_ratio
from coil2coil.coils.sampling import nonzero
from coil2coil.coils.sense import Unfolding, coil_inner_product

SNR_RAMP = (7, 14)
"""Below the first SNR a leak must be certain, and above the second it need only be likely. Empirical."""
LEAK_RATIO_RAMP = (1, 1.15)
"""Between these values of `leak_ratio`, the weight of the sum of squares rises from 0 to 1. Empirical."""


def combine_coils(slice: CoilSlice) -> np.ndarray:
    """Combine the coil images of a slice that is not aliased into one (rows, cols) complex64 image.

    One set of maps cannot describe two overlapping tissues, as where anatomy wraps around. The optimal combination x̂
    is then wrong, since it takes the remainder for noise. So the magnitude m is blended with the sum of squares:

        m² = (1 − w) |x̂|² + w · max(Σ|y|² − (tr Ψ − var x̂), 0)

    The weight w rises with the evidence of a leak into the null space. The floor that is subtracted gives both terms
    the same expected value where there is no leak, so they meet without a seam. The phase is that of (1 − w) x̂ + w sᴴy.

    Reference: Roemer et al., Magn Reson Med 16:192, 1990, for both combinations.
    """
    unfolding = slice.unfolding()
    scale = np.abs(slice.images).max()  # keeps the squares within the range of single precision
    images = slice.images * (1 / scale)
    optimal = unfolding.image / scale
    weight = _sum_of_squares_weight(unfolding)
    noise_floor = np.maximum(np.trace(slice.covariance).real - unfolding.variance, 0) / float(scale) ** 2
    above_floor = np.maximum(sum_of_squares(images) - noise_floor, 0)
    energy = (1 - weight) * squared_magnitude(optimal) + weight * above_floor
    phase = np.sign((1 - weight) * optimal + weight * coil_inner_product(slice.maps, images))
    return (np.sqrt(energy) * phase * scale * nonzero(slice.images)).astype(np.complex64)


def _sum_of_squares_weight(unfolding: Unfolding) -> np.ndarray:
    """Compute the weight of the sum of squares in `combine_coils`, (rows, cols): 0 with no leak, 1 with a clear one.

    A false alarm adds the very noise that raised it, which shows as a spot where the image is dark. Dark voxels
    therefore take the stricter test.
    """
    snr = np.abs(unfolding.image) / np.sqrt(unfolding.variance / 2)
    brightness = np.interp(snr, SNR_RAMP, (0, 1))
    ratio = brightness * leak_ratio(unfolding, LIKELY_LEAK) + (1 - brightness) * leak_ratio(unfolding, CERTAIN_LEAK)
    weight = np.interp(ratio, LEAK_RATIO_RAMP, (0, 1))
    dilated = ndimage.maximum_filter(weight, 3)
    return ndimage.uniform_filter(dilated, 3).clip(0, 1)
