"""A multi-coil raw file, which is reconstructed and written as NIfTI or cfl."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError, Skip
from coil2coil.formats import cfl, names
from coil2coil.raw.raw_file import RawFile
from coil2coil.series.series import Product, Series
from coil2coil.study.job import Entry
from coil2coil.study.options import Options
from coil2coil.study.volume_job import VolumeJob

NO_ORIENTATION = "the output has no orientation: the raw file gives none"
ESTIMATED = "its noise map is the network's estimate, since the coils do not tell the noise"


class RawJob(VolumeJob):
    def __init__(self, entry: Entry, denoiser: Denoiser, options: Options, *, named: bool) -> None:
        """A file that was `named` on its own must hold raw data. In a folder, these endings have many other uses."""
        super().__init__(entry)
        self.description, self.made, self.named = entry.source.stem, denoiser.provenance, named
        self.is_cfl = names.is_cfl(entry.target)
        is_complex = options.complex or self.is_cfl or denoiser.model.info.complex
        self.file: RawFile = RawFile(entry.source, options.layout, complex=is_complex, threads=denoiser.model.threads)
        self.sidecar = entry.target.with_name(f"{names.split_ending(entry.target.name)[0]}_recon.json")

    @property
    def label(self) -> str:
        return f"Raw scan{self.size}"

    @property
    def outputs(self) -> list[Path]:
        return [*super().outputs, *[self.sidecar] * bool(self.pending)]

    @contextmanager
    def open(self) -> Iterator[Series]:
        try:
            with self.file.open() as series:
                if not series.physics and Product.G_FACTOR in self.entry.outputs:
                    raise InputError("its coils do not tell the noise, so it has no g-factor; leave out `g_factor`")
                self.notes |= {*self.file.notes, *[NO_ORIENTATION] * (series.affine is None)}
                self.notes |= {ESTIMATED} if not series.physics and Product.NOISE in self.entry.outputs else set()
                self.companions = {self.sidecar: self.file.sidecar(self.made)}
                yield series
        except Skip as skip:
            raise InputError(str(skip)) if self.named else skip from None

    def comparisons(self) -> Iterator[tuple[Series, Series]]:
        if not self.is_cfl:
            yield from super().comparisons()
            return
        with self.open() as before:
            yield before, replace(before, read=cfl.volume_reader(self.entry.target))
