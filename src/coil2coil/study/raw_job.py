"""A multi-coil raw file, which is reconstructed and written as NIfTI."""

from collections.abc import Iterator
from contextlib import contextmanager

from coil2coil.errors import InputError, Skip
from coil2coil.raw.layout import Layout
from coil2coil.raw.reconstruction import RawFile
from coil2coil.series.series import Series
from coil2coil.study.job import Entry
from coil2coil.study.volume_job import VolumeJob

NO_ORIENTATION = "the output has no orientation: the raw file gives none"


class RawJob(VolumeJob):
    def __init__(self, entry: Entry, layout: Layout, *, complex: bool, named: bool) -> None:
        """A file that was `named` on its own must hold raw data. In a folder, these endings have many other uses."""
        super().__init__(entry)
        self.description = entry.source.stem
        self.file: RawFile = RawFile(entry.source, layout, complex=complex)
        self.named = named

    @property
    def label(self) -> str:
        return f"Raw scan{self.size}"

    @contextmanager
    def open(self) -> Iterator[Series]:
        try:
            with self.file.open() as series:
                self.notes |= {*self.file.notes, *[NO_ORIENTATION] * (series.affine is None)}
                yield series
        except Skip as skip:
            raise InputError(str(skip)) if self.named else skip from None
