"""Writing and reading one entry of the training cache.

An entry is a folder that holds one prepared source file. It has a NumPy file for each slice of each volume, perhaps
some label images, and `index.json`. Nothing in it comes from the source's name or header.

The arrays' files do not end in `.npy`, because a cache that lies among the scans would then be taken for raw data.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.series.geometry import VoxelSize

FORMAT_VERSION = 5
"""An entry of another format is made again from its source, so that it passes today's checks of the raw data."""
INDEX_NAME = "index.json"


class LabelImage(StrEnum):
    """The real-valued images that an entry may hold beside the coil data. The values are part of the files' names."""

    CLEAN = "clean"
    """A simulated scan's true magnitude."""
    SECOND = "second"
    """A simulated scan's all-coil magnitude with a second, independent draw of the noise."""
    REFERENCE = "reference"
    """For one of several repeats, the aligned mean of the others."""
    FLOOR = "floor"
    """The Rician noise floor in that reference."""


class VolumeIndex(msgspec.Struct, frozen=True):
    """What the index stores of one volume. `CachedScan` describes the fields."""

    shape: tuple[int, int, int, int]
    acceleration: int
    usable: tuple[int, ...]
    noise_ratio: float = 0.0


class _Index(msgspec.Struct):
    format: int
    volumes: list[VolumeIndex]
    voxel_size: VoxelSize | None


@dataclass(frozen=True)
class CachedScan:
    """One volume of one prepared file. Its slices are in spatial order, and are read on demand.

    Attributes:
        folder: The entry.
        source: A hash of the file's content and the settings, which its echoes and repetitions share.
        volume: The volume's number within the file.
        shape: (n_slices, n_coils, rows, columns).
        voxel_size: (slice, row, column) in mm. None if it is unknown or the slices are unrelated.
        acceleration: The factor of parallel imaging.
        usable: The number of voxels in each slice's mask. It is zero for a slice without usable tissue.
        noise_ratio: For a repeat, which is stored as the images of one coil, the noise variance of its reference
            over its own.
    """

    folder: Path
    source: str
    volume: int
    shape: tuple[int, int, int, int]
    voxel_size: VoxelSize | None
    acceleration: int
    usable: tuple[int, ...]
    noise_ratio: float = 0.0

    @property
    def key(self) -> str:
        """The name by which a checkpoint knows this volume."""
        return f"{self.source}-{self.volume}"

    @property
    def n_slices(self) -> int:
        return self.shape[0]

    def slice(self, index: int) -> CoilSlice:
        """Return one slice. Its arrays are mapped from the disk and read-only, and are released when dropped."""
        record = np.asarray(np.load(_slice_file(self.folder, self.volume, index), mmap_mode="r"))
        return CoilSlice(
            images=record["images"],
            maps=record["maps"],
            covariance=record["covariance"],
            mask=record["mask"],
            acceleration=self.acceleration,
            covariance_error=float(record["covariance_error"]),
        )

    def __iter__(self) -> Iterator[CoilSlice]:
        return map(self.slice, range(self.n_slices))

    def label(self, kind: LabelImage, index: int) -> np.ndarray:
        """Return one slice of a label image that the entry holds, (rows, columns)."""
        return np.asarray(np.load(_label_file(self.folder, self.volume, kind), mmap_mode="r")[index])

    def has_label(self, kind: LabelImage) -> bool:
        return _label_file(self.folder, self.volume, kind).exists()

    def clean(self, index: int) -> np.ndarray | None:
        """Return one slice of `LabelImage.CLEAN`, or None if the scan was not simulated."""
        return self.label(LabelImage.CLEAN, index) if self.has_label(LabelImage.CLEAN) else None

    def second(self, index: int) -> np.ndarray | None:
        """Return one slice of `LabelImage.SECOND`, or None if the scan was not simulated."""
        return self.label(LabelImage.SECOND, index) if self.has_label(LabelImage.SECOND) else None


def write_volume(folder: Path, volume: int, slices: Iterable[CoilSlice], noise_ratio: float = 0.0) -> VolumeIndex:
    """Write one slice after another, so that only one is ever in memory, and return the volume's index."""
    usable = []
    for index, coils in enumerate(slices):
        _save(_slice_file(folder, volume, index), _as_record(coils))
        usable.append(int(coils.mask.sum()))
    n_coils, rows, columns = coils.images.shape
    return VolumeIndex((len(usable), n_coils, rows, columns), int(coils.acceleration), tuple(usable), noise_ratio)


def _as_record(coils: CoilSlice) -> np.ndarray:
    """Pack a slice's arrays into one structured value. The widest types come first, so that all are aligned."""
    types = {"covariance": "<c16", "covariance_error": "<f8", "images": "<c8", "maps": "<c8", "mask": "?"}
    record = np.zeros((), [(name, dtype, np.shape(getattr(coils, name))) for name, dtype in types.items()])
    for name in types:
        record[name] = getattr(coils, name)
    return record


def write_label(folder: Path, kind: LabelImage, stack: np.ndarray, volume: int = 0) -> None:
    """Write a label image, (n_slices, rows, columns)."""
    _save(_label_file(folder, volume, kind), np.ascontiguousarray(stack, np.float32))


def write_index(folder: Path, volumes: list[VolumeIndex], voxel_size: tuple[float, ...] | None) -> None:
    sizes = None if voxel_size is None else (float(voxel_size[0]), float(voxel_size[1]), float(voxel_size[2]))
    (folder / INDEX_NAME).write_bytes(msgspec.json.encode(_Index(FORMAT_VERSION, volumes, sizes)))


def is_current(folder: Path) -> bool:
    """Say whether this entry exists in today's format."""
    return folder.is_dir() and msgspec.json.decode((folder / INDEX_NAME).read_bytes()).get("format") == FORMAT_VERSION


def read_entry(folder: Path) -> list[CachedScan]:
    """Return the entry's volumes that have something to train on."""
    index = msgspec.json.decode((folder / INDEX_NAME).read_bytes(), type=_Index)
    return [
        CachedScan(folder, folder.name, number, voxel_size=index.voxel_size, **msgspec.structs.asdict(volume))
        for number, volume in enumerate(index.volumes)
        if any(volume.usable)
    ]


def _save(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as stream:  # Given a path, NumPy would add its suffix.
        np.save(stream, array)


def _slice_file(folder: Path, volume: int, index: int) -> Path:
    return folder / f"{volume}.slice{index}"


def _label_file(folder: Path, volume: int, kind: LabelImage) -> Path:
    return folder / f"{volume}.{kind}"
