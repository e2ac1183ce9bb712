"""Denoising from Python."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import Model, load_model
from coil2coil.errors import InputError
from coil2coil.formats import arrays
from coil2coil.series.series import NoiseMap, Product


def denoise(
    image: Any,
    *,
    voxel_size: Sequence[float] | None = None,
    strength: float = 1,
    separately: bool = False,
    noise_map: bool = False,
    model: Model | Path | str | None = None,
) -> Any:
    """Remove noise from a magnitude or complex MR image. Several threads may call this at once.

    image: an (x, y), (x, y, z) or (x, y, z, n_volumes) array, a nibabel or SimpleITK image, or a list of pydicom
        Datasets. It is left unchanged.
    voxel_size: millimetres along x, y and z. Without it an array's slices lie on the third axis and are taken as
        unrelated; the other kinds have their own geometry.
    strength: from 0, which returns the input, to 1.
    separately: denoise the volumes of a series one by one, and not together.
    noise_map: also return the local deviation of the noise, of the same kind; one volume, except for Datasets.
    model: a model file or a loaded model; by default the bundled one.

    Returns the same kind, on the same scale: float32 or complex64 values, or derived Datasets in the same order.
    """
    if isinstance(image, str | Path):
        raise InputError("denoise takes an image, not a path; pass nibabel.load(path) or [pydicom.dcmread(path), ...]")
    denoiser = Denoiser(model if isinstance(model, Model) else load_model(model), strength, separately)
    if _is_dataset(image) or (isinstance(image, Sequence) and image and all(map(_is_dataset, image))):
        if voxel_size is not None:
            raise InputError("Datasets have their own geometry; leave out `voxel_size`")
        found = _denoise_datasets([image] if _is_dataset(image) else image, denoiser, noise_map)
        found = [datasets[0] for datasets in found] if _is_dataset(image) else found
        return tuple(found) if noise_map else found[0]
    restore: Callable[[np.ndarray], Any]
    if isinstance(image, SpatialImage):
        (array, steps), restore = (
            arrays.from_nibabel(image),
            partial(arrays.to_nibabel, image, made=denoiser.provenance),
        )
    elif arrays.is_itk(image):
        (array, steps), restore = arrays.from_itk(image), partial(arrays.to_itk, image)
    else:
        array, steps, restore = np.asanyarray(image), None, np.asarray
    series = arrays.to_series(array, steps if voxel_size is None else arrays.steps_of(voxel_size, array.ndim))
    noise = NoiseMap()
    results = denoiser(series, noise_map=noise_map)
    denoised = restore(arrays.like(array, ((noise.add(one) if noise_map else one).image for one in results)))
    return (denoised, restore(noise.volume().T.reshape(array.shape[:3]))) if noise_map else denoised


def _is_dataset(image: object) -> bool:
    """Without importing pydicom, which only those who have a Dataset need."""
    return any(kind.__module__ == "pydicom.dataset" for kind in type(image).__mro__)


def _denoise_datasets(datasets: Sequence[Any], denoiser: Denoiser, noise_map: bool) -> list[Any]:
    from pydicom import dcmread

    from coil2coil.formats.dicom.instance import describe
    from coil2coil.formats.dicom.phases import Phases
    from coil2coil.formats.dicom.reading import borrow
    from coil2coil.formats.dicom.series import COPY, DicomSeries

    instances = [describe(borrow(one), partial(borrow, one), force=True) for one in datasets]
    phases = Phases(instances)
    by_series = defaultdict(list)
    for instance in instances:
        by_series[instance.series].append(instance)
    opened = [DicomSeries(members, phases) for members in by_series.values()]
    has_phase = any(any(series.phases) or series.phase_left_out for series in opened)
    for index, instance in enumerate(instances):
        if instance.objection and instance.objection.args != (COPY,) and not (instance.phases and has_phase):
            raise InputError(f"data set {index} cannot be denoised: {str(instance.objection).partition('; `')[0]}")
    products = [Product.DENOISED, *[Product.NOISE] * noise_map]
    files = {
        (instance.series, instance.digest): [derive(product) for product in products]
        for series in opened
        for instance, derive in series.process(
            partial(denoiser, noise_map=noise_map), denoiser.provenance, series.changed
        )
    }
    found = [files.get((instance.series, instance.digest)) for instance in instances]
    return [
        [dcmread(BytesIO(made[n])) if made else source for source, made in zip(datasets, found, strict=True)]
        for n in range(len(products))
    ]
