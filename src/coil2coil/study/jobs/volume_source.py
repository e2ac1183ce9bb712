"""The interface between a job and a file that holds whole volumes, whether that is an image or raw data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats import file_types
from coil2coil.formats.volumes.volume_file import VolumeFile
from coil2coil.series.series import Product, Series
from coil2coil.study.outcome import Entry
from coil2coil.study.record import short_digest
from coil2coil.study.workers import Cost


@dataclass(frozen=True)
class OpenVolumes:
    """A source that has been opened and hashed, and whose volumes can be read."""

    file: VolumeFile
    series: Series
    shares: Sequence[str]  # hashes of all that decides a result's pixels, one for each part that could be lost
    header: str  # a hash of all else that an output takes from it
    sidecars: Mapping[Path, bytes]  # the small files that go beside its outputs
    notes: Sequence[str] = ()
    n_not_finite: int = 0
    sidecars_describe_result: bool = False  # If so, they are renewed with the image and not by their own content.


@dataclass(frozen=True, eq=False)
class VolumeSource(ABC):
    """One input of a `VolumeJob`. It holds no open file, so it can be pickled."""

    entry: Entry
    stamp: str | None  # the `input_stamp` of all the files that are read for it

    @property
    def outputs(self) -> Mapping[Product, Path]:
        return self.entry.outputs

    @property
    @abstractmethod
    def sidecar_paths(self) -> Sequence[Path]:
        """Where its `OpenVolumes.sidecars` go."""

    @property
    @abstractmethod
    def cost(self) -> Cost:
        """A forecast of the time and memory that denoising it takes."""

    @abstractmethod
    def open(self, denoiser: Denoiser) -> AbstractContextManager[OpenVolumes]:
        """Open the file for the length of a `with` block, or raise one of `FILE_ERRORS`."""

    @property
    def files(self) -> list[Path]:
        """Every file that is written for it."""
        return [*(part for path in self.outputs.values() for part in file_types.parts(path)), *self.sidecar_paths]

    @property
    def record_key(self) -> str:
        """The hash that names its file of the record."""
        return short_digest(output=self.entry.target.name)
