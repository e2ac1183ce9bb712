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
KEPT_DETAIL = (0.2, 0.5)
"""In σ. Where the usual plane keeps so much more of a voxel than the mean does, its weight rises from a third to 1."""


def is_isotropic(series: Series) -> bool:
    sizes = series.slicing.voxel_size
    if sizes is None or min(series.shape) < MIN_SIDE:
        return False
    return max(sizes) <= min(MAX_ANISOTROPY * min(sizes), WIDEST_SPACING)


def mean_over_planes(series: Series, denoise: Callable[[Series], Result]) -> Result:
    """Denoise one volume in each plane. The usual plane gives the noise map, and says which voxels stay as they are.

    A faint vessel is found only in a plane that it runs along, so a plain mean would keep a third of it. Where the
    usual plane plainly kept more, its result therefore stands.
    """
    usual = denoise(series)
    is_changed = np.isfinite(usual.source) & (usual.image != usual.source)
    source, first = usual.source[is_changed], usual.image[is_changed]
    others = (denoise(replace(series, slice_axis=axis)).image[is_changed] for axis in series.slicing.axes[1:])
    mean = sum(others, first) / 3
    if usual.noise is not None:
        sigma, kept = usual.noise[is_changed], np.real((first - mean) * np.sign(source - mean).conj())
        kept = np.divide(kept, sigma, out=np.zeros_like(kept), where=sigma > 0)
        mean += np.interp(kept, KEPT_DETAIL, (0, 1)) * (first - mean)
    image = usual.image.copy()
    image[is_changed] = mean
    return replace(usual, image=image, planes=Planes.THREE)
