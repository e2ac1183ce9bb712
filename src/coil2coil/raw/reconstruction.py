"""From a scan to a Series of combined images."""

import numpy as np

from coil2coil.coils.combine import combine
from coil2coil.coils.fourier import to_images
from coil2coil.coils.sampling import find_sampling, nonzero
from coil2coil.formats.nifti import voxel_steps
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.grid import scan_header
from coil2coil.raw.scan import Scan
from coil2coil.series.series import Series, Volume


def reconstruct(scan: Scan, *, complex: bool = False) -> Series:
    """The images on the grid of `scan_header`, in the data's own units, without oversampling."""
    calibrator, header = Calibrator(scan), scan_header(scan)

    def read(volume: int) -> np.ndarray:
        stack = np.stack([_slice(calibrator, volume, index)[scan.view] for index in range(scan.n_slices)])
        return scan.geometry.to_volume(stack if complex else np.abs(stack)).T

    steps = voxel_steps(header) if scan.spacing else None
    return Series(header.get_data_shape()[2::-1], [Volume()] * scan.n_volumes, read, steps, complex)


def _slice(calibrator: Calibrator, volume: int, index: int) -> np.ndarray:
    raw = calibrator.read(volume, index)
    kspace = calibrator.completed(raw)
    if len(kspace) == 1 or not kspace.any():
        images = to_images(kspace)
        return images[0] * nonzero(images)
    return combine(calibrator.fit(raw, find_sampling(raw.kspace), kspace, 1).slice)
