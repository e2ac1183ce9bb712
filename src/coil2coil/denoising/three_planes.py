"""Averaging the results from the three planes of an isotropic volume, in each of which the network errs differently."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from coil2coil.denoising.neighbours import WIDEST_SPACING
from coil2coil.series.series import Planes, Result, Series

MAX_ANISOTROPY = 1.25
"""The ratio of a voxel's longest side to its shortest, up to which it counts as isotropic."""
MIN_SIDE = 32
"""In voxels. A thinner slab would be cut into strips that are too narrow to estimate the noise in."""
KEPT_DETAIL_RAMP = (0.2, 0.5)
"""In σ. As the usual plane keeps this much more of a voxel than the mean does, its weight rises from a third to 1."""


def is_isotropic(series: Series) -> bool:
    """Say whether a series can be cut into slices along any of its three axes."""
    sizes = series.slicing.voxel_size
    if sizes is None or min(series.shape) < MIN_SIDE:
        return False
    return max(sizes) <= min(MAX_ANISOTROPY * min(sizes), WIDEST_SPACING)


def mean_over_planes(series: Series, denoise: Callable[[Series], Result]) -> Result:
    """Denoise one volume y in each of its three planes, and combine the results.

    A faint vessel is found only in a plane that it runs along, so the plain mean m would keep a third of it. The
    result is therefore m + w·(f − m), where f is the result in the usual plane. The weight w rises from 0 to 1 with
    the detail that f keeps beyond m, which is (f − m)·sign(y − m) / σ.

    The usual plane also gives the noise map, and says which voxels lie outside the image and stay as they are.

    Args:
        denoise: Denoises the volume in the slices that a series' `slice_axis` names.
    """
    usual = denoise(series)
    is_changed = np.isfinite(usual.source) & (usual.image != usual.source)
    source = usual.source[is_changed]
    in_usual_plane = usual.image[is_changed]
    total = in_usual_plane
    for axis in series.slicing.axes[1:]:
        total = total + denoise(replace(series, slice_axis=axis)).image[is_changed]
    mean = total / 3
    if usual.noise is not None:
        sigma = usual.noise[is_changed]
        kept_detail = np.real((in_usual_plane - mean) * np.sign(source - mean).conj())
        kept_detail = np.divide(kept_detail, sigma, out=np.zeros_like(kept_detail), where=sigma > 0)
        mean += np.interp(kept_detail, KEPT_DETAIL_RAMP, (0, 1)) * (in_usual_plane - mean)
    image = usual.image.copy()
    image[is_changed] = mean
    return replace(usual, image=image, planes=Planes.THREE)
