"""A raw file as the image file that it reconstructs to."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coil2coil.formats import cfl, names, nifti
from coil2coil.formats.volume_file import Append, Form
from coil2coil.identity import digest
from coil2coil.raw.fingerprint import content_hash
from coil2coil.raw.grid import scan_header
from coil2coil.raw.layout import Layout
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.source import ScanSource
from coil2coil.series.series import Provenance, Series


class RawFile(nifti.File):
    """It is read only on opening, since some fill the memory."""

    def __init__(
        self, path: Path, layout: Layout, *, complex: bool, threads: int | None = None, source: ScanSource | None = None
    ) -> None:
        """`source` gives the scan, where that is not the one file at `path`."""
        self.path, self.layout, self.is_complex, self.threads = path, layout, complex, threads
        self.source = source or ScanSource.of_file(path, layout)

    def content(self) -> str:
        """A hash of what the user has stated. What the files hold is in `shares`."""
        stated = {name: getattr(self.layout, name) for name in ("variable", "axes", "domain", "voxel_size")}
        return digest(complex=self.is_complex, **stated)

    def shares(self) -> list[str]:
        """A hash of each of the scan's files, and of its noise scan, which may lie in yet another."""
        files = [content_hash([path]) for path in self.source.files]
        return [*files, digest(noise=self._noise)] if self._noise else files

    @contextmanager
    def open(self) -> Iterator[Series]:
        scan = self.source.read()
        self.header = scan_header(scan, np.complex64 if self.is_complex else np.float32)
        self.shape = self.header.get_data_shape()
        self._noise = scan.noise and [f"{abs(value):.4g}" for value in scan.noise.covariance.flat]
        reconstruction = Reconstruction(scan, self.threads)
        self.notes = [*scan.notes, *reconstruction.findings.notes]
        self._facts = {
            "RawFormat": scan.format,
            **reconstruction.findings.facts,
            "Notes": reconstruction.findings.notes,
        }
        yield reconstruction.series(complex=self.is_complex)

    def sidecar(self, made: Provenance) -> bytes:
        """How the image was made. It holds no text from the raw file."""
        about = {"Name": "coil2coil", "Version": made.version, "Model": made.model, "Strength": made.strength}
        return json.dumps({"GeneratedBy": [about], **self._facts}, indent=2).encode() + b"\n"

    def writer(self, path: Path, streams: Sequence[BinaryIO], form: Form) -> AbstractContextManager[Append]:
        if names.is_cfl(path):
            return cfl.writer(streams, self.shape[: 3 if form.is_map else None], form.mark)
        return super().writer(path, streams, form)
