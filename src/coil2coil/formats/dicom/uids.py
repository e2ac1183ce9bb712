"""The UIDs of derived objects, which follow from all that decides their pixels and from nothing else.

A slice's result depends on its neighbours, so every UID depends on the whole source series. A series' UID begins with
its lineage, which leaves the pixels out: that is how a later run knows the outputs that it has outdated.
"""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.formats.dicom.identifiers import IDENTIFYING, patient
from coil2coil.formats.dicom.reading import read, tolerant
from coil2coil.identity import digest
from coil2coil.series.series import Product, Provenance

LINEAGE_DIGITS = 12  # of a UUID's 32 hexadecimal ones


@dataclass(frozen=True)
class Uids:
    series: str
    source: str  # the digest of the source instance

    @property
    def instance(self) -> str:
        return self.other(self.source)

    def other(self, name: str) -> str:
        return _uid(digest(series=self.series, name=name))


@dataclass(frozen=True)
class Mark:
    """What a file says of itself."""

    series: str
    instance: str
    patient: str


def read_mark(path: Path) -> Mark | None:
    """None unless the file is a whole DICOM image."""
    tags = ["SOPInstanceUID", "SeriesInstanceUID", "SOPClassUID", "PixelData", "OtherPatientIDsSequence", *IDENTIFYING]
    try:
        with tolerant():
            dataset = read(path, tags=tags)
            pixels: Any = dataset.get_item("PixelData")
            mark = Mark(str(dataset.SeriesInstanceUID), str(dataset.SOPInstanceUID), patient(dataset))
            return mark if len(pixels.value) == pixels.length else None
    except (InputError, OSError):
        return None


def series_uid(source: tuple[str, ...], content: str, product: Product, made: Provenance) -> str:
    lineage = digest(series=source, product=product, made=str(made))
    return _uid(lineage[:LINEAGE_DIGITS] + digest(lineage=lineage, content=content))


def same_lineage(one: str, other: str) -> bool:
    """Whether two series were made from one source series with the same settings, though from other slices of it."""
    numbers = [text.removeprefix("2.25.") for text in (one, other)]
    return all(map(str.isdecimal, numbers)) and len({int(n) >> 4 * (32 - LINEAGE_DIGITS) for n in numbers}) == 1


def _uid(hexadecimal: str) -> str:
    return f"2.25.{uuid.UUID(hexadecimal[:32], version=5).int}"
