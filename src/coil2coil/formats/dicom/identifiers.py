"""Finding the patient's identifiers in a DICOM file, so that they can be kept out of what is printed."""

import re
import struct
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.tag import Tag

from coil2coil.formats.dicom.reading import inflated_start, reporting_damage, values
from coil2coil.hashing import digest
from coil2coil.privacy import possible_decodings

IDENTIFYING = (
    *("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName", "PatientBirthDate"),
    *("PatientID", "OtherPatientIDs", "AccessionNumber", "ReferringPhysicianName"),
)


def identifiers(dataset: Dataset) -> set[str]:
    """Return the names, IDs and dates in a header that could identify the patient."""
    with reporting_damage():
        places = [dataset, *(dataset.get("OtherPatientIDsSequence") or [])]
        return {str(value) for place in places for keyword in IDENTIFYING for value in values(place.get(keyword))}


def patient_digest(dataset: Dataset) -> str:
    """Return a hash that is equal for two objects with the same identifiers."""
    return digest(identifiers=sorted(identifiers(dataset)))


def identifiers_from_bytes(path: Path) -> set[str]:
    """Find the identifiers in a file that may be too damaged to parse, by searching its bytes for their tags."""
    content = inflated_start(path)
    found: set[str] = set()
    for keyword in IDENTIFYING:
        for match in re.finditer(_element_header_pattern(keyword), content, re.DOTALL):
            length = ord(b"".join(match.groups(b"")))
            found |= possible_decodings(content[match.end() : match.end() + length])
    return found


def _element_header_pattern(keyword: str) -> bytes:
    """Match an element's tag, VR and length in any transfer syntax (DICOM PS3.5, 7.1), and capture the length.

    Only lengths below 256 are matched, which is enough for a name or an ID.
    """
    tag = Tag(keyword)
    little_endian_tag = re.escape(struct.pack("<HH", tag.group, tag.element))
    big_endian_tag = re.escape(struct.pack(">HH", tag.group, tag.element))
    explicit_little = little_endian_tag + rb"[A-Z]{2}(.)\0"
    implicit_little = little_endian_tag + rb"(.)\0\0\0"
    explicit_big = big_endian_tag + rb"[A-Z]{2}\0(.)"
    return b"|".join([explicit_little, implicit_little, explicit_big])
