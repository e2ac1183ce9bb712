"""A multi-coil raw file as the source of a job. It is reconstructed, denoised, and written as NIfTI or cfl."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError, Skip
from coil2coil.formats import bids, file_types
from coil2coil.raw.layout import Layout
from coil2coil.raw.scan_as_volume_file import ReconstructedFile
from coil2coil.raw.scan_source import ScanSource
from coil2coil.series.series import Product
from coil2coil.study.jobs.volume_source import OpenVolumes, VolumeSource
from coil2coil.study.outcome import Note
from coil2coil.study.record import file_state
from coil2coil.study.workers import Cost

SECONDS_PER_BYTE = 1e-7
"""The time on one core for each byte of a raw file, for a job's `Cost`."""
MEMORY_PER_BYTE = 5
"""The peak memory for each byte of a raw file. A 3D scan is held whole, with zeros for the lines that it skips."""


@dataclass(frozen=True, eq=False)
class RawSource(VolumeSource):
    """A raw file, or a set of per-coil images, of which nothing is known until it is opened."""

    layout: Layout
    keeps_phase: bool  # whether the output is complex
    was_named: bool  # If so, a file without raw data fails. In a folder it is skipped, as its ending has other uses.
    coil_images: ScanSource | None = None  # where the scan is a set of per-coil images, and not the entry's own file

    @property
    def sidecar_paths(self) -> Sequence[Path]:
        return [bids.beside(self.entry.target, "_recon.json")]

    @property
    def cost(self) -> Cost:
        files = self.coil_images.files if self.coil_images else [self.entry.source]
        n_bytes = sum(state.size for state in filter(None, map(file_state, files)))
        return Cost(SECONDS_PER_BYTE * n_bytes, MEMORY_PER_BYTE * n_bytes)

    @contextmanager
    def open(self, denoiser: Denoiser) -> Iterator[OpenVolumes]:
        is_complex = self.keeps_phase or file_types.is_cfl(self.entry.target) or denoiser.model.info.complex
        try:
            path, threads = self.entry.source, denoiser.model.threads
            file = ReconstructedFile(path, self.layout, complex=is_complex, threads=threads, source=self.coil_images)
            with file.open() as series:
                if not series.reconstruction_maps and Product.G_FACTOR in self.outputs:
                    raise InputError("its coils do not tell the noise, so it has no g-factor; leave out `g_factor`")
                notes = list(file.notes)
                if series.affine is None:
                    notes.append(Note.NO_ORIENTATION)
                if not series.reconstruction_maps and Product.NOISE in self.outputs:
                    notes.append(Note.NOISE_ESTIMATED)
                stated = file.content_hash()
                sidecars = {self.sidecar_paths[0]: file.sidecar(denoiser.provenance)}
                shares = [stated, *file.source_hashes()]
                yield OpenVolumes(file, series, shares, stated, sidecars, notes, sidecars_describe_result=True)
        except Skip as skip:
            raise InputError(str(skip)) if self.was_named else skip from None
