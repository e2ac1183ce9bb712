"""Denoising DICOM images that the caller holds in memory as pydicom Datasets."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from io import BytesIO

from pydicom import Dataset, dcmread

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.formats.dicom.instance import Instance, describe
from coil2coil.formats.dicom.phases import PhaseIndex
from coil2coil.formats.dicom.reading import shallow_copy
from coil2coil.formats.dicom.series import DicomSeries, DuplicateInstance
from coil2coil.series.series import Product, Series


def denoise_datasets(
    datasets: Sequence[Dataset], denoiser: Denoiser, *, together: bool, noise_map: bool, assume_magnitude: bool
) -> dict[Product, list[Dataset]]:
    """Sort Datasets into series, denoise each series, and derive new Datasets as the command would write them.

    The keywords are those of `coil2coil.denoise`.

    Returns:
        For the denoised image and, with `noise_map`, for the noise map: one Dataset for each input, in the same order.
        A phase image is returned as it was given.

    Raises:
        InputError: If a Dataset is damaged, or is neither a magnitude image nor the phase of one.
    """
    instances = _describe(datasets, assume_magnitude)
    phases = PhaseIndex(instances)
    by_series = defaultdict(list)
    for instance in instances:
        by_series[None if together else instance.series].append(instance)
    all_series = [DicomSeries(members, phases) for members in by_series.values()]

    has_phase = any(any(series.phases) or series.phase_left_out for series in all_series)
    for index, instance in enumerate(instances):
        is_duplicate = isinstance(instance.skip_reason, DuplicateInstance)
        is_matched_phase = has_phase and instance.phases
        if instance.skip_reason and not (is_duplicate or is_matched_phase):
            raise InputError(f"data set {index} cannot be denoised: {instance.skip_reason}")

    products = [Product.DENOISED, Product.NOISE] if noise_map else [Product.DENOISED]
    denoise_series = partial(denoiser, noise_map=noise_map)
    encoded = {}  # Duplicates have the same digest, so each of them finds the result of the first.
    for series in all_series:
        for instance, derive in series.process(denoise_series, denoiser.provenance, series.changed):
            encoded[instance.series, instance.digest] = {product: derive(product) for product in products}

    derived: dict[Product, list[Dataset]] = {product: [] for product in products}
    for dataset, instance in zip(datasets, instances, strict=True):
        files = encoded.get((instance.series, instance.digest))
        for product in products:
            derived[product].append(dcmread(BytesIO(files[product])) if files else dataset)
    return derived


def open_datasets(datasets: Sequence[Dataset]) -> Series:
    """Open the Datasets of a mask, a noise map or a noise scan, which must form one evenly spaced stack of slices."""
    dicom = DicomSeries(_describe(datasets, assume_magnitude=True))
    if len(dicom.groups) != 1:
        raise InputError("a mask, noise map or noise scan must be one evenly spaced stack of MR images")
    return dicom.series(dicom.groups[0])


def _describe(datasets: Sequence[Dataset], assume_magnitude: bool) -> list[Instance]:
    """Read each Dataset's header. Images that were denoised before are accepted, since the caller passed them."""
    return [
        describe(shallow_copy(one), partial(shallow_copy, one), force=True, assume=assume_magnitude) for one in datasets
    ]
