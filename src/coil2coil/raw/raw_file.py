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
        """The combination of the coils depends on a noise scan, which may lie in another file."""
        layout, files = self.layout, content_hash(list(self.source.files))
        stated: dict[str, object] = {"variable": layout.variable, "axes": layout.axes, "domain": layout.domain}
        if layout.voxel_size is not None:
            stated["voxel_size"] = layout.voxel_size
        return digest(files=files, noise=self._noise, complex=self.is_complex, **stated)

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
