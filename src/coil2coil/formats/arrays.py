"""NumPy arrays as series, and the geometry that goes with them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coil2coil.errors import InputError
from coil2coil.series.geometry import LPS_TO_RAS
from coil2coil.series.series import Series, Volume


def check_array(array: np.ndarray) -> None:
    if array.dtype.kind not in "iufc" or not 2 <= array.ndim <= 4 or not array.size:
        raise InputError(f"an image is a 2D, 3D or 4D array of numbers, not {array.dtype} of shape {array.shape}")


def to_series(array: np.ndarray, steps: np.ndarray | None) -> Series:
    """From (x, y), (x, y, z) or (x, y, z, n_volumes). Masked voxels become NaN."""
    check_array(array)
    volumes = array[(..., *[None] * (4 - array.ndim))].T

    def read(index: int) -> np.ndarray:
        return np.ma.filled(volumes[index].astype(real_type(array), copy=False), np.nan)

    return Series(volumes.shape[1:], [Volume()] * len(volumes), read, steps, array.dtype.kind == "c")


def real_type(array: np.ndarray) -> type:
    """The type that holds an array's real, unscaled values."""
    return np.complex64 if array.dtype.kind == "c" else np.float32


def steps_of(voxel_size: Sequence[float], n_axes: int) -> np.ndarray:
    sizes = np.asarray(voxel_size, float)
    if sizes.ndim != 1 or len(sizes) not in (3, n_axes) or not (np.isfinite(sizes[:3]) & (sizes[:3] > 0)).all():
        raise InputError("voxel_size needs one positive size in millimetres for each spatial axis")
    return np.diag([*sizes, 1.0][:3])


def itk_affine(image: Any) -> np.ndarray:
    n_axes, affine = image.GetDimension(), np.eye(4)
    n = min(n_axes, 3)
    affine[:n, :n] = (np.reshape(image.GetDirection(), (n_axes, n_axes)) * image.GetSpacing())[:n, :n]
    affine[:n, 3] = image.GetOrigin()[:n]
    affine[:3] = LPS_TO_RAS @ affine[:3]
    return affine
