"""Measuring the facts that `inspect` tells about a raw scan."""

from dataclasses import dataclass, replace
from math import prod
from typing import TypedDict

import numpy as np

from coil2coil.coils.whitening import correlation
from coil2coil.errors import InputError
from coil2coil.raw.calibration import MIN_USABLE_VOXELS, NOTHING_USABLE, CalibratedSlice, Calibrator
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import Scan
from coil2coil.raw.slice_reconstruction import SliceReconstruction
from coil2coil.series.series import Series

MAX_SAMPLES_RECONSTRUCTED = 2**25
"""Of a scan with more samples of k-space, only the probe slices are reconstructed to tell the SNR."""


class ScanFacts(TypedDict, total=False):
    """What `inspect` prints as JSON. It has no text from the header, and leaves out what could not be measured."""

    format: str
    n_coils: int
    matrix: list[int]  # rows and columns
    turned: bool  # whether the slices lie across the readout, so that the columns are partitions
    n_slices: int
    n_volumes: int
    voxel_size_mm: tuple[float, float, float] | None  # slice, row and column
    oriented: bool
    notes: list[str]

    dead_coils: int
    sampled: list[int]  # the rows and columns from the first measured one to the last
    acceleration: int
    steps: list[int]
    calibration_lines: int | None

    noise_source: str
    correlation_mean: float  # between the channels' noise
    correlation_max: float
    noise_level: float  # the standard deviation of one real component, as a root mean square over the tissue

    null_energy: float  # the mean over the tissue, as a multiple of the noise variance
    usable_share: float  # of the tissue
    can_train: bool
    why_not: str | None
    snr: float | None


@dataclass(frozen=True)
class InspectedSlice:
    """One probe slice, as `denoise` reconstructs it and, if the scan gives pairs, as training takes it."""

    reconstructed: SliceReconstruction
    calibrated: CalibratedSlice | None


@dataclass(frozen=True)
class Inspection:
    """What was found out about a scan.

    Attributes:
        facts: All but the SNR, which takes a denoiser.
        example: The probe slice with the most tissue. None if the scan cannot be reconstructed.
        images: The whole reconstruction, or the probe slices of a large scan. None in the same case.
    """

    facts: ScanFacts
    example: InspectedSlice | None = None
    images: Series | None = None


def inspect_scan(scan: Scan) -> Inspection:
    """Describe a scan from the probe slices of its first volume.

    A damaged file raises InputError. A sound one that cannot be reconstructed or trained on gets its reason as a fact.
    """
    facts = _header_facts(scan)
    for index in scan.probes:
        scan.read(0, index)  # raises for a damaged file
    try:
        reconstruction = Reconstruction(scan)
        facts["notes"] += reconstruction.findings.notes
        calibrator = reconstruction.calibrator
        probes = _inspect_probes(calibrator)
    except InputError as error:
        facts.update({"can_train": False, "why_not": str(error)})
        return Inspection(facts)

    example = max(probes, key=lambda probe: probe.reconstructed.tissue.sum())
    calibrated = [probe.calibrated for probe in probes if probe.calibrated]
    why_not = calibrator.why_untrainable()
    if not why_not and sum(each.slice.mask.sum() for each in calibrated) < MIN_USABLE_VOXELS:
        why_not = NOTHING_USABLE
    facts.update(_sampling_facts(calibrator))
    if calibrator.knows_noise:
        facts.update(_noise_facts([probe.reconstructed for probe in probes], example))
    facts.update(_null_space_facts(calibrated))
    facts.update({"can_train": not why_not, "why_not": why_not})
    return Inspection(facts, example, _images_for_snr(reconstruction))


def _inspect_probes(calibrator: Calibrator) -> list[InspectedSlice]:
    """Reconstruct the probe slices that hold data, and calibrate them too if the scan can train."""
    probes = []
    for index in calibrator.scan.probes:
        raw = calibrator.read(0, index)
        if raw.kspace.any():
            reconstructed = SliceReconstruction(calibrator.fit(raw))
            calibrated = None if calibrator.why_untrainable() else calibrator.calibrate(0, index)
            probes.append(InspectedSlice(reconstructed, calibrated))
    return probes


def _images_for_snr(reconstruction: Reconstruction) -> Series:
    """Give the whole reconstruction, or that of the probe slices alone if the scan is large."""
    scan = reconstruction.scan
    if prod(scan.shape) <= MAX_SAMPLES_RECONSTRUCTED:
        return reconstruction.series()
    probes_only = replace(
        scan,
        shape=(1, len(scan.probes), *scan.shape[2:]),
        load=lambda _, index: replace(scan.load(0, scan.probes[index]), band=None),
        geometry=replace(scan.geometry, stacked=False),
    )
    return Reconstruction(probes_only).series()


def _header_facts(scan: Scan) -> ScanFacts:
    return {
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


def _sampling_facts(calibrator: Calibrator) -> ScanFacts:
    sampling = calibrator.sampling
    return {
        "dead_coils": calibrator.scan.n_coils - len(calibrator.active_coils),
        "sampled": [part.stop - part.start for part in sampling.extent],
        "acceleration": sampling.acceleration,
        "steps": list(sampling.steps),
        "calibration_lines": min(calibrator.blocks[0].shape[1:]) if sampling.acceleration > 1 else None,
    }


def _noise_facts(slices: list[SliceReconstruction], example: InspectedSlice) -> ScanFacts:
    noise = example.reconstructed.fitted.noise
    correlations = correlation(noise.covariance)
    facts: ScanFacts = {
        "noise_source": noise.source,
        "correlation_mean": float(correlations.mean()),
        "correlation_max": float(correlations.max()),
    }
    variance = np.concatenate([one.variance[one.tissue] for one in slices])
    if variance.size:
        facts["noise_level"] = float(np.sqrt(variance.mean() / 2))
    return facts


def _null_space_facts(calibrated: list[CalibratedSlice]) -> ScanFacts:
    n_tissue = sum(each.tissue.sum() for each in calibrated)
    if not n_tissue:
        return {}
    energy = 0.0
    for each in calibrated:
        unfolding = each.slice.unfolding()
        energy += unfolding.tile(unfolding.null_energy)[each.tissue].sum(dtype=float)
    n_usable = sum(each.slice.mask.sum() for each in calibrated)
    return {"null_energy": float(energy / n_tissue), "usable_share": float(n_usable / n_tissue)}
