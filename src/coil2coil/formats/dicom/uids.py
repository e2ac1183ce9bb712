"""The UIDs of derived objects, which follow from all that decides their pixels and from nothing else.

A slice's result depends on its neighbours, so every UID depends on the whole source series, and on any series that it
is denoised with.
"""

import uuid
from dataclasses import dataclass

from coil2coil.identity import digest
from coil2coil.series.series import Product, Provenance


@dataclass(frozen=True)
class Uids:
    series: str
    source: str  # the digest of the source instance

    @property
    def instance(self) -> str:
        return self.other(self.source)

    def other(self, name: str) -> str:
        return _uid(digest(series=self.series, name=name))


def series_uid(source: tuple[str, ...], content: str, product: Product, provenance: Provenance) -> str:
    return _uid(digest(series=source, content=content, product=product, provenance=str(provenance)))


def _uid(hexadecimal: str) -> str:
    return f"2.25.{uuid.UUID(hexadecimal[:32], version=5).int}"
