"""Base classes for the volume formats that are loaded into memory whole, which is all of them but NIfTI."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from nibabel.nifti1 import Nifti1Header

from coil2coil.errors import InputError, parsing
from coil2coil.formats import arrays, file_types
from coil2coil.formats.volumes import compression, nifti
from coil2coil.formats.volumes.data_files import source_files
from coil2coil.formats.volumes.volume_file import AppendVolume, VolumeFile, WriteOptions
from coil2coil.series.limits import check_size
from coil2coil.series.series import Series

DAMAGED = "the file is truncated or damaged, or not what its name says; copy or convert it again"


class InMemoryFile(VolumeFile):
    """A file whose voxels are loaded all at once."""

    has_position = False
    """Whether the file states its place and directions. Otherwise only the voxel sizes of `affine` are true."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with parsing(DAMAGED):
            self.read_header()
        if not 2 <= len(self.shape) <= 4:
            raise InputError("not a 2D, 3D or 4D image")
        check_size(self.shape)

    @abstractmethod
    def read_header(self) -> None:
        """Read the header, and set `shape`, `affine` and the other attributes that describe the image."""

    @abstractmethod
    def load(self) -> np.ndarray:
        """Read the real values, as (x, y[, z[, n_volumes]])."""

    def content_hash(self) -> str:
        """Hash the header and the data. Reading to the end also makes gzip verify its checksum."""
        digests = []
        for path in source_files(self.path):
            # A separate data file has no magic number, so its first voxels could pass for gzip's.
            with parsing(DAMAGED), compression.open_inflated(path) if path == self.path else path.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").digest())
        return hashlib.sha256(b"".join(digests)).hexdigest()

    @contextmanager
    def open(self) -> Iterator[Series]:
        """Load all the voxels, and give them as a series."""
        with parsing(DAMAGED):
            array = self.load()
        series = arrays.to_series(array, None if self.affine is None else self.affine[:3, :3])
        if self.affine is not None and self.has_position:
            series = replace(series, origin=self.affine[:3, 3], is_oriented=True)
        yield series


class WrittenInKind(InMemoryFile):
    """A file whose output has the same format and the same header."""

    @abstractmethod
    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: WriteOptions) -> None:
        """Write real values, shaped as `load` gives them, to the streams of the output `path`."""

    @contextmanager
    def writer(self, path: Path, streams: Sequence[BinaryIO], form: WriteOptions) -> Iterator[AppendVolume]:
        """Collect the volumes in memory, and `save` them when the context ends."""
        shape = self.shape[:3] if form.is_map else self.shape
        dtype = np.complex64 if self.is_complex and not form.is_map else np.float32
        n_columns, n_rows, n_slices = (*shape, 1)[:3]
        volumes = np.empty((prod(shape[3:]), n_slices, n_rows, n_columns), dtype)
        unfilled = iter(volumes)
        yield lambda volume: np.copyto(next(unfilled), volume)
        self.save(path, streams, volumes.T.reshape(shape, order="F"), form)


class WrittenAsNifti(InMemoryFile):
    """A file in a format that few analysis tools read, whose output is therefore NIfTI."""

    has_position = True
    seconds_per_volume = 1.0
    """The repetition time that the output's header states."""

    def writer(
        self, path: Path, streams: Sequence[BinaryIO], form: WriteOptions
    ) -> AbstractContextManager[AppendVolume]:
        """Write a NIfTI file of float32, with the source's affine as both its qform and its sform."""
        header = Nifti1Header()
        header.set_data_shape(self.shape)
        header.set_qform(self.affine, "scanner")
        header.set_sform(self.affine, "scanner")
        header.set_xyzt_units("mm", "sec")
        header["pixdim"][4] = self.seconds_per_volume
        header = nifti.derived_header(header, replace(form, keep_dtype=False))
        return nifti.volume_writer(streams[0], header, gzip=file_types.is_gzip_name(path))
