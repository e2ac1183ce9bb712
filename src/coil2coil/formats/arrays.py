"""NumPy arrays as series, and the geometry that goes with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coil2coil.errors import InputError
from coil2coil.series.geometry import LPS_TO_RAS
from coil2coil.series.series import Series, Volume


def check_array(array: np.ndarray) -> None:
    """Refuse an array that cannot be an image."""
    if array.dtype.kind not in "iufc" or not 2 <= array.ndim <= 4 or not array.size:
        raise InputError(f"an image is a 2D, 3D or 4D array of numbers, not {array.dtype} of shape {array.shape}")


def to_series(array: np.ndarray, steps: np.ndarray | None) -> Series:
    """View an array of (x, y), (x, y, z) or (x, y, z, n_volumes) as a series. Masked voxels become NaN.

    Args:
        steps: (3, 3), whose columns are the displacements in RAS millimetres along x, y and z, if they are known.
    """
    check_array(array)
    volumes = with_four_axes(array).T

    def read(index: int) -> np.ndarray:
        return np.ma.filled(volumes[index].astype(real_type(array), copy=False), np.nan)

    return Series(volumes.shape[1:], [Volume()] * len(volumes), read, steps, array.dtype.kind == "c")


def with_four_axes(array: np.ndarray) -> np.ndarray:
    """Return a view with axes of length 1 appended, up to four."""
    return array[(..., *[np.newaxis] * (4 - array.ndim))]


def real_type(array: np.ndarray) -> type:
    """Return the type in which an array's values are denoised: complex64 if they are complex, and else float32."""
    return np.complex64 if array.dtype.kind == "c" else np.float32


def steps_of(voxel_size: Sequence[float], n_axes: int) -> np.ndarray:
    """Make the (3, 3) steps of an array with `n_axes` axes from its voxel size in millimetres."""
    sizes = np.asarray(voxel_size, float)
    if sizes.ndim != 1 or len(sizes) not in (3, n_axes) or not (np.isfinite(sizes[:3]) & (sizes[:3] > 0)).all():
        raise InputError("voxel_size needs one positive size in millimetres for each spatial axis")
    return np.diag([*sizes, 1.0][:3])


def itk_affine(image: Any) -> np.ndarray:
    """Return the (4, 4) affine from voxels to RAS millimetres of a SimpleITK image or reader. ITK uses LPS."""
    n_axes = image.GetDimension()
    n_spatial = min(n_axes, 3)
    steps = np.reshape(image.GetDirection(), (n_axes, n_axes)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:n_spatial, :n_spatial] = steps[:n_spatial, :n_spatial]
    affine[:n_spatial, 3] = image.GetOrigin()[:n_spatial]
    affine[:3] = LPS_TO_RAS @ affine[:3]
    return affine
