"""MetaImage, through SimpleITK."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from coil2coil.errors import Skip
from coil2coil.formats import arrays, whole
from coil2coil.formats.volume_file import Form
from coil2coil.formats.whole import stored_mark

__all__ = ["File", "stored_mark"]


class File(whole.WholeFile):
    def read_header(self) -> None:
        if not find_spec("SimpleITK"):
            raise Skip('MetaImage needs the itk extra; in the coil2coil folder, run: pip install ".[itk]"')
        import SimpleITK

        self._reader = reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(self.path))
        reader.ReadImageInformation()
        self.shape, self.affine = reader.GetSize(), arrays.itk_affine(reader)
        if reader.GetNumberOfComponents() > 1:
            self.objection = "a colour, vector or tensor image"

    def load(self) -> np.ndarray:
        import SimpleITK

        array = SimpleITK.GetArrayFromImage(self._reader.Execute()).T
        self.dtype = array.dtype
        return array

    def save(self, path: Path, array: np.ndarray, form: Form) -> None:
        import SimpleITK

        image, reader, n = (
            SimpleITK.GetImageFromArray(self.stored(array, form).T, isVector=False),
            self._reader,
            array.ndim,
        )
        image.SetSpacing(reader.GetSpacing()[:n])
        image.SetOrigin(reader.GetOrigin()[:n])
        image.SetDirection(np.reshape(reader.GetDirection(), (len(self.shape), -1))[:n, :n].ravel())
        for key in reader.GetMetaDataKeys():
            if not key.startswith("ITK_"):
                image.SetMetaData(key, reader.GetMetaData(key))
        image.SetMetaData("coil2coil", form.mark)
        SimpleITK.WriteImage(image, path)
