"""A raw scan, presented to a study's job as the volume file that it reconstructs to."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coil2coil.formats import file_types
from coil2coil.formats.volumes import cfl, nifti
from coil2coil.formats.volumes.volume_file import AppendVolume, VolumeFile, WriteOptions
from coil2coil.hashing import digest
from coil2coil.raw.layout import Layout
from coil2coil.raw.nifti_grid import scan_header
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan_files import content_hash
from coil2coil.raw.scan_source import ScanSource
from coil2coil.series.series import Provenance, Series


class ReconstructedFile(VolumeFile):
    """Making one reads and calibrates the scan, which may fill the memory. Its outputs are NIfTI or cfl files.

    Args:
        path: The raw file.
        layout: What the user states about it.
        complex: Give complex images, and not magnitudes.
        threads: For the reconstruction.
        source: Gives the scan, where that is not the one file at `path`.

    Attributes:
        notes: What the reader inferred, and the reconstruction's doubts.
    """

    def __init__(
        self, path: Path, layout: Layout, *, complex: bool, threads: int | None = None, source: ScanSource | None = None
    ) -> None:
        source = source or ScanSource.of_file(path, layout)
        scan = source.read()  # first, so that a file without raw data is not hashed
        with ThreadPoolExecutor(1) as pool:  # hashlib releases the GIL, so hashing overlaps with the calibration
            hashes = pool.map(content_hash, [[file] for file in source.files])
            self._reconstruction = Reconstruction(scan, threads)
            self._file_hashes = list(hashes)
        self._layout = layout
        self._header = scan_header(scan, np.complex64 if complex else np.float32)
        self.shape = self._header.get_data_shape()
        self.is_complex = complex
        self.notes = [*scan.notes, *self._reconstruction.findings.notes]

    def content_hash(self) -> str:
        """Hash what the user has stated. What the files hold is in `shares`."""
        stated = {name: getattr(self._layout, name) for name in ("variable", "axes", "domain", "voxel_size")}
        return digest(complex=self.is_complex, **stated)

    def source_hashes(self) -> list[str]:
        """Return a hash of each of the scan's files, and one of its noise scan, which may lie in yet another file."""
        noise = self._reconstruction.scan.noise
        if noise is None:
            return self._file_hashes
        return [*self._file_hashes, digest(noise=[f"{abs(value):.4g}" for value in noise.covariance.flat])]

    def open(self) -> AbstractContextManager[Series]:
        return nullcontext(self._reconstruction.series(complex=self.is_complex))

    def sidecar(self, provenance: Provenance) -> bytes:
        """Describe as JSON how the image was made. It holds no text from the raw file."""
        findings = self._reconstruction.findings
        generated_by = {
            "Name": "coil2coil",
            "Version": provenance.version,
            "Model": provenance.model,
            "Strength": provenance.strength,
        }
        fields = {
            "GeneratedBy": [generated_by],
            "RawFormat": self._reconstruction.scan.format,
            **findings.facts,
            "Notes": findings.notes,
        }
        return json.dumps(fields, indent=2).encode() + b"\n"

    def writer(
        self, path: Path, streams: Sequence[BinaryIO], form: WriteOptions
    ) -> AbstractContextManager[AppendVolume]:
        if file_types.is_cfl(path):
            return cfl.writer(streams, self.shape[:3] if form.is_map else self.shape, form.mark)
        return nifti.volume_writer(
            streams[0], nifti.derived_header(self._header, form), gzip=file_types.is_gzip_name(path)
        )
