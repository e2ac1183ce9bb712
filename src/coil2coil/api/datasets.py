"""Denoising pydicom Datasets in memory."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from io import BytesIO

from pydicom import Dataset, dcmread

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.formats.dicom.instance import Instance, describe
from coil2coil.formats.dicom.phases import Phases
from coil2coil.formats.dicom.reading import borrow
from coil2coil.formats.dicom.series import COPY, DicomSeries
from coil2coil.series.series import Product, Series


def denoise_datasets(
    datasets: Sequence[Dataset], denoiser: Denoiser, *, together: bool, noise_map: bool, assume_magnitude: bool
) -> list[list[Dataset]]:
    """The derived Datasets in the same order, and with `noise_map` a second list. Phase images stay as they are."""
    instances = _describe(datasets, assume_magnitude)
    phases, by_series = Phases(instances), defaultdict(list)
    for instance in instances:
        by_series[() if together else instance.series].append(instance)
    opened = [DicomSeries(members, phases) for members in by_series.values()]
    has_phase = any(any(series.phases) or series.phase_left_out for series in opened)
    for index, instance in enumerate(instances):
        if instance.objection and instance.objection.args != (COPY,) and not (instance.phases and has_phase):
            raise InputError(f"data set {index} cannot be denoised: {instance.objection}")
    products = [Product.DENOISED, Product.NOISE] if noise_map else [Product.DENOISED]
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


def open_datasets(datasets: Sequence[Dataset]) -> Series:
    """A mask, a noise map or a noise scan."""
    dicom = DicomSeries(_describe(datasets, assume_magnitude=True))
    if len(dicom.groups) != 1:
        raise InputError("a mask, noise map or noise scan must be one evenly spaced stack of MR images")
    return dicom.series(dicom.groups[0])


def _describe(datasets: Sequence[Dataset], assume_magnitude: bool) -> list[Instance]:
    return [describe(borrow(one), partial(borrow, one), force=True, assume=assume_magnitude) for one in datasets]
