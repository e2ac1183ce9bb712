"""Denoising from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar, overload

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.spatialimages import SpatialImage
from numpy.typing import ArrayLike

from coil2coil.errors import InputError
from coil2coil.images import nifti
from coil2coil.images.geometry import apply_to_slices
from coil2coil.inference.model import Model, load_model
from coil2coil.study.settings import Settings

Image = TypeVar("Image", bound=SpatialImage)
ModelChoice = Model | Path | str | None


@overload
def denoise(
    image: Image, *, voxel_size: Sequence[float] | None = None, strength: float = 1, model: ModelChoice = None
) -> Image: ...
@overload
def denoise(
    image: ArrayLike, *, voxel_size: Sequence[float] | None = None, strength: float = 1, model: ModelChoice = None
) -> np.ndarray: ...
def denoise(
    image: SpatialImage | ArrayLike,
    *,
    voxel_size: Sequence[float] | None = None,
    strength: float = 1,
    model: ModelChoice = None,
) -> SpatialImage | np.ndarray:
    """Remove noise from a magnitude or complex MR image.

    image: an (x, y), (x, y, z) or (x, y, z, n_volumes) array, or a nibabel image. It is left unchanged.
    voxel_size: millimetres along x, y and z. Without it an array's slices lie on the third axis and are taken as
        unrelated; a nibabel image has its affine.
    strength: from 0, which returns the input, to 1.
    model: a model file or a loaded model; by default the bundled one.

    Returns float32 (complex64 for complex input) in the same shape and scale, as an array or as a nibabel image.
    """
    if isinstance(image, str | Path):
        raise InputError("denoise takes an array or a nibabel image, not a path; pass nibabel.load(path)")
    settings = Settings(model if isinstance(model, Model) else load_model(model), strength)
    steps = None if voxel_size is None else _steps(voxel_size, np.shape(image))
    if not isinstance(image, SpatialImage):
        return _denoise_array(np.asanyarray(image), steps, settings)
    header = image.header
    if steps is None and isinstance(header, Nifti1Header):
        steps = nifti.voxel_steps(header, image.affine)
    elif steps is None and image.affine is not None:
        steps = image.affine[:3, :3]
    result = _denoise_array(np.asarray(image.dataobj), steps, settings)
    header = nifti.derived_header(header, settings.model.sha256) if isinstance(header, Nifti1Header) else header.copy()
    header.set_data_dtype(result.dtype)
    return type(image)(result, image.affine, header)


def _steps(voxel_size: Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
    sizes = np.asarray(voxel_size, float)
    if sizes.ndim != 1 or len(sizes) not in (3, len(shape)) or not (np.isfinite(sizes[:3]) & (sizes[:3] > 0)).all():
        raise InputError("voxel_size needs one positive size in millimetres for each spatial axis")
    return np.diag([*sizes, 1.0][:3])


def _denoise_array(array: np.ndarray, steps: np.ndarray | None, settings: Settings) -> np.ndarray:
    if array.dtype.kind not in "iufc" or not 2 <= array.ndim <= 4 or not array.size:
        raise InputError(f"an image is a 2D, 3D or 4D array of numbers, not {array.dtype} of shape {array.shape}")
    result = np.empty_like(array, np.complex64 if array.dtype.kind == "c" else np.float32, subok=False)
    as_4d = (..., *[None] * (4 - array.ndim))
    for source, target in zip(np.moveaxis(array[as_4d], 3, 0), np.moveaxis(result[as_4d], 3, 0), strict=True):
        target[:] = np.ma.filled(source.astype(result.dtype, copy=False), np.nan)
        target[:] = apply_to_slices(settings.denoise, target, steps)
    return result
