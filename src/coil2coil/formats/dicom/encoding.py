"""Writing a data set as Explicit VR Little Endian without disturbing its values."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.charset import default_encoding
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import Dataset
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import correct_ambiguous_vr_element, write_data_element, write_dataset
from pydicom.valuerep import AMBIGUOUS_VR, EXPLICIT_VR_LENGTH_16, STR_VR

from coil2coil import __version__
from coil2coil.formats.dicom.reading import FILE_META_GROUP, reporting_damage

IMPLEMENTATION_UID = "2.25.160392718804115253749410633257812205387"
WORD_SIZES = {"OW": 2, "OF": 4, "OL": 4, "OD": 8, "OV": 8}
"""The bytes in each word of the binary types, which must be swapped when the source is big-endian."""
PREAMBLE = bytes(128) + b"DICM"
GROUPS_OUTSIDE = (0x0000, 0x0002)
"""A network command and a file's meta information, which are no part of a data set."""
LAST_GROUP_WITH_LENGTH = 0x0006
"""The group length (gggg,0000) of every later group is retired (DICOM PS3.5, 7.2)."""
EXPLICIT_LITTLE = (False, True)
"""pydicom's `original_encoding`, (is implicit VR, is little-endian), for the encoding that is written."""
MAX_SHORT_STRING = 16

# The layouts of DICOM PS3.5, tables 7.1-1 and 7.1-2, and the delimiters of section 7.5.
SHORT_VRS = {vr.value for vr in EXPLICIT_VR_LENGTH_16}
SHORT_LENGTHS = range(1, 2**16)
SHORT_HEADER = struct.Struct("<HH2sH")  # group, element, VR, length
SEQUENCE_HEADER = struct.Struct("<HH2s2x")  # group, element, VR; the length follows
ITEM_START = struct.pack("<HH", 0xFFFE, 0xE000)
ITEM_END = struct.pack("<HH4x", 0xFFFE, 0xE00D)
SEQUENCE_END = struct.pack("<HH4x", 0xFFFE, 0xE0DD)
UNDEFINED_LENGTH = b"\xff" * 4
META_VERSION = struct.pack("<HH2s2xI2s", FILE_META_GROUP, 0x0001, b"OB", 2, b"\0\1")


def explicit_little(dataset: Dataset) -> Dataset:
    """Copy a data set, converting it to Explicit VR Little Endian.

    Text keeps its bytes, so that it survives even if the source declares the wrong character set.
    """

    def dataset_of(elements: list[DataElement | RawDataElement], implicit: bool | None, little: bool | None) -> Dataset:
        result = Dataset({one.tag: one for one in elements}, parent_encoding=dataset.original_character_set)
        result.set_original_encoding(implicit, little, dataset.original_character_set)
        return result

    elements = [_independent_copy(one) for one in dataset.values()]
    mislabelled = any(isinstance(one, RawDataElement) and one.is_implicit_VR for one in elements)
    if mislabelled or dataset.original_encoding != EXPLICIT_LITTLE:
        scratch = dataset_of(elements, *dataset.original_encoding)
        elements = [_converted(scratch, one) for one in elements]
    return dataset_of(elements, *EXPLICIT_LITTLE)


def encode(dataset: Dataset, stored: np.ndarray) -> bytes:
    """Return the bytes of a DICOM file with these attributes and the pixels `stored`, (n_frames, rows, columns)."""
    dataset.add_new("PixelData", "OW" if stored.itemsize > 1 else "OB", stored.tobytes())
    with reporting_damage():
        stream = _stream()
        stream.write(PREAMBLE + _file_meta(dataset))
        _write(stream, dataset, default_encoding)
    return stream.getvalue()


def pre_encoded(item: Dataset) -> Dataset:
    """Encode a sequence item of ASCII text once, so that it can be written into many files at little cost."""
    stream = _stream()
    write_dataset(stream, item)
    result = read_dataset(BytesIO(stream.getvalue()), False, True, at_top_level=False)
    result.is_undefined_length_sequence_item = item.is_undefined_length_sequence_item
    return result


def _file_meta(dataset: Dataset) -> bytes:
    """Encode the file meta information (DICOM PS3.10, table 7.1-1), which pydicom takes as long over as the header."""
    texts = {
        0x0002: (b"UI", dataset.SOPClassUID),
        0x0003: (b"UI", dataset.SOPInstanceUID),
        0x0010: (b"UI", uid.ExplicitVRLittleEndian),
        0x0012: (b"UI", IMPLEMENTATION_UID),
        0x0013: (b"SH", f"coil2coil {__version__}"[:MAX_SHORT_STRING]),
    }
    elements = META_VERSION
    for number, (vr, text) in texts.items():
        value = text.encode(default_encoding) + (b"\0" if vr == b"UI" else b" ") * (len(text) % 2)
        elements += SHORT_HEADER.pack(FILE_META_GROUP, number, vr, len(value)) + value
    return SHORT_HEADER.pack(FILE_META_GROUP, 0, b"UL", 4) + len(elements).to_bytes(4, "little") + elements


def _independent_copy(element: DataElement | RawDataElement) -> DataElement | RawDataElement:
    """Copy as little as needed. Unparsed elements are immutable, and only a sequence's value is changed in place."""
    if element.is_raw:
        return element
    return deepcopy(element) if element.VR == "SQ" else copy(element)


def _stream() -> DicomBytesIO:
    stream = DicomBytesIO()
    stream.is_implicit_VR = False
    stream.is_little_endian = True
    return stream


def _write(stream: DicomBytesIO, dataset: Dataset, parent_encoding: Any) -> None:
    """Write what pydicom's `write_dataset` would (DICOM PS3.5, sections 7.1.2 and 7.5).

    Most of a header is never parsed, and needs only its tag, type and length put back before it. pydicom takes ten
    times as long over that, which for a small image is more than half of the network's time.
    """
    if dataset.original_encoding != EXPLICIT_LITTLE or dataset.original_character_set != dataset._character_set:
        write_dataset(stream, dataset, parent_encoding)  # every value has to be parsed and encoded anew
        return
    encoding = dataset.get("SpecificCharacterSet", parent_encoding)
    for tag, element in sorted((int(tag), element) for tag, element in dataset.items()):
        group, number = divmod(tag, 0x10000)
        if group in GROUPS_OUTSIDE or (number == 0 and group > LAST_GROUP_WITH_LENGTH):
            continue
        if (
            isinstance(element, RawDataElement)
            and element.VR in SHORT_VRS
            and len(element.value or b"") in SHORT_LENGTHS
        ):
            value = element.value or b""
            stream.write(SHORT_HEADER.pack(group, number, element.VR.encode(), len(value)) + value)
        elif isinstance(element, DataElement) and element.VR == "SQ":
            stream.write(SEQUENCE_HEADER.pack(group, number, b"SQ"))
            with _delimited(stream, SEQUENCE_END if element.is_undefined_length else None):
                for item in element.value:
                    stream.write(ITEM_START)
                    with _delimited(stream, ITEM_END if item.is_undefined_length_sequence_item else None):
                        _write(stream, item, encoding)
        else:
            write_data_element(stream, dataset.get_item(tag), encoding)


@contextmanager
def _delimited(stream: DicomBytesIO, delimiter: bytes | None) -> Iterator[None]:
    """Mark the extent of what the block writes: by a `delimiter` after it if one is given, or else by its length."""
    start = stream.tell()
    stream.write(UNDEFINED_LENGTH)
    yield
    if delimiter:
        stream.write(delimiter)
        return
    end = stream.tell()
    stream.seek(start)
    stream.write((end - start - len(UNDEFINED_LENGTH)).to_bytes(4, "little"))
    stream.seek(end)


def _converted(dataset: Dataset, raw: DataElement | RawDataElement) -> DataElement | RawDataElement:
    """Convert one element of a data set that is implicit VR or big-endian to Explicit VR Little Endian."""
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
    _, is_little_endian = dataset.original_encoding
    if element.VR in WORD_SIZES and element.value and is_little_endian is False:
        swapped = np.frombuffer(element.value, f"u{WORD_SIZES[element.VR]}").byteswap()
        return DataElement(raw.tag, element.VR, swapped.tobytes())
    return element
