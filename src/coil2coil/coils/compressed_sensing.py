"""Random undersampling, and reconstruction by compressed sensing (after Lustig et al., Magn Reson Med 2007)."""

from functools import lru_cache

import numpy as np
from scipy import fft, optimize

_LEVELS = 3
_THRESHOLDS = np.geomspace(0.5, 0.02, 12).tolist()  # one for each iteration, over the image's mean magnitude


@lru_cache(16)
def sampling_density(shape: tuple[int, int], share: float) -> np.ndarray:
    """Each sample's chance of being kept, 1 / (1 + (k / k₀)²), with a mean of `share`. The origin is at [0, 0]."""
    radius_squared = np.add.outer(*(fft.fftfreq(n) ** 2 for n in shape))
    knee = optimize.brentq(lambda k: np.mean(1 / (1 + radius_squared / k**2)) - share, 1e-4, 100)
    return 1 / (1 + radius_squared / knee**2)


def undersample(shape: tuple[int, int], share: float, rng: np.random.Generator) -> np.ndarray:
    """Which samples are kept: bool (rows, cols), with the origin at [0, 0]."""
    return rng.random(shape) < sampling_density(shape, share)


def reconstruct(kspace: np.ndarray, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The complex image (rows, cols) that agrees with the `kept` samples of fft2(image) and is sparse in Haar wavelets.

    Iterative soft thresholding with a falling threshold. The wavelets' grid moves each time, which avoids blocks.
    """
    image = fft.ifft2(kspace * kept)
    unit, (rows, cols) = float(np.abs(image).mean()), image.shape
    for threshold in _THRESHOLDS if unit else ():
        top, left = rng.integers(2**_LEVELS, size=2)
        padded = np.pad(image, [(top, -(top + rows) % 2**_LEVELS), (left, -(left + cols) % 2**_LEVELS)], "wrap")
        sparse = _shrink(padded, threshold * unit, _LEVELS)[top : top + rows, left : left + cols]
        image = fft.ifft2(np.where(kept, kspace, fft.fft2(sparse)))
    return image


def _butterfly(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> list[np.ndarray]:
    """The orthonormal 2 × 2 Haar transform, which is its own inverse."""
    upper, lower, across, down = (a + b) * 0.5, (c + d) * 0.5, (a - b) * 0.5, (c - d) * 0.5
    return [upper + lower, across + down, upper - lower, across - down]


def _shrink(image: np.ndarray, threshold: float, levels: int) -> np.ndarray:
    if not levels:
        return image
    corners = [np.s_[row::2, col::2] for row in (0, 1) for col in (0, 1)]
    coarse, *details = _butterfly(*(image[corner] for corner in corners))
    details = [detail * (1 - threshold / np.maximum(np.abs(detail), threshold)) for detail in details]
    result = np.empty_like(image)
    for corner, values in zip(corners, _butterfly(_shrink(coarse, threshold, levels - 1), *details), strict=True):
        result[corner] = values
    return result
