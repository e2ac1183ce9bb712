"""What a job needs of a file that holds whole volumes, be it an image or raw data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats import names
from coil2coil.formats.volume_file import VolumeFile
from coil2coil.series.series import Product, Series
from coil2coil.study.outcome import Entry
from coil2coil.study.record import short_digest


@dataclass(frozen=True)
class OpenVolumes:
    """A source that has been opened, and whose volumes have been looked over."""

    file: VolumeFile
    series: Series
    voxels: str  # a hash of all in it that decides a result's pixels
    content: str  # a hash of all that an output takes from it, header included
    sidecars: Mapping[Path, bytes]  # the small files that go beside its outputs
    notes: Sequence[str] = ()
    n_not_finite: int = 0


@dataclass(frozen=True, eq=False)
class VolumeSource(ABC):
    entry: Entry
    stamp: str | None

    @property
    def outputs(self) -> Mapping[Product, Path]:
        return self.entry.outputs

    @property
    @abstractmethod
    def sidecar_paths(self) -> Sequence[Path]:
        """Where its `OpenVolumes.sidecars` go."""

    @abstractmethod
    def open(self, denoiser: Denoiser) -> AbstractContextManager[OpenVolumes]: ...

    @property
    def files(self) -> list[Path]:
        """Every file that is written for it."""
        return [*(part for path in self.outputs.values() for part in names.parts(path)), *self.sidecar_paths]

    @property
    def record_key(self) -> str:
        return short_digest(output=self.entry.target.name)
