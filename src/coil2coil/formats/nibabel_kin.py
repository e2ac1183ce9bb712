"""MGZ, Analyze and NIfTI pairs, which are written as they came; MINC and PAR/REC, which are written as NIfTI."""

import gzip
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.parrec import PARRECImage

from coil2coil.errors import InputError
from coil2coil.formats import names, nifti, whole
from coil2coil.formats.volume_file import Form, rounded
from coil2coil.formats.whole import stored_mark
from coil2coil.series.kinds import Kind

__all__ = ["File", "stored_mark"]

COMMAND_LINE_TAG = 3  # FreeSurfer's, for the history at the end of an MGH file
PAR_TYPES = {1: Kind.REAL, 2: Kind.IMAGINARY, 3: Kind.PHASE}  # 0 is magnitude, and any other a map


class File(whole.WholeFile):
    def read_header(self) -> None:
        with self._image() as image:
            self._kind, self.header, self.affine = type(image), image.header, image.affine
            self.shape, self.dtype = tuple(map(int, image.shape)), image.get_data_dtype()
            self._scaling = getattr(image.dataobj, "slope", 1), getattr(image.dataobj, "inter", 0)
        self.is_oriented = not isinstance(self.header, nibabel.AnalyzeHeader)  # whose left and right are a guess
        self._time_first = issubclass(self._kind, nibabel.Minc1Image) and len(self.shape) == 4
        if self._time_first:
            self.shape = (*self.shape[1:], self.shape[0])
        if isinstance(self.header, nibabel.Nifti1Header):
            self.objection, self.is_oriented = nifti.objection(self.header), nifti.is_oriented(self.header)
        elif self.dtype.names:
            self.objection = Kind.COLOUR
        if isinstance(self.header, nibabel.AnalyzeHeader):
            described = self.header.get_data_offset() + prod(self.shape) * self.dtype.itemsize
            if names.parts(self.path)[1].stat().st_size > described + nifti.MAX_PADDING:
                raise InputError(nifti.TOO_LONG)
        if self._kind is PARRECImage:
            types = self.header.image_defs["image_type_mr"][self.header.get_sorted_slice_indices()][:: self.shape[2]]
            self.left_out = {n: PAR_TYPES.get(kind, Kind.MAP) for n, kind in enumerate(types) if kind}

    def load(self) -> np.ndarray:
        with self._image() as image:
            array = np.array(image.dataobj)
        return np.moveaxis(array, 0, -1) if self._time_first else array

    @contextmanager
    def _image(self) -> Iterator[Any]:
        """Some images keep their file open, so none is kept: a study may hold thousands."""
        if self.path.suffix.lower() != ".par":
            yield nibabel.load(self.path)
            return
        with self.path.open() as header, names.parts(self.path)[1].open("rb") as data:
            files = PARRECImage.make_file_map({"header": header, "image": data})
            yield PARRECImage.from_file_map(files, mmap=False, scaling="fp", strict_sort=True)

    def save(self, path: Path, array: np.ndarray, form: Form) -> None:
        if names.is_nifti(path):
            image = nibabel.Nifti1Image(array, self.affine)
            image.set_qform(self.affine, "scanner")
            image.set_sform(self.affine, "scanner")
            image.header.set_xyzt_units("mm", "sec")
            if self.path.suffix.lower() == ".par" and array.ndim == 4:
                image.header["pixdim"][4] = self.header.get_zooms()[3]
        else:
            scaling = self._scaling
            array = rounded(array, self.dtype, *scaling) if form.keep_dtype else array
            image = self._kind(array, self.affine, self.header)
            image.set_data_dtype(array.dtype)
            if form.keep_dtype and scaling != (1, 0):
                image.header.set_slope_inter(*scaling)
        if isinstance(image, nibabel.MGHImage):
            # The mark is not compressed, so that it can be found without inflating the file.
            tag = struct.pack(">iq", COMMAND_LINE_TAG, len(form.mark) + 1) + form.mark.encode() + b"\0"
            parts = [(image.to_bytes(), 1), (tag, 0)]
            is_packed = path.suffix.lower() == ".mgz"
            path.write_bytes(b"".join(gzip.compress(x, level, mtime=0) if is_packed else x for x, level in parts))
            return
        image.header["descrip"] = nifti.described(image.header, form.mark)
        # Analyze keeps its orientation in a third file, which is carried along from the source.
        image.to_file_map(image.filespec_to_file_map(path))
