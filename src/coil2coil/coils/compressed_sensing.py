"""Variable-density random undersampling, and its reconstruction by compressed sensing, for the N2N-CS baseline.

Unlike elsewhere in this package, k-space has its origin at [0, 0] here, as `fft2` leaves it.

Reference: Lustig, Donoho and Pauly, Magn Reson Med 58:1182, 2007.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, optimize

WAVELET_LEVELS = 3
THRESHOLD_SCHEDULE = np.geomspace(0.5, 0.02, 12).tolist()
"""The soft threshold of each iteration, as a share of the image's mean magnitude. Empirical."""
KNEE_BRACKET = (1e-4, 100)
"""The range in which k₀ is sought, in cycles per voxel: from keeping almost no sample to keeping almost all."""


@lru_cache(16)
def sampling_density(shape: tuple[int, int], share: float) -> np.ndarray:
    """Return each k-space sample's chance of being kept, 1 / (1 + (k / k₀)²), with k = 0 at the index (0, 0).

    k is the distance from the centre of k-space, in cycles per pixel. k₀ is chosen so that the mean chance is `share`.
    """
    rows, cols = shape
    radius_squared = np.add.outer(fft.fftfreq(rows) ** 2, fft.fftfreq(cols) ** 2)

    def density(knee: float) -> np.ndarray:
        return 1 / (1 + radius_squared / knee**2)

    return density(optimize.brentq(lambda knee: density(knee).mean() - share, *KNEE_BRACKET))


def undersample(shape: tuple[int, int], share: float, rng: np.random.Generator) -> np.ndarray:
    """Draw the samples to keep, (rows, cols) bool, which are `share` of all on average."""
    return rng.random(shape) < sampling_density(shape, share)


def reconstruct(kspace: np.ndarray, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Find a complex image that agrees with the kept samples and is sparse in Haar wavelets.

    Each iteration soft-thresholds the wavelet coefficients, and then restores the measured samples.

    Args:
        kspace: fft2 of the image, (rows, cols).
        kept: The samples that may be used, as a bool array of the same shape.
        rng: Shifts the wavelets' grid in each iteration (cycle spinning), which avoids blocks.
    """
    image = fft.ifft2(kspace * kept)
    mean_magnitude = float(np.abs(image).mean())
    if not mean_magnitude:
        return image
    rows, cols = image.shape
    block = 2**WAVELET_LEVELS
    for threshold in THRESHOLD_SCHEDULE:
        top, left = rng.integers(block, size=2)
        padded = np.pad(image, [(top, -(top + rows) % block), (left, -(left + cols) % block)], "wrap")
        sparse = _soft_threshold_wavelets(padded, threshold * mean_magnitude, WAVELET_LEVELS)
        sparse = sparse[top : top + rows, left : left + cols]
        image = fft.ifft2(np.where(kept, kspace, fft.fft2(sparse)))
    return image


def _haar_2x2(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> list[np.ndarray]:
    """Apply the orthonormal Haar transform, which is its own inverse, to the blocks [[a, b], [c, d]]."""
    upper_mean, lower_mean = (a + b) * 0.5, (c + d) * 0.5
    upper_step, lower_step = (a - b) * 0.5, (c - d) * 0.5
    return [upper_mean + lower_mean, upper_step + lower_step, upper_mean - lower_mean, upper_step - lower_step]


def _soft_threshold_wavelets(image: np.ndarray, threshold: float, levels: int) -> np.ndarray:
    """Replace each Haar detail coefficient w, down to `levels` scales, by w · max(1 − threshold / |w|, 0)."""
    if not levels:
        return image
    corners = [np.s_[row::2, col::2] for row in (0, 1) for col in (0, 1)]
    coarse, *details = _haar_2x2(*[image[corner] for corner in corners])
    coarse = _soft_threshold_wavelets(coarse, threshold, levels - 1)
    details = [detail * (1 - threshold / np.maximum(np.abs(detail), threshold)) for detail in details]
    result = np.empty_like(image)
    for corner, values in zip(corners, _haar_2x2(coarse, *details), strict=True):
        result[corner] = values
    return result
