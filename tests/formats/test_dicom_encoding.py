"""Our writer of attributes, held to pydicom's on the files that pydicom ships."""

import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.dataset import FileMetaDataset

from coil2coil.formats.dicom.encoding import encode, explicit_little

SAMPLES = Path(pydicom.__file__).parent / "data"
NAMES = [
    *(f"test_files/{name}.dcm" for name in ("MR_small", "MR_small_implicit", "MR_small_bigendian", "CT_small")),
    *(f"test_files/{name}.dcm" for name in ("rtplan", "test-SR", "reportsi", "liver_1frame", "JPEG2000")),
    *(f"charset_files/{name}.dcm" for name in ("chrH31", "chrX1", "chrRuss")),
]


@pytest.mark.parametrize("is_parsed", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_bytes_are_pydicoms(name, is_parsed):
    with warnings.catch_warnings(action="ignore"):
        source = pydicom.dcmread(SAMPLES / name, stop_before_pixels=True)
        if is_parsed:
            list(source.iterall())
        ours = encode(dataset := explicit_little(source), np.arange(6, dtype="<u2"))
        written = pydicom.dcmread(BytesIO(ours)).file_meta
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.file_meta.ImplementationClassUID = written.ImplementationClassUID
        dataset.file_meta.ImplementationVersionName = written.ImplementationVersionName
        pydicom.dcmwrite(theirs := BytesIO(), dataset, enforce_file_format=True)
    assert ours == theirs.getvalue()
