"""ITK's MetaImage format, .mha and .mhd.

SimpleITK reads it. The output is written here, so that it keeps the source's own header, whose text may be in any
encoding.
"""

import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.formats import arrays, file_types
from coil2coil.formats.volumes.data_files import MAX_HEADER_BYTES, check_data_files
from coil2coil.formats.volumes.in_memory_file import DAMAGED, WrittenInKind
from coil2coil.formats.volumes.volume_file import WriteOptions, to_stored
from coil2coil.series.kinds import Kind

FIELD = re.compile(rb"(?m)^[ \t]*([^=:\r\n]*?)[ \t]*[=:][ \t]*([^\r\n]*)")
LAST_KEY, MARK_KEY = b"ElementDataFile", b"coil2coil"
ORIGIN_KEYS = (b"Offset", b"Position", b"Origin")
MATRIX_KEYS = (b"TransformMatrix", b"Rotation", b"Orientation")
PER_AXIS_KEYS = (*ORIGIN_KEYS, b"DimSize", b"ElementSpacing", b"ElementSize", b"CenterOfRotation")
SOURCE_STORAGE_KEYS = (b"CompressedDataSize", b"ElementByteOrderMSB", b"HeaderSize", b"ElementMin", b"ElementMax")
STORAGE = {b"BinaryData": b"True", b"BinaryDataByteOrderMSB": b"False", b"CompressedData": b"False"}
INTEGER_TYPES = {1: b"CHAR", 2: b"SHORT", 4: b"INT", 8: b"LONG_LONG"}  # by their size in bytes

Fields = dict[bytes, bytes]


class File(WrittenInKind):
    """A MetaImage file. Its output is uncompressed and little-endian."""

    def read_header(self) -> None:
        if not find_spec("SimpleITK"):
            raise Skip('MetaImage needs the itk extra; in the coil2coil folder, run: pip install ".[itk]"')
        import SimpleITK

        self._fields = _fields(self.path)
        check_data_files(self.path)
        self._reader = reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(self.path))
        reader.ReadImageInformation()
        self.shape, self.affine = reader.GetSize(), arrays.itk_affine(reader)
        self.is_ours = MARK_KEY in self._fields
        self.has_position = any(key in self._fields for key in ORIGIN_KEYS)
        if reader.GetNumberOfComponents() > 1:
            self.skip_reason = Kind.VECTORS

    def load(self) -> np.ndarray:
        import SimpleITK

        array = SimpleITK.GetArrayFromImage(self._reader.Execute()).T
        self._dtype = array.dtype
        return array

    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: WriteOptions) -> None:
        dtype = (self._dtype if form.keep_dtype else array.dtype).newbyteorder("<")
        fields = {key: value for key, value in self._fields.items() if key not in SOURCE_STORAGE_KEYS}
        if array.ndim < len(self.shape):
            fields = _without_volumes(fields)
        data_file = os.fsencode(file_types.parts(path)[1].name) if len(streams) > 1 else b"LOCAL"
        fields |= STORAGE | {b"ElementType": _element_type(dtype), MARK_KEY: form.mark.encode(), LAST_KEY: data_file}
        streams[0].writelines(b"%b = %b\n" % field for field in fields.items())
        streams[-1].writelines(to_stored(part, dtype).tobytes() for part in array.T)


def _fields(path: Path) -> Fields:
    """Read the header's fields up to the last one, ElementDataFile, which says where the voxels are."""
    fields: Fields = {}
    with path.open("rb") as stream:
        for match in FIELD.finditer(stream.read(MAX_HEADER_BYTES)):
            if match[1] == LAST_KEY:
                return fields
            fields[match[1]] = match[2]
    raise InputError(DAMAGED)


def _without_volumes(fields: Fields) -> Fields:
    """Reduce a 4D image's header to its three spatial axes, for a map."""
    changes = {key: b" ".join(fields[key].split()[:3]) for key in PER_AXIS_KEYS if key in fields}
    for key in fields.keys() & set(MATRIX_KEYS):
        matrix = fields[key].split()  # 4 × 4, row by row
        changes[key] = b" ".join(matrix[4 * row + column] for row in range(3) for column in range(3))
    if b"AnatomicalOrientation" in fields:
        changes[b"AnatomicalOrientation"] = fields[b"AnatomicalOrientation"][:3]
    return fields | changes | {b"NDims": b"3"}


def _element_type(dtype: np.dtype) -> bytes:
    """Return MetaImage's name for a NumPy type."""
    if dtype.kind == "f":
        return b"MET_FLOAT" if dtype.itemsize == 4 else b"MET_DOUBLE"
    return (b"MET_U" if dtype.kind == "u" else b"MET_") + INTEGER_TYPES[dtype.itemsize]
