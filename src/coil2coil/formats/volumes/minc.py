"""MINC 1 and 2, which are written as NIfTI."""

from typing import Any

import nibabel
import numpy as np

from coil2coil.formats.volumes.in_memory_file import WrittenAsNifti


class File(WrittenAsNifti):
    """A MINC file, read through nibabel. Its image object holds the file open, so none is kept between calls."""

    def read_header(self) -> None:
        image: Any = nibabel.load(self.path)
        shape, self.affine = tuple(map(int, image.shape)), image.affine
        self.shape = (*shape[1:], shape[0]) if len(shape) == 4 else shape  # MINC puts time first

    def load(self) -> np.ndarray:
        image: Any = nibabel.load(self.path)
        array = np.array(image.dataobj)
        return np.moveaxis(array, 0, -1) if array.ndim == 4 else array
