"""The public function `denoise`, which takes images in memory and returns objects of the same kind."""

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
from coil2coil.formats.python_images import AXES, Axes, MemoryImage, is_instance, open_companion, open_image
from coil2coil.series.joining import concatenate_series, same_grid
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.region import Region
from coil2coil.series.series import MapAccumulator, Planes, Product, Result, Series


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

    The input is left unchanged, and several threads may call this function at once. A mask, a noise map or a noise scan
    may be any kind of image but a `Scan`. It is placed by position if both it and the image have one, and must
    otherwise match the image voxel for voxel.

    Args:
        image: A NumPy array or a PyTorch tensor; an image of nibabel, SimpleITK, TorchIO or MONAI; one or several
            pydicom Datasets; or a `Scan`.
        axes: The names of an array's axes in order, chosen from x, y, z and volume. The default is `"x,y,z,volume"`, as
            far as the array has axes, and a channel-first array has `"volume,x,y,z"`.
        voxel_size: An array's voxel size in millimetres along x, y and z. Without it, the slices lie along z and are
            taken as unrelated, which removes less noise from thin slices.
        mask: An image that is zero wherever the input must stay unchanged.
        strength: The fraction of the estimated noise to subtract, from 0, which returns the input, to 1.
        noise_level: The standard deviation σ of one real component of the noise, in the image's units, as a number or
            as a map. It replaces the model's own estimate.
        noise_scan: An image that was acquired without RF excitation, in which σ is measured. Give either this or
            `noise_level`.
        keep_floor: Leave the Rician noise floor in the result, for a fit that models it.
        thorough: Denoise a single isotropic volume in each of its three planes and return the mean, which takes three
            times as long. For any other image this changes nothing, and gives a warning.
        separately: Denoise the volumes of a series one by one, instead of jointly.
        together: Take `image` as a list of images on one grid, denoise them as one series, and return a list. For
            Datasets, join all the series that share a grid.
        assume_magnitude: Treat the input as an image to denoise, whatever its values or its DICOM attributes suggest.
        complex: Return the complex image of a `Scan`, instead of its magnitude.
        noise_map: Also return a map of the local σ of the input's noise.
        model: The path of a model file, or a model from `load_model`. The default is the bundled model.

    Returns:
        An object of the same kind, shape and scale as `image`, with float32 or complex64 values. Datasets give derived
        Datasets in the same order, and a `Scan` gives an array (x, y, z) or (x, y, z, n_volumes). With
        `noise_map=True`, the result is the pair of that object and the noise map.

    Raises:
        InputError: If the input cannot be denoised or the options contradict each other. The message gives the cause
            and the remedy.

    Example:
        ```python
        image = nibabel.load("flair.nii.gz")
        nibabel.save(coil2coil.denoise(image), "denoised.nii.gz")

        array, sigma = coil2coil.denoise(image.get_fdata(), voxel_size=(1, 1, 3), noise_map=True)
        ```
    """
    if isinstance(image, str | Path):
        raise InputError(
            "denoise takes an image, not a path; pass nibabel.load(path), [pydicom.dcmread(path), ...] "
            "or coil2coil.Scan.open(path)"
        )
    if together and separately:
        raise InputError("`together=True` and `separately=True` contradict each other; leave one out")
    is_scan = is_instance(image, "coil2coil", "Scan")
    is_dicom = _are_datasets(image)
    if (is_scan or is_dicom) and (axes is not None or voxel_size is not None):
        raise InputError("Datasets and scans have their own geometry; leave out `axes` and `voxel_size`")
    if complex and not is_scan:
        raise InputError("`complex=True` is for a Scan; a complex image gives a complex result without it")
    if together and not (isinstance(image, list | tuple) and image):
        raise InputError("`together=True` takes a list of images on one grid")
    if isinstance(image, list | tuple) and not (together or is_dicom) and any(hasattr(one, "shape") for one in image):
        raise InputError("this is a list of images; denoise them one by one, or as one series with `together=True`")

    images = []
    if not (is_scan or is_dicom):
        images = [open_image(one, voxel_size, axes) for one in (image if together else [image])]
    companion_axes = images[0].axes if images else AXES
    denoiser = _WarningDenoiser(
        model if isinstance(model, Model) else load_model(model),
        strength=strength,
        separately=separately,
        mask=None if mask is None else Region.from_mask(_companion(mask, companion_axes)),
        noise_level=_noise_level(noise_level, noise_scan, companion_axes),
        keep_floor=keep_floor,
        thorough=thorough,
    )
    if is_dicom:
        from coil2coil.api.dicom_datasets import denoise_datasets

        products = denoise_datasets(
            _as_sequence(image), denoiser, together=together, noise_map=noise_map, assume_magnitude=assume_magnitude
        )
        derived = {product: many if isinstance(image, Sequence) else many[0] for product, many in products.items()}
        return (derived[Product.DENOISED], derived[Product.NOISE]) if noise_map else derived[Product.DENOISED]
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
    """A denoiser that gives a Python warning where the command would add a note to its summary."""

    def __call__(self, series: Series, *, noise_map: bool = False) -> Iterator[Result]:
        return map(self._warn_if_not_thorough, super().__call__(series, noise_map=noise_map))

    @staticmethod
    def _warn_if_not_thorough(result: Result) -> Result:
        if result.planes is Planes.ONE_THOUGH_THOROUGH:
            warnings.warn("`thorough=True` changed nothing, since this is no single isotropic volume", stacklevel=1)
        return result


def _denoise_images(images: list[MemoryImage], denoiser: Denoiser, noise_map: bool) -> tuple[list[Any], Any]:
    """Denoise images on one grid as a single series.

    Returns:
        Each image's result, as an object of that image's kind, and the series' one noise map or None.
    """
    first = images[0].series
    for series in (image.series for image in images):
        same_voxel_size = np.allclose(series.slicing.sizes, first.slicing.sizes)
        if not (same_grid(first, series) and same_voxel_size and series.is_complex == first.is_complex):
            raise InputError("`together=True` needs images of one size, position and type; denoise these one by one")

    results: Iterator[Result] = denoiser(concatenate_series([image.series for image in images]), noise_map=noise_map)
    noise = MapAccumulator()
    if noise_map:
        results = map(noise.add, results)
    volumes = (result.image for result in results)
    mark = denoiser.provenance.mark
    denoised = [image.like(islice(volumes, len(image.series.volumes)), mark) for image in images]
    return denoised, images[0].map_like(noise.volume(), mark) if noise_map else None


def _noise_level(level: Any, scan: Any, axes: Sequence[str]) -> NoiseLevel | None:
    """Return the noise level that the caller states as a number, a map or a noise scan, or None if there is none."""
    if level is not None and scan is not None:
        raise InputError("`noise_level` and `noise_scan` both state the noise; give one of them")
    if scan is not None:
        return NoiseLevel.from_noise_scan(_companion(scan, axes))
    if level is None:
        return None
    is_number = isinstance(level, int | float) or getattr(level, "ndim", None) == 0
    return NoiseLevel.uniform(float(level)) if is_number else NoiseLevel.from_map(_companion(level, axes))


def _companion(image: Any, axes: Sequence[str]) -> Series:
    """Open a mask, a noise map or a noise scan. If it is a bare array, it has the `axes` of the image."""
    if isinstance(image, str | Path):
        raise InputError("`mask`, `noise_level` and `noise_scan` take images, not paths; pass nibabel.load(path)")
    if not _are_datasets(image):
        return open_companion(image, axes)
    from coil2coil.api.dicom_datasets import open_datasets

    return open_datasets(_as_sequence(image))


def _are_datasets(image: Any) -> bool:
    return bool(members := _as_sequence(image)) and all(is_instance(one, "pydicom", "Dataset") for one in members)


def _as_sequence(image: Any) -> Sequence[Any]:
    return image if isinstance(image, Sequence) else [image]
