"""Smoothing a map that is known better in some places than in others."""

from collections.abc import Sequence

import numpy as np


def weighted_smooth(values: np.ndarray, weights: np.ndarray, widths: Sequence[float]) -> np.ndarray:
    """Normalised convolution, G * (w·v) / G * w, with a Gaussian G. It is zero where no weight is in reach.

    Args:
        values: The map v, of any shape.
        weights: The confidence w in each value, of the same shape. A mask will do.
        widths: The Gaussian's standard deviation along each axis, in voxels.

    Reference: Knutsson and Westin, Proc CVPR, 515, 1993.
    """
    from scipy import ndimage

    weights = weights.astype(values.dtype)
    total = ndimage.gaussian_filter(values * weights, widths)
    weight = ndimage.gaussian_filter(weights, widths)
    return np.divide(total, weight, out=np.zeros_like(total), where=weight > 0)
