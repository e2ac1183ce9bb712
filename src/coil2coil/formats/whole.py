"""Formats that are read and written a whole image at a time."""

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
from coil2coil.formats import arrays, compression, names, nifti
from coil2coil.formats.data_files import source_files
from coil2coil.formats.volume_file import Append, Form, VolumeFile
from coil2coil.series.limits import check_size
from coil2coil.series.series import Series

DAMAGED = "the file is truncated or damaged, or not what its name says; copy or convert it again"


class WholeFile(VolumeFile):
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
        """Set the attributes that describe the image."""

    @abstractmethod
    def load(self) -> np.ndarray:
        """The real values, as (x, y[, z[, n_volumes]])."""

    def content(self) -> str:
        """A hash of the header and the data. Reading to the end also has gzip check its sum."""
        digests = []
        for path in source_files(self.path):
            with parsing(DAMAGED), compression.open_inflated(path) if path == self.path else path.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").digest())
        return hashlib.sha256(b"".join(digests)).hexdigest()

    @contextmanager
    def open(self) -> Iterator[Series]:
        with parsing(DAMAGED):
            array = self.load()
        series = arrays.to_series(array, None if self.affine is None else self.affine[:3, :3])
        if self.affine is not None and self.has_position:
            series = replace(series, origin=self.affine[:3, 3], is_oriented=True)
        yield series


class WrittenInKind(WholeFile):
    """A file whose output has the same format and the same header."""

    @abstractmethod
    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: Form) -> None:
        """Write real values, shaped as `load` gives them, to the streams of the output `path`."""

    @contextmanager
    def writer(self, path: Path, streams: Sequence[BinaryIO], form: Form) -> Iterator[Append]:
        shape = self.shape[:3] if form.is_map else self.shape
        dtype = np.complex64 if self.is_complex and not form.is_map else np.float32
        volumes = np.empty((prod(shape[3:]), *(*shape, 1)[2::-1]), dtype)
        unfilled = iter(volumes)
        yield lambda volume: np.copyto(next(unfilled), volume)
        self.save(path, streams, volumes.T.reshape(shape, order="F"), form)


class WrittenAsNifti(WholeFile):
    """A file in a format that the next tool seldom reads, whose output is therefore NIfTI."""

    has_position = True
    seconds_per_volume = 1.0

    def writer(self, path: Path, streams: Sequence[BinaryIO], form: Form) -> AbstractContextManager[Append]:
        header = Nifti1Header()
        header.set_data_shape(self.shape)
        header.set_qform(self.affine, "scanner")
        header.set_sform(self.affine, "scanner")
        header.set_xyzt_units("mm", "sec")
        header["pixdim"][4] = self.seconds_per_volume
        header = nifti.derived_header(header, replace(form, keep_dtype=False))
        return nifti.volume_writer(streams[0], header, gzip=names.is_gzip_name(path))
