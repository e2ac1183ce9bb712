"""Images in memory: NumPy arrays, and nibabel's and SimpleITK's images."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.spatialimages import SpatialImage

from coil2coil.errors import InputError
from coil2coil.formats import nifti
from coil2coil.formats.volume_file import Form
from coil2coil.series.geometry import LPS_TO_RAS
from coil2coil.series.series import Provenance, Series, Volume


def to_series(array: np.ndarray, steps: np.ndarray | None) -> Series:
    """From (x, y), (x, y, z) or (x, y, z, n_volumes). Masked voxels become NaN."""
    if array.dtype.kind not in "iufc" or not 2 <= array.ndim <= 4 or not array.size:
        raise InputError(f"an image is a 2D, 3D or 4D array of numbers, not {array.dtype} of shape {array.shape}")
    volumes = _as_volumes(array)

    def read(index: int) -> np.ndarray:
        return np.ma.filled(volumes[index].astype(_real_type(array), copy=False), np.nan)

    return Series(volumes.shape[1:], [Volume()] * len(volumes), read, steps, array.dtype.kind == "c")


def like(array: np.ndarray, volumes: Iterable[np.ndarray]) -> np.ndarray:
    """The volumes of `to_series(array)`, put back in its shape."""
    result: np.ndarray = np.empty_like(array, _real_type(array), subok=False)
    for target, volume in zip(_as_volumes(result), volumes, strict=True):
        target[:] = volume
    return result


def steps_of(voxel_size: Sequence[float], n_axes: int) -> np.ndarray:
    sizes = np.asarray(voxel_size, float)
    if sizes.ndim != 1 or len(sizes) not in (3, n_axes) or not (np.isfinite(sizes[:3]) & (sizes[:3] > 0)).all():
        raise InputError("voxel_size needs one positive size in millimetres for each spatial axis")
    return np.diag([*sizes, 1.0][:3])


def from_nibabel(image: SpatialImage) -> tuple[np.ndarray, np.ndarray | None]:
    """The (x, y, ...) array and its voxel steps."""
    if isinstance(image.header, Nifti1Header):
        return np.asarray(image.dataobj), nifti.voxel_steps(image.header, image.affine)
    return np.asarray(image.dataobj), None if image.affine is None else image.affine[:3, :3]


def to_nibabel(source: SpatialImage, array: np.ndarray, made: Provenance) -> SpatialImage:
    header = (
        nifti.derived_header(source.header, Form(made.mark))
        if isinstance(source.header, Nifti1Header)
        else source.header.copy()
    )
    header.set_data_dtype(array.dtype)
    return type(source)(array, source.affine, header)


def is_itk(image: object) -> bool:
    return any(kind.__module__.startswith("SimpleITK") and kind.__name__ == "Image" for kind in type(image).__mro__)


def from_itk(image: Any) -> tuple[np.ndarray, np.ndarray]:
    import SimpleITK

    if "vector" in image.GetPixelIDTypeAsString():
        raise InputError("this SimpleITK image holds vectors or colours; give one component, or a 4D image")
    return SimpleITK.GetArrayViewFromImage(image).T, itk_affine(image)[:3, :3]


def itk_affine(image: Any) -> np.ndarray:
    n_axes, affine = image.GetDimension(), np.eye(4)
    n = min(n_axes, 3)
    affine[:n, :n] = (np.reshape(image.GetDirection(), (n_axes, n_axes)) * image.GetSpacing())[:n, :n]
    affine[:n, 3] = image.GetOrigin()[:n]
    affine[:3] = LPS_TO_RAS @ affine[:3]
    return affine


def to_itk(source: Any, array: np.ndarray) -> Any:
    import SimpleITK

    image = SimpleITK.GetImageFromArray(array.T, isVector=False)
    image.CopyInformation(source if array.ndim == source.GetDimension() else source[:, :, :, 0])
    return image


def _as_volumes(array: np.ndarray) -> np.ndarray:
    return array[(..., *[None] * (4 - array.ndim))].T


def _real_type(array: np.ndarray) -> type:
    return np.complex64 if array.dtype.kind == "c" else np.float32
