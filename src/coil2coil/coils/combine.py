"""The image to denoise: the optimal coil combination, or the sum of squares where that would lose signal."""

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import power, total_power
from coil2coil.coils.masks import CERTAIN, LIKELY, excesses
from coil2coil.coils.sampling import nonzero
from coil2coil.coils.sense import inner
from coil2coil.coils.slices import CoilSlice

_BRIGHT = (7, 14)  # SNR
_SURE = (1, 1.15)  # the null space's energy over the most that passes for noise


def combine(slice: CoilSlice) -> np.ndarray:
    """(rows, cols) complex64 from a slice that is not aliased.

    One map cannot hold two overlapping tissues, as where anatomy wraps around. The optimal combination then errs
    either way, since it takes what is left over for noise. The more surely that is signal, the nearer the magnitude
    comes to the sum of squares less its noise floor; so the two differ by no more than the noise where they meet.
    """
    unfolding = slice.unfolding()
    unit = np.abs(slice.images).max()
    images, image = slice.images * (1 / unit), unfolding.image / unit
    # A false alarm adds the noise that raised it, which would show as a spot where the image is dark.
    bright = np.interp(np.abs(unfolding.image) / np.sqrt(unfolding.variance / 2), _BRIGHT, (0, 1))
    likely, certain = (np.max(excesses(unfolding, tests), 0) for tests in (LIKELY, CERTAIN))
    weight = np.interp(bright * likely + (1 - bright) * certain, _SURE, (0, 1))
    weight = ndimage.uniform_filter(ndimage.maximum_filter(weight, 3), 3).clip(0, 1)
    floor = np.maximum(np.trace(slice.covariance).real - unfolding.variance, 0) / float(unit) ** 2
    energy = (1 - weight) * power(image) + weight * np.maximum(total_power(images) - floor, 0)
    phase = np.sign((1 - weight) * image + weight * inner(slice.maps, images))
    return (np.sqrt(energy) * phase * unit * nonzero(slice.images)).astype(np.complex64)
