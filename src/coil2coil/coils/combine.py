"""The image to denoise: the optimal coil combination, and the sum of squares where that would lose signal."""

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import power
from coil2coil.coils.masks import CERTAIN, LIKELY, leaking
from coil2coil.coils.sampling import nonzero
from coil2coil.coils.slices import CoilSlice

_BRIGHT = 10  # SNR
_NEGLIGIBLE = 0.02  # of the power, so 1% of the signal


def combine(slice: CoilSlice) -> np.ndarray:
    """(rows, cols) complex64 from a slice that is not aliased.

    One map cannot hold two overlapping tissues, as where anatomy wraps around. There the magnitude is the sum of
    squares less its noise floor, and the phase stays that of the optimal combination.
    """
    unfolding = slice.unfolding()
    unit = np.abs(slice.images).max()
    images, image = slice.images / unit, unfolding.image / unit
    floor = np.maximum(np.trace(slice.covariance).real - unfolding.variance, 0) / float(unit) ** 2
    unexplained = ndimage.uniform_filter(power(images - slice.maps * image).sum(0) - floor, 3)
    # A false alarm adds the noise that raised it, which would show as a spot where the image is dark.
    bright = np.abs(unfolding.image) > _BRIGHT * np.sqrt(unfolding.variance / 2)
    lossy = np.where(bright, leaking(unfolding, LIKELY), leaking(unfolding, CERTAIN))
    lossy &= unexplained > _NEGLIGIBLE * ndimage.minimum_filter(power(image), 3)
    weight = np.minimum(2 * ndimage.uniform_filter(ndimage.maximum_filter(lossy, 3).astype(float), 3), 1)
    energy = (1 - weight) * power(image) + weight * np.maximum(power(images).sum(0) - floor, 0)
    combined = np.sqrt(np.maximum(energy, 0)) * np.exp(1j * np.angle(image)) * unit
    return (combined * nonzero(slice.images)).astype(np.complex64)
