"""From a scan to a Series of combined images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from coil2coil.coils.combine import combine
from coil2coil.coils.fourier import to_images
from coil2coil.coils.sampling import find_sampling, nonzero
from coil2coil.formats import nifti
from coil2coil.identity import digest
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.fingerprint import content_hash, parts
from coil2coil.raw.grid import scan_header
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import read_scan
from coil2coil.raw.scan import Scan
from coil2coil.series.series import Series, Volume


class RawFile(nifti.File):
    """A raw file as the NIfTI image that it reconstructs to. It is read only on opening, since some fill the memory."""

    def __init__(self, path: Path, layout: Layout, *, complex: bool) -> None:
        self.path, self.layout, self.is_complex = path, layout, complex

    def content(self) -> str:
        """The combination of the coils depends on a noise scan, which may lie in another file."""
        layout, files = self.layout, content_hash(parts(self.path))
        return digest(files=files, noise=self._noise, variable=layout.variable, axes=layout.axes, domain=layout.domain)

    @contextmanager
    def open(self) -> Iterator[Series]:
        scan = read_scan(self.path, self.layout)
        self.header, self.notes = scan_header(scan, np.complex64 if self.is_complex else np.float32), scan.notes
        self.shape = self.header.get_data_shape()
        self._noise = scan.noise and [f"{abs(value):.4g}" for value in scan.noise.covariance.flat]
        yield reconstruct(scan, complex=self.is_complex)


def reconstruct(scan: Scan, *, complex: bool = False) -> Series:
    """The images on the grid of `scan_header`, in the data's own units, without oversampling."""
    calibrator, header = Calibrator(scan), scan_header(scan)

    def read(volume: int) -> np.ndarray:
        stack = np.stack([_slice(calibrator, volume, index)[scan.view] for index in range(scan.n_slices)])
        return scan.geometry.to_volume(stack if complex else np.abs(stack)).T

    steps = nifti.voxel_steps(header) if scan.spacing else None
    return Series(
        header.get_data_shape()[2::-1],
        [Volume()] * scan.n_volumes,
        read,
        steps,
        complex,
        nifti.origin(header),
        nifti.is_oriented(header),
    )


def _slice(calibrator: Calibrator, volume: int, index: int) -> np.ndarray:
    raw = calibrator.read(volume, index)
    kspace = calibrator.completed(raw)
    if len(kspace) == 1 or not kspace.any():
        images = to_images(kspace)
        return images[0] * nonzero(images)
    return combine(calibrator.fit(raw, find_sampling(raw.kspace), kspace, 1).slice)
