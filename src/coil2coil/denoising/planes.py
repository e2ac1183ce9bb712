"""The mean over the three planes of an isotropic volume. The network errs differently in each."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from coil2coil.denoising.neighbours import WIDEST_SPACING
from coil2coil.series.series import Planes, Result, Series

MAX_ANISOTROPY = 1.25
"""The ratio of a voxel's longest side to its shortest, up to which it counts as isotropic."""
MIN_SIDE = 32
"""Voxels. A thinner slab would be cut into strips that are too narrow to estimate the noise in."""


def is_isotropic(series: Series) -> bool:
    sizes = series.slicing.voxel_size
    if sizes is None or min(series.shape) < MIN_SIDE:
        return False
    return max(sizes) <= min(MAX_ANISOTROPY * min(sizes), WIDEST_SPACING)


def mean_over_planes(series: Series, denoise: Callable[[Series], Result]) -> Result:
    """Denoise one volume in each plane. The usual plane gives the noise map, and says which voxels stay as they are."""
    usual = denoise(series)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = usual.image / 3
        for axis in series.slicing.axes[1:]:
            mean += denoise(replace(series, slice_axis=axis)).image / 3
    is_changed = np.isfinite(usual.source) & (usual.image != usual.source)
    return replace(usual, image=np.where(is_changed, mean, usual.image), planes=Planes.THREE)
