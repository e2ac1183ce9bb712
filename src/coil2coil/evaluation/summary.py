"""What `inspect` tells about a raw scan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coil2coil.coils.whitening import correlation
from coil2coil.errors import InputError
from coil2coil.raw.calibration import FEWEST_VOXELS, NOTHING_USABLE, Calibrated
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import Scan


@dataclass(frozen=True)
class Summary:
    facts: dict[str, Any]  # plain values, and none from the header but the geometry
    example: Calibrated | None  # the slice with the most tissue, if the scan could be calibrated


def summarise(scan: Scan) -> Summary:
    """Noise, SNR and mask come from up to five slices of the first volume."""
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
        calibrator = (source := Reconstruction(scan)).calibrator
        sampling = calibrator.sampling
        facts["dead_coils"] = scan.n_coils - len(calibrator.live)
        facts["sampled"] = [part.stop - part.start for part in sampling.extent]
        facts["acceleration"], facts["steps"] = sampling.acceleration, list(sampling.steps)
        facts["notes"] += source.findings.notes
        facts["calibration_lines"] = min(calibrator.blocks[0].shape[1:]) if sampling.acceleration > 1 else None
        if reason := calibrator.why_untrainable():
            raise InputError(reason)
        found = [calibrator.calibrate(0, index) for index in scan.probes]
    except InputError as error:
        return Summary(facts | {"can_train": False, "why_not": str(error)}, None)
    example = max(found, key=lambda each: each.tissue.sum())
    can_train = sum(each.slice.mask.sum() for each in found) >= FEWEST_VOXELS
    facts |= _noise(found, example) | {"can_train": bool(can_train), "why_not": None if can_train else NOTHING_USABLE}
    return Summary(facts, example)


def _noise(found: list[Calibrated], example: Calibrated) -> dict[str, Any]:
    between = correlation(example.noise.covariance)
    facts = {
        "noise_source": example.noise.source,
        "correlation_mean": float(between.mean()),
        "correlation_max": float(between.max()),
    }
    if not example.tissue.any():
        return facts
    signal, variance, level = [], [], []
    for each in found:
        unfolding = each.slice.unfolding()
        signal.append(np.abs(unfolding.image[each.tissue]))
        variance.append(unfolding.variance[each.tissue])
        level.append(unfolding.tile(unfolding.null_energy)[each.tissue])
    deviation = float(np.sqrt(np.concatenate(variance).mean() / 2))
    return facts | {
        "noise_level": deviation,
        "snr": float(np.concatenate(signal).mean()) / deviation,
        "null_energy": float(np.concatenate(level).mean()),
        "usable_share": float(sum(each.slice.mask.sum() for each in found) / sum(map(len, signal))),
    }
