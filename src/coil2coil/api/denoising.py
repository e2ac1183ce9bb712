"""Denoising from Python."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import Model, load_model
from coil2coil.errors import InputError
from coil2coil.formats.classify.kspace import is_kspace
from coil2coil.formats.in_memory import AXES, Axes, MemoryImage, is_instance, open_companion, open_image
from coil2coil.series.joining import joined, same_grid
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.region import Region
from coil2coil.series.series import NoiseMap, Planes, Result, Series


def denoise(
    image: Any,
    *,
    axes: Axes | None = None,
    voxel_size: Sequence[float] | None = None,
    mask: Any = None,
    strength: float = 1,
    noise_level: Any = None,
    noise_scan: Any = None,
    keep_floor: bool = False,
    thorough: bool = False,
    separately: bool = False,
    together: bool = False,
    assume_magnitude: bool = False,
    complex: bool = False,
    noise_map: bool = False,
    model: Model | Path | str | None = None,
) -> Any:
    """Remove noise from a magnitude or complex MR image, or from a multi-coil scan.

    The input is left unchanged, and several threads may call this at once.

    Args:
        image: An array or tensor; an image of nibabel, SimpleITK, TorchIO or MONAI; pydicom Datasets; or a `Scan`.
        axes: The names of an array's axes, from x, y, z and volume, as in "volume,x,y,z". By default they are in that
            order: x, y, z, volume.
        voxel_size: Millimetres along x, y and z. Without it, an array's slices lie along z and are taken as unrelated.
        mask: An image that is zero where nothing may change.
        strength: From 0, which returns the input, to 1.
        noise_level: The standard deviation of one real component of the noise, as a number or as an image.
        noise_scan: An image that was acquired without RF, from which that level is measured.
        keep_floor: Leave the Rician noise floor in, for a fit that models it.
        thorough: Take the mean over the three planes of a single isotropic volume, in three times the time. For other
            images it changes nothing, and warns.
        separately: Denoise the volumes of a series one by one.
        together: `image` is a list of images on one grid, which are denoised as one series and returned as a list.
            Of Datasets, all series that share a grid are.
        assume_magnitude: Take the input for an image, whatever its values or its DICOM attributes suggest.
        complex: Return a `Scan`'s complex image, and not its magnitude.
        noise_map: Return a pair: the result, and the local standard deviation of the noise.
        model: A model file or a loaded model; by default the bundled one.

    Returns:
        The same kind of object on the same scale, with float32 or complex64 values. Datasets give derived Datasets in
        the same order, and a `Scan` gives an array (x, y, z) or (x, y, z, n_volumes).

    Raises:
        InputError: With the cause and the remedy.
    """
    if isinstance(image, str | Path):
        raise InputError(
            "denoise takes an image, not a path; pass nibabel.load(path), [pydicom.dcmread(path), ...] "
            "or coil2coil.Scan.open(path)"
        )
    if together and separately:
        raise InputError("`together=True` and `separately=True` contradict each other; leave one out")
    is_scan, is_dicom = is_instance(image, "coil2coil", "Scan"), _are_datasets(image)
    if (is_scan or is_dicom) and (axes is not None or voxel_size is not None):
        raise InputError("Datasets and scans have their own geometry; leave out `axes` and `voxel_size`")
    if complex and not is_scan:
        raise InputError("`complex=True` is for a Scan; a complex image gives a complex result without it")
    if together and not (isinstance(image, list | tuple) and image):
        raise InputError("`together=True` takes a list of images on one grid")
    if isinstance(image, list | tuple) and not (together or is_dicom) and any(hasattr(one, "shape") for one in image):
        raise InputError("this is a list of images; denoise them one by one, or as one series with `together=True`")

    images = (
        [] if is_scan or is_dicom else [open_image(one, voxel_size, axes) for one in (image if together else [image])]
    )
    companion_axes = images[0].axes if images else AXES
    denoiser = _WarningDenoiser(
        model if isinstance(model, Model) else load_model(model),
        strength,
        separately,
        None if mask is None else _region(_companion(mask, companion_axes)),
        _noise_level(noise_level, noise_scan, companion_axes),
        keep_floor,
        thorough,
    )
    if is_dicom:
        from coil2coil.api.datasets import denoise_datasets

        products = denoise_datasets(
            _listed(image), denoiser, together=together, noise_map=noise_map, assume_magnitude=assume_magnitude
        )
        results = [datasets if isinstance(image, Sequence) else datasets[0] for datasets in products]
        return tuple(results) if noise_map else results[0]
    if is_scan:
        from coil2coil.api.scans import open_scan

        images = [open_scan(image, complex=complex or denoiser.model.info.complex, threads=denoiser.model.threads)]
    elif not assume_magnitude and any(is_kspace(one.series) for one in images):
        raise InputError(
            "this array looks like k-space; pass coil2coil.Scan.from_kspace(array, axes), "
            "or `assume_magnitude=True` if it is an image"
        )
    denoised, noise = _denoise_images(images, denoiser, noise_map)
    result = denoised if together else denoised[0]
    return (result, noise) if noise_map else result


class _WarningDenoiser(Denoiser):
    """Warns of what the command would put in a series' notes."""

    def __call__(self, series: Series, *, noise_map: bool = False) -> Iterator[Result]:
        return map(self._noted, super().__call__(series, noise_map=noise_map))

    @staticmethod
    def _noted(result: Result) -> Result:
        if result.planes is Planes.ONE_THOUGH_THOROUGH:
            warnings.warn("`thorough=True` changed nothing, since this is no single isotropic volume", stacklevel=1)
        return result


def _denoise_images(images: list[MemoryImage], denoiser: Denoiser, noise_map: bool) -> tuple[list[Any], Any]:
    """The images as one series. Gives each one's result in its own kind, and the one noise map or None."""
    first, mark, noise = images[0].series, denoiser.provenance.mark, NoiseMap()
    for series in (image.series for image in images):
        same_steps = np.allclose(series.slicing.sizes, first.slicing.sizes)
        if not (same_grid(first, series) and same_steps and series.is_complex == first.is_complex):
            raise InputError("`together=True` needs images of one size, position and type; denoise these one by one")
    results: Iterator[Result] = denoiser(joined([image.series for image in images]), noise_map=noise_map)
    volumes = ((noise.add(result) if noise_map else result).image for result in results)
    denoised = [image.like(islice(volumes, len(image.series.volumes)), mark) for image in images]
    return denoised, images[0].map_like(noise.volume(), mark) if noise_map else None


def _noise_level(level: Any, scan: Any, axes: Sequence[str]) -> NoiseLevel | None:
    if level is not None and scan is not None:
        raise InputError("`noise_level` and `noise_scan` both state the noise; give one of them")
    if scan is not None:
        return NoiseLevel.from_noise_scan(_companion(scan, axes))
    if level is None:
        return None
    is_number = isinstance(level, int | float) or getattr(level, "ndim", None) == 0
    return NoiseLevel.uniform(float(level)) if is_number else NoiseLevel.from_map(_companion(level, axes))


def _region(mask: Series) -> Region:
    voxels = np.abs(np.nan_to_num(mask.read(0))) > 0
    if len(mask.volumes) > 1 or not voxels.any():
        raise InputError("the mask is empty or has several volumes; give one volume that is not zero where to denoise")
    return Region(voxels, mask.affine)


def _companion(image: Any, axes: Sequence[str]) -> Series:
    if isinstance(image, str | Path):
        raise InputError("`mask`, `noise_level` and `noise_scan` take images, not paths; pass nibabel.load(path)")
    if not _are_datasets(image):
        return open_companion(image, axes)
    from coil2coil.api.datasets import open_datasets

    return open_datasets(_listed(image))


def _are_datasets(image: Any) -> bool:
    return bool(members := _listed(image)) and all(is_instance(one, "pydicom", "Dataset") for one in members)


def _listed(image: Any) -> Sequence[Any]:
    return image if isinstance(image, Sequence) else [image]
