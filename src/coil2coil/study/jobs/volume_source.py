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
from coil2coil.study.workers import Cost


@dataclass(frozen=True)
class OpenVolumes:
    """A source that has been opened, and whose volumes have been looked over."""

    file: VolumeFile
    series: Series
    shares: Sequence[str]  # hashes of all that decides a result's pixels, one for each part that could be lost
    header: str  # a hash of all else that an output takes from it
    sidecars: Mapping[Path, bytes]  # the small files that go beside its outputs
    notes: Sequence[str] = ()
    n_not_finite: int = 0
    sidecars_describe_result: bool = False  # and so stay or go with the image, unlike those carried from the source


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

    @property
    @abstractmethod
    def cost(self) -> Cost: ...

    @abstractmethod
    def open(self, denoiser: Denoiser) -> AbstractContextManager[OpenVolumes]: ...

    @property
    def files(self) -> list[Path]:
        """Every file that is written for it."""
        return [*(part for path in self.outputs.values() for part in names.parts(path)), *self.sidecar_paths]

    @property
    def record_key(self) -> str:
        return short_digest(output=self.entry.target.name)
