"""What `inspect` tells about a raw scan."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from coil2coil.coils.whitening import correlation
from coil2coil.errors import InputError
from coil2coil.raw.calibration import FEWEST_VOXELS, NOTHING_USABLE, Calibrated, Calibrator
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import Scan
from coil2coil.raw.slice_image import SliceImage
from coil2coil.series.series import Series

MOST_SAMPLES_MEASURED = 2**25
"""Of a scan with more samples of k-space, only a few slices are reconstructed to tell the SNR."""


@dataclass(frozen=True)
class Example:
    """The slice with the most tissue."""

    reconstructed: SliceImage
    calibrated: Calibrated | None  # if the scan gives training pairs


@dataclass(frozen=True)
class Summary:
    """`example` and `images` are None for a scan that cannot be reconstructed."""

    facts: dict[str, Any]  # plain values, and none from the header but the geometry
    example: Example | None = None
    images: Series | None = None  # the whole reconstruction, or a few slices of a large one


def summarise(scan: Scan) -> Summary:
    """The noise and the mask come from up to five slices of the first volume."""
    facts: dict[str, Any] = {
        "format": scan.format,
        "n_coils": scan.n_coils,
        "matrix": list(scan.shape[-2:]),
        "turned": scan.geometry.order[2] != 0,
        "n_slices": scan.n_slices,
        "n_volumes": scan.n_volumes,
        "voxel_size_mm": scan.geometry.voxel_size,
        "oriented": scan.geometry.affine is not None,
        "notes": list(scan.notes),
    }
    for index in scan.probes:  # a broken file is an error, unlike a sound one that cannot train
        scan.read(0, index)
    try:
        source = Reconstruction(scan)
        facts["notes"] += source.findings.notes
        calibrator = source.calibrator
        why_not = calibrator.why_untrainable()
        examples = [
            Example(SliceImage(calibrator.fit(raw)), None if why_not else calibrator.calibrate(0, index))
            for index in scan.probes
            if (raw := calibrator.read(0, index)).kspace.any()
        ]
    except InputError as error:
        return Summary(facts | {"can_train": False, "why_not": str(error)})
    example = max(examples, key=lambda each: each.reconstructed.tissue.sum())
    calibrated = [each.calibrated for each in examples if each.calibrated]
    if not why_not and sum(each.slice.mask.sum() for each in calibrated) < FEWEST_VOXELS:
        why_not = NOTHING_USABLE
    facts |= _sampling_facts(calibrator)
    facts |= _noise_facts([each.reconstructed for each in examples], example) if calibrator.knows_noise else {}
    facts |= _null_space_facts(calibrated) | {"can_train": not why_not, "why_not": why_not}
    return Summary(facts, example, _measured_images(source))


def _measured_images(source: Reconstruction) -> Series:
    scan = source.scan
    if prod(scan.shape) <= MOST_SAMPLES_MEASURED:
        return source.series()
    few_slices = replace(
        scan,
        shape=(1, len(scan.probes), *scan.shape[2:]),
        load=lambda _, index: replace(scan.load(0, scan.probes[index]), band=None),
        geometry=replace(scan.geometry, stacked=False),
    )
    return Reconstruction(few_slices).series()


def _sampling_facts(calibrator: Calibrator) -> dict[str, Any]:
    sampling = calibrator.sampling
    return {
        "dead_coils": calibrator.scan.n_coils - len(calibrator.live),
        "sampled": [part.stop - part.start for part in sampling.extent],
        "acceleration": sampling.acceleration,
        "steps": list(sampling.steps),
        "calibration_lines": min(calibrator.blocks[0].shape[1:]) if sampling.acceleration > 1 else None,
    }


def _noise_facts(images: list[SliceImage], example: Example) -> dict[str, Any]:
    noise = example.reconstructed.fitted.noise
    between = correlation(noise.covariance)
    facts = {
        "noise_source": noise.source,
        "correlation_mean": float(between.mean()),
        "correlation_max": float(between.max()),
    }
    variance = np.concatenate([image.variance[image.tissue] for image in images])
    return facts | {"noise_level": float(np.sqrt(variance.mean() / 2))} if variance.size else facts


def _null_space_facts(calibrated: list[Calibrated]) -> dict[str, Any]:
    n_tissue = sum(each.tissue.sum() for each in calibrated)
    if not n_tissue:
        return {}
    energy = 0.0
    for each in calibrated:
        unfolding = each.slice.unfolding()
        energy += unfolding.tile(unfolding.null_energy)[each.tissue].sum(dtype=float)
    n_usable = sum(each.slice.mask.sum() for each in calibrated)
    return {"null_energy": float(energy / n_tissue), "usable_share": float(n_usable / n_tissue)}
