"""FreeSurfer's MGH and MGZ.

The file is a header of 284 bytes, the voxels, five scan parameters and then tags, such as the Talairach transform's
path and the history. All but the voxels are copied byte for byte.
"""

import gzip
import struct
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, header_dtype

from coil2coil.errors import InputError
from coil2coil.formats.volumes import compression, nifti
from coil2coil.formats.volumes.in_memory_file import WrittenInKind
from coil2coil.formats.volumes.volume_file import WriteOptions, to_stored

SCAN_PARAMETER_BYTES = 20
"""Five floats follow the voxels: the repetition time, flip angle, echo time, inversion time and field of view."""
COMMAND_LINE_TAG = 3
"""The tag of one line of the history, in which an output's mark is stored."""
TAG_HEADER = struct.Struct(">iq")  # the tag and the length of its content
FLOAT_TYPE = 3
"""The header's code for float32 voxels."""
MAX_TAG_BYTES = 2**26
MARK_SEARCH_BYTES = 256
"""The mark is the last tag, so it lies within this many bytes of the end."""


class File(WrittenInKind):
    """An .mgh file, or an .mgz file, which is the same gzipped."""

    def read_header(self) -> None:
        with compression.open_inflated(self.path) as stream:
            self._header_bytes = stream.read(DATA_OFFSET)
        header = MGHHeader(self._header_bytes[: header_dtype.itemsize])
        self.shape, self.affine = tuple(map(int, header.get_data_shape())), header.get_affine()
        self.has_position = np.frombuffer(self._header_bytes, header_dtype, 1)["goodRASFlag"].item() > 0
        self.is_ours, self._dtype = _ends_in_mark(self.path), header.get_data_dtype()

    def load(self) -> np.ndarray:
        with compression.open_inflated(self.path) as stream:
            stream.seek(DATA_OFFSET)
            voxels = stream.read(prod(self.shape) * self._dtype.itemsize)
            self._trailer = stream.read(MAX_TAG_BYTES)
            if stream.read(1):
                raise InputError(nifti.TOO_LONG)
        return np.frombuffer(voxels, self._dtype).reshape(self.shape, order="F")

    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: WriteOptions) -> None:
        mark_text = form.mark.encode() + b"\0"
        mark = TAG_HEADER.pack(COMMAND_LINE_TAG, len(mark_text)) + mark_text
        is_gzipped = path.suffix.lower() == ".mgz"
        with compression.deflating(streams[0], is_gzipped) as stream:
            stream.writelines(self._encoded(array, form))
        # The mark is a gzip member of its own, and only stored, so that it is found without inflating the file.
        streams[0].write(gzip.compress(mark, compresslevel=0, mtime=0) if is_gzipped else mark)

    def _encoded(self, array: np.ndarray, form: WriteOptions) -> Iterator[bytes]:
        """Yield the output's header, its big-endian voxels, and the source's scan parameters and tags."""
        start = bytearray(self._header_bytes)
        header = np.frombuffer(start, header_dtype, 1)
        header["dims"][0, 3] = prod(array.shape[3:])
        if not form.keep_dtype:
            header["type"] = FLOAT_TYPE
        yield bytes(start)
        for part in array.T:
            yield to_stored(part, self._dtype if form.keep_dtype else np.dtype(">f4")).tobytes()
        yield self._trailer.ljust(SCAN_PARAMETER_BYTES, b"\0")


def _ends_in_mark(path: Path) -> bool:
    """Whether coil2coil wrote the file."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - MARK_SEARCH_BYTES))
        return nifti.MARK in stream.read()
