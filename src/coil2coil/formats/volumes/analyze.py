"""Analyze 7.5 and two-file NIfTI: a .hdr and an .img, with SPM's .mat where there is one."""

from collections.abc import Sequence
from io import BytesIO
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import nibabel
import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats.volumes import nifti
from coil2coil.formats.volumes.data_files import source_files
from coil2coil.formats.volumes.in_memory_file import WrittenInKind
from coil2coil.formats.volumes.volume_file import WriteOptions, to_stored
from coil2coil.series.kinds import Kind
from coil2coil.series.series import Product


class File(WrittenInKind):
    """A .hdr and .img pair, read and written through nibabel."""

    def read_header(self) -> None:
        _, data_file, *self._matrix_files = source_files(self.path)
        image: Any = nibabel.load(self.path, mmap=False)
        self._image, header = image, image.header
        self.shape, self.is_ours = tuple(map(int, image.shape)), nifti.is_ours(header)
        self.is_complex = header.get_data_dtype().kind == "c"
        if isinstance(header, nibabel.Nifti1Header):
            self.affine, self.has_position = nifti.affine(header), nifti.is_oriented(header)
            self.skip_reason = nifti.skip_reason(header)
        else:  # Analyze's own header cannot tell left from right
            self.affine, self.has_position = image.affine, any(path.stat().st_size for path in self._matrix_files)
            self.skip_reason = Kind.COLOUR if header.get_data_dtype().names else None
        data_end = image.dataobj.offset + prod(self.shape) * header.get_data_dtype().itemsize
        if data_file.stat().st_size > data_end + nifti.MAX_PADDING_BYTES:
            raise InputError(nifti.TOO_LONG)

    def load(self) -> np.ndarray:
        return np.asarray(self._image.dataobj)

    def sidecars(self, product: Product) -> dict[str, bytes]:
        """Copy SPM's .mat file, which holds the orientation that an Analyze header lacks."""
        return {path.suffix: path.read_bytes() for path in self._matrix_files}

    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: WriteOptions) -> None:
        source = self._image
        scaling = source.dataobj.slope, source.dataobj.inter
        if form.keep_dtype:
            array = to_stored(array, source.get_data_dtype(), *scaling)
        image = type(source)(array, None, source.header)  # with no affine given, the header's geometry stays as it is
        image.set_data_dtype(array.dtype)
        if form.keep_dtype and scaling != (1, 0):
            image.header.set_slope_inter(*scaling)
        if not form.is_image:
            image.header["cal_min"] = image.header["cal_max"] = 0
        image.header["descrip"] = nifti.marked_description(image.header, form.mark)
        header_stream, image_stream = streams
        image.to_file_map(image.make_file_map({"header": header_stream, "image": image_stream, "mat": BytesIO()}))
