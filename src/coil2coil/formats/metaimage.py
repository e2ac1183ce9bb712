"""MetaImage, through SimpleITK."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coil2coil.errors import Skip
from coil2coil.formats import arrays, names, whole
from coil2coil.formats.data_files import check_data_files
from coil2coil.formats.volume_file import Form, rounded
from coil2coil.formats.whole import stored_mark
from coil2coil.series.kinds import Kind

__all__ = ["File", "stored_mark"]

ORIGIN_FIELD = re.compile(rb"(?m)^\s*(Offset|Position|Origin)\s*[=:]")


class File(whole.WrittenInKind):
    def read_header(self) -> None:
        if not find_spec("SimpleITK"):
            raise Skip('MetaImage needs the itk extra; in the coil2coil folder, run: pip install ".[itk]"')
        import SimpleITK

        check_data_files(self.path)
        self._reader = reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(self.path))
        reader.ReadImageInformation()
        self.shape, self.affine = reader.GetSize(), arrays.itk_affine(reader)
        self.is_ours = reader.HasMetaDataKey("coil2coil")
        with self.path.open("rb") as stream:  # ITK gives an origin of zero where the header has none
            self.has_position = bool(ORIGIN_FIELD.search(stream.read(whole.SEARCHED_BYTES)))
        if reader.GetNumberOfComponents() > 1:
            self.objection = Kind.VECTORS

    def load(self) -> np.ndarray:
        import SimpleITK

        array = SimpleITK.GetArrayFromImage(self._reader.Execute()).T
        self._dtype = array.dtype
        return array

    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: Form) -> None:
        import SimpleITK

        reader, n_axes = self._reader, array.ndim
        stored = rounded(array, self._dtype) if form.keep_dtype else array
        image = SimpleITK.GetImageFromArray(stored.T, isVector=False)
        image.SetSpacing(reader.GetSpacing()[:n_axes])
        image.SetOrigin(reader.GetOrigin()[:n_axes])
        image.SetDirection(np.reshape(reader.GetDirection(), (len(self.shape), -1))[:n_axes, :n_axes].ravel())
        for key in reader.GetMetaDataKeys():
            if not key.startswith("ITK_"):
                image.SetMetaData(key, reader.GetMetaData(key))
        image.SetMetaData("coil2coil", form.mark)
        with tempfile.TemporaryDirectory() as folder:  # ITK writes only to a name
            scratch = Path(folder, path.name)
            SimpleITK.WriteImage(image, scratch, imageIO="MetaImageIO")
            for part, stream in zip(names.parts(scratch), streams, strict=True):
                with part.open("rb") as written:
                    shutil.copyfileobj(written, stream)
