"""A multi-coil raw file, which is reconstructed and written as NIfTI."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.identity import digest
from coil2coil.raw.fingerprint import content_hash, parts
from coil2coil.raw.grid import scan_header
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import read_scan
from coil2coil.raw.reconstruction import reconstruct
from coil2coil.series.series import Series
from coil2coil.study.job import Entry
from coil2coil.study.volume_job import VolumeJob

NO_ORIENTATION = "the output has no orientation: the raw file gives none"


class RawJob(VolumeJob):
    def __init__(self, entry: Entry, layout: Layout, *, complex: bool, named: bool) -> None:
        """A file that was `named` on its own must hold raw data. In a folder, these endings have many other uses."""
        super().__init__(entry)
        self.description = entry.source.stem
        self.layout, self.complex, self.named = layout, complex, named

    @property
    def label(self) -> str:
        return f"raw scan, {' × '.join(map(str, self.header.get_data_shape()))}"

    def content(self) -> str:
        """The combination of the coils depends on a noise scan, which may lie in another file."""
        layout, files = self.layout, content_hash(parts(self.entry.source))
        return digest(files=files, noise=self._noise, variable=layout.variable, axes=layout.axes, domain=layout.domain)

    @contextmanager
    def open(self) -> Iterator[Series]:
        try:
            scan = read_scan(self.entry.source, self.layout)
        except Skip as skip:
            raise InputError(str(skip)) if self.named else skip from None
        self.header = scan_header(scan, np.complex64 if self.complex else np.float32)
        self._noise = scan.noise and [f"{abs(value):.4g}" for value in scan.noise.covariance.flat]
        self.notes |= {*scan.notes, *[NO_ORIENTATION] * (scan.geometry.affine is None)}
        yield reconstruct(scan, complex=self.complex)
