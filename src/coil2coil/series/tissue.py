"""Telling bright tissue from air by intensity alone."""

import numpy as np

TISSUE_THRESHOLD = 0.4
"""The least intensity of tissue, as a share of the intensity-weighted mean intensity."""


def bright_tissue(magnitude: np.ndarray) -> np.ndarray:
    """Return the mask of voxels m with m > 0.4·Σm² / Σm.

    Σm² / Σm is the mean intensity weighted by intensity. Air adds little to either sum, so the threshold does not
    depend on how much air is in view. An image of zeros has no tissue.

    Args:
        magnitude: Finite, non-negative values of any shape. They should have little noise, as after denoising or
            averaging, because each voxel is judged on its own.
    """
    values = magnitude.astype(np.float64)
    return values * values.sum() > TISSUE_THRESHOLD * np.square(values).sum()
