"""The UIDs of derived objects, which follow from all that decides their pixels and from nothing else.

A slice's result depends on its neighbours, so every UID depends on the whole source series, and on any series that it
is denoised with.
"""

import uuid
from dataclasses import dataclass

from coil2coil.hashing import digest
from coil2coil.series.series import Product, Provenance


@dataclass(frozen=True)
class Uids:
    """The UIDs of one derived object.

    Attributes:
        series: Its SeriesInstanceUID.
        source: The digest of the source instance.
    """

    series: str
    source: str

    @property
    def instance(self) -> str:
        """Its SOPInstanceUID."""
        return self.other(self.source)

    def other(self, name: str) -> str:
        """Return a UID that is fixed by this series and a name, such as the source's ConcatenationUID."""
        return _uid(digest(series=self.series, name=name))


def series_uid(source: tuple[str, ...], content: str, product: Product, provenance: Provenance) -> str:
    """Return the SeriesInstanceUID of a derived series.

    Args:
        source: The UIDs of the source's study and series.
        content: The hash of everything in the sources that decides the pixels.
    """
    return _uid(digest(series=source, content=content, product=product, provenance=str(provenance)))


def _uid(hexadecimal: str) -> str:
    """Turn the first 128 bits of a hash into a UUID, and that into a UID under the root 2.25 (DICOM PS3.5, B.2)."""
    return f"2.25.{uuid.UUID(hexadecimal[:32], version=5).int}"
