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
from coil2coil.series.series import Product


def denoise(
    image: Any,
    *,
    voxel_size: Sequence[float] | None = None,
    strength: float = 1,
    model: Model | Path | str | None = None,
) -> Any:
    """Remove noise from a magnitude or complex MR image. Several threads may call this at once.

    image: an (x, y), (x, y, z) or (x, y, z, n_volumes) array, a nibabel or SimpleITK image, or a list of pydicom
        Datasets. It is left unchanged.
    voxel_size: millimetres along x, y and z. Without it an array's slices lie on the third axis and are taken as
        unrelated; the other kinds have their own geometry.
    strength: from 0, which returns the input, to 1.
    model: a model file or a loaded model; by default the bundled one.

    Returns the same kind, on the same scale: float32 or complex64 values, or derived Datasets in the same order.
    """
    if isinstance(image, str | Path):
        raise InputError("denoise takes an image, not a path; pass nibabel.load(path) or [pydicom.dcmread(path), ...]")
    denoiser = Denoiser(model if isinstance(model, Model) else load_model(model), strength)
    if _is_dataset(image) or (isinstance(image, Sequence) and image and all(map(_is_dataset, image))):
        if voxel_size is not None:
            raise InputError("Datasets have their own geometry; leave out `voxel_size`")
        return _denoise_datasets([image], denoiser)[0] if _is_dataset(image) else _denoise_datasets(image, denoiser)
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
    return restore(arrays.like(array, (result.image for result in denoiser(series))))


def _is_dataset(image: object) -> bool:
    """Without importing pydicom, which only those who have a Dataset need."""
    return any(kind.__module__ == "pydicom.dataset" for kind in type(image).__mro__)


def _denoise_datasets(datasets: Sequence[Any], denoiser: Denoiser) -> list[Any]:
    from pydicom import dcmread

    from coil2coil.formats.dicom.instance import describe
    from coil2coil.formats.dicom.reading import borrow
    from coil2coil.formats.dicom.series import COPY, DicomSeries

    instances = [describe(borrow(one), partial(borrow, one), force=True) for one in datasets]
    by_series = defaultdict(list)
    for instance in instances:
        by_series[instance.series].append(instance)
    opened = [DicomSeries(members) for members in by_series.values()]
    for index, instance in enumerate(instances):
        if instance.objection and instance.objection.args != (COPY,):
            raise InputError(f"data set {index} cannot be denoised: {instance.objection}")
    files = {
        (instance.series, instance.digest): derive(Product.DENOISED)
        for series in opened
        for instance, derive in series.process(denoiser, denoiser.provenance, series.changed)
    }
    return [dcmread(BytesIO(files[instance.series, instance.digest])) for instance in instances]
