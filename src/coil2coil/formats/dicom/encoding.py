"""Writing a data set as Explicit VR Little Endian without disturbing its values."""

from copy import deepcopy
from io import BytesIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filewriter import correct_ambiguous_vr_element
from pydicom.valuerep import AMBIGUOUS_VR, STR_VR

from coil2coil import __version__
from coil2coil.formats.dicom.reading import tolerant

IMPLEMENTATION_UID = "2.25.160392718804115253749410633257812205387"
WORD_SIZES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}


def explicit_little(dataset: Dataset) -> Dataset:
    """A copy in the output's encoding. Text keeps its bytes, so even a misdeclared character set survives."""

    def like(elements: list[DataElement | RawDataElement], implicit: bool | None, little: bool | None) -> Dataset:
        result = Dataset({one.tag: one for one in elements}, parent_encoding=dataset.original_character_set)
        result.set_original_encoding(implicit, little, dataset.original_character_set)
        return result

    elements = [one if one.is_raw else deepcopy(one) for one in dataset.values()]  # unparsed ones are immutable
    mislabelled = any(isinstance(one, RawDataElement) and one.is_implicit_VR for one in elements)
    if mislabelled or dataset.original_encoding != (False, True):
        scratch = like(elements, *dataset.original_encoding)
        elements = [_converted(scratch, one) for one in elements]
    return like(elements, False, True)


def encode(dataset: Dataset, stored: np.ndarray) -> bytes:
    """A file of the attributes with `stored`, (n_frames, rows, columns), as their pixels."""
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.file_meta.ImplementationClassUID = uid.UID(IMPLEMENTATION_UID)
    dataset.file_meta.ImplementationVersionName = f"coil2coil {__version__}"[:16]
    dataset.add_new("PixelData", "OW" if stored.itemsize > 1 else "OB", stored.tobytes())
    encoded = BytesIO()
    with tolerant():
        pydicom.dcmwrite(encoded, dataset, enforce_file_format=True)
    return encoded.getvalue()


def _converted(dataset: Dataset, raw: DataElement | RawDataElement) -> DataElement | RawDataElement:
    try:
        element = dataset[raw.tag]
    except Exception:  # a private value that is not what the dictionary expects; UN keeps it as it is
        if not isinstance(raw, RawDataElement):
            raise
        return raw._replace(VR="UN", is_implicit_VR=False, is_little_endian=True)
    if element.VR in AMBIGUOUS_VR:  # set by keyword, in memory
        return correct_ambiguous_vr_element(element, dataset, True)
    if element.VR == "SQ":
        return DataElement(raw.tag, "SQ", [explicit_little(item) for item in element.value])
    if isinstance(raw, RawDataElement) and element.VR in STR_VR:
        return raw._replace(VR=element.VR, is_implicit_VR=False, is_little_endian=True)
    if element.VR in WORD_SIZES and element.value and dataset.original_encoding[1] is False:
        swapped = np.frombuffer(element.value, f"u{WORD_SIZES[element.VR]}").byteswap()
        return DataElement(raw.tag, element.VR, swapped.tobytes())
    return element
