"""Finding what a DICOM file says of the patient, so that it can be kept out of what is printed."""

import re
import struct
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.tag import Tag

from coil2coil.formats.dicom.reading import inflated_start, tolerant, values
from coil2coil.identity import digest
from coil2coil.privacy import readings

IDENTIFYING = (
    *("PatientName", "OtherPatientNames", "PatientBirthName", "PatientMotherBirthName", "PatientBirthDate"),
    *("PatientID", "OtherPatientIDs", "AccessionNumber", "ReferringPhysicianName"),
)


def identifiers(dataset: Dataset) -> set[str]:
    with tolerant():
        places = [dataset, *(dataset.get("OtherPatientIDsSequence") or [])]
        return {str(value) for place in places for keyword in IDENTIFYING for value in values(place.get(keyword))}


def patient(dataset: Dataset) -> str:
    """The same for two objects that name the patient alike."""
    return digest(identifiers=sorted(identifiers(dataset)))


def salvage(path: Path) -> set[str]:
    """The same from a file that cannot be parsed, by looking for the tags among its bytes."""
    content, found = inflated_start(path), set()
    for tag in map(Tag, IDENTIFYING):
        little, big = (re.escape(struct.pack(f"{order}HH", tag.group, tag.element)) for order in "<>")
        for match in re.finditer(rb"%b(?:[A-Z]{2}(.)\0|(.)\0\0\0)|%b[A-Z]{2}\0(.)" % (little, big), content, re.S):
            found |= readings(content[match.end() : match.end() + ord(b"".join(match.groups(b"")))])
    return found
