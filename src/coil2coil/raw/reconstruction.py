"""From a scan to combined images, and to a denoised NIfTI file."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from coil2coil.coils.combine import combine
from coil2coil.coils.fourier import to_images
from coil2coil.coils.sampling import find_sampling, nonzero
from coil2coil.images.nifti import derived_header, volume_writer
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.nifti import scan_header
from coil2coil.raw.scan import Scan


def reconstruct(scan: Scan) -> Iterator[np.ndarray]:
    """Each volume as complex64 (n_slices, rows, cols), in the data's own units, without oversampling."""
    calibrator = Calibrator(scan)
    for volume in range(scan.n_volumes):
        yield np.stack([_slice(calibrator, volume, index)[scan.view] for index in range(scan.n_slices)])


def write_reconstruction(
    scan: Scan,
    path: Path,
    process: Callable[[np.ndarray], np.ndarray],
    *,
    complex: bool = False,
    mark: tuple[str, str] | None = None,
    overwrite: bool = False,
) -> None:
    """Write `process` of each volume's magnitude, or complex image. `mark` is a model's hash and a fingerprint."""
    header = scan_header(scan, np.complex64 if complex else np.float32)
    with volume_writer(path, derived_header(header, *mark) if mark else header, overwrite=overwrite) as append:
        for stack in reconstruct(scan):
            append(scan.geometry.to_volume(process(stack if complex else np.abs(stack))))


def _slice(calibrator: Calibrator, volume: int, index: int) -> np.ndarray:
    raw = calibrator.read(volume, index)
    kspace = calibrator.completed(raw)
    if len(kspace) == 1 or not kspace.any():
        images = to_images(kspace)
        return images[0] * nonzero(images)
    return combine(calibrator.fit(raw, find_sampling(raw.kspace), kspace, 1).slice)
