"""Telling tissue from air in a combined image whose noise variance is known."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class TissueThresholds:
    """The numbers of the tissue mask, all empirical. A power ratio is |x̂|² over the noise variance, and is 1 in air."""

    max_power_ratio: float = 6
    """The ratio is capped before it is smoothed, or bright edges would spread into the air."""
    smoothing: float = 1.5
    """The standard deviation of the Gaussian, in voxels."""
    median_power_ratios: tuple[float, ...] = (6, 12, 150)
    min_power_ratios: tuple[float, ...] = (2.5, 3.1, 4)
    """The threshold for tissue of each of those median ratios. A brighter image can afford a stricter one."""
    bright_quantile: float = 0.95
    min_relative_magnitude: float = 0.06
    """As a share of the tissue's `bright_quantile`. Below it lie ghosts and ringing."""
    min_component_voxels: int = 30
    min_component_one_in: int = 2000
    """Islands and holes are removed if they have fewer than that many voxels, or less than one in so many."""
    zero_power_ratio: float = 1e-8
    """A voxel below this ratio was set to zero, and holds no measurement."""


THRESHOLDS = TissueThresholds()


def tissue_mask(image: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Find the voxels whose smoothed power stands out of the noise, without ghosts, specks and small holes.

    Args:
        image: The combined image, (rows, cols).
        variance: The variance of its complex noise, of the same shape.

    Returns:
        (rows, cols) bool.
    """
    energy = np.abs(image).astype(float) ** 2
    ratio = np.divide(energy, variance, out=np.zeros_like(energy), where=variance > 0)
    local_ratio = ndimage.gaussian_filter(np.minimum(ratio, THRESHOLDS.max_power_ratio), THRESHOLDS.smoothing)
    mask = local_ratio > min(THRESHOLDS.min_power_ratios)
    if mask.any():
        threshold = np.interp(np.median(ratio[mask]), THRESHOLDS.median_power_ratios, THRESHOLDS.min_power_ratios)
        bright_energy = np.quantile(energy[mask], THRESHOLDS.bright_quantile)
        above_ghosts = energy > THRESHOLDS.min_relative_magnitude**2 * bright_energy
        mostly_above_ghosts = ndimage.uniform_filter(above_ghosts.astype(np.float32), 3) > 0.5
        mask &= (local_ratio > threshold) & mostly_above_ghosts
    min_voxels = max(THRESHOLDS.min_component_voxels, mask.size // THRESHOLDS.min_component_one_in)
    without_islands = _remove_small_components(ndimage.binary_opening(mask), min_voxels)
    without_holes = ~_remove_small_components(~without_islands, min_voxels)
    return without_holes & (energy > THRESHOLDS.zero_power_ratio * variance)


def _remove_small_components(mask: np.ndarray, min_voxels: int) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    return mask & (np.bincount(labels.ravel()) >= min_voxels)[labels]
