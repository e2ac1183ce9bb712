"""Telling from the coils that two images lie over each other, as in simultaneous multi-slice."""

import numpy as np
from scipy import ndimage

from coil2coil.coils.espirit import Espirit, calibration_region
from coil2coil.coils.fourier import power, to_images
from coil2coil.coils.sense import Unfolding

OVERLAP = "a simultaneous multi-slice scan, whose slices overlap"
REMEDY = "denoise the scanner's images instead"
_SIDE, _SMALLEST = 56, 40  # with fewer samples, the maps change within a voxel
_UNEXPLAINED, _FAINTEST = 0.15, 0.03
_LEAST_DIVERSITY = 0.03
"""Three real echoes gave 0.006, the two channels of a body coil 0.08, and real arrays 0.11 to 0.54."""


def unexplained_share(block: np.ndarray, covariance: np.ndarray, reference: np.ndarray) -> float:
    """The share of the fine detail that one set of maps leaves, at the median voxel that has any above the noise."""
    region = calibration_region(block, _SIDE)
    shape = region.shape[1:]
    maps = Espirit(block, covariance, shape, reference).maps(shape)
    radius = np.hypot(*(np.linspace(-1, 1, n).reshape(form) for n, form in zip(shape, [(-1, 1), -1], strict=True)))
    window = (np.sin(np.pi * np.minimum(radius, 1)) ** 2).astype(np.float32)
    unfolding = Unfolding(to_images(region * window), maps, covariance * np.mean(window**2))
    # The edge of k-space, where `covariance` was taken, may be quieter than its middle, as under a filter.
    floor = max(1, float(np.quantile(ndimage.uniform_filter(unfolding.null_energy, 9), 0.1)) / 0.8)
    energies = power(unfolding.coefficients[0]), unfolding.null_energy
    along, left = (ndimage.uniform_filter(energy / floor, 5) - 1 for energy in energies)
    left = np.maximum(left - 0.5, 0) * unfolding.n_null
    total, detail = (ndimage.uniform_filter(power(to_images(k)).sum(0), 3) for k in (region, region * window))
    tissue = total > 0.04 * np.quantile(total, 0.95)
    detailed = tissue & (along + left > 3) & (detail > _FAINTEST**2 * total)
    return float(np.median(left[detailed] / (along + left)[detailed])) if detailed.mean() > 0.5 * tissue.mean() else 0.0


def are_shaded_alike(block: np.ndarray) -> bool:
    """Whether every channel has the same share of the signal all over the object, as echoes have and coils do not."""
    magnitudes = np.abs(to_images(block / np.abs(block).max()))
    images = ndimage.gaussian_filter(magnitudes, (0, *np.divide(block.shape[1:], 16)))  # echoes differ only locally
    total = np.linalg.norm(images, axis=0)
    tissue = total > 0.3 * total.max()
    shares = images[:, tissue] / total[tissue]
    return bool(np.sqrt(shares.var(1).sum()) < _LEAST_DIVERSITY)


def find_overlap(block: np.ndarray, covariance: np.ndarray, reference: np.ndarray) -> str | None:
    """Wrap-around overlaps too, but only a part of the anatomy."""
    if min(block.shape[1:]) < _SMALLEST or unexplained_share(block, covariance, reference) < _UNEXPLAINED:
        return None
    return (
        "the coils see two images over most of the anatomy: simultaneous multi-slice, or lines out of order; "
        f"{REMEDY}, or state the order with `sequence` or `line_order`"
    )
