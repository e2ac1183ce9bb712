"""One entry of the cache: flat binary arrays and a small JSON file, with nothing from the source's name or header."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.coils.slices import CoilSlice

_TYPES = {"images": "<c8", "maps": "<c8", "covariance": "<c16", "mask": "?", "covariance_error": "<f8"}
_TRUTH = "<f4"
FORMAT = 4
"""An entry of another format is made again, so that it passes today's checks of the raw data."""


@dataclass(frozen=True)
class CachedScan:
    """One volume of one file. Its slices are in spatial order; those without usable tissue have an empty mask."""

    folder: Path
    source: str  # a hash of the file's content and the settings, shared by its echoes and repetitions
    volume: int
    shape: tuple[int, int, int, int]  # (n_slices, n_coils, rows, cols)
    voxel_size: tuple[float, float, float] | None  # (slice, row, col) mm; None if unknown or the slices are unrelated
    acceleration: int
    usable: tuple[int, ...]  # each slice's number of voxels in the mask
    noise_ratio: float = 0.0  # of a repeat, which is stored as one coil's images: `RepeatPair.noise_ratio`

    @property
    def key(self) -> str:
        return f"{self.source}-{self.volume}"

    @property
    def n_slices(self) -> int:
        return self.shape[0]

    def slice(self, index: int) -> CoilSlice:
        """Mapped from disk, read-only, and released when dropped."""
        _, n_coils, *plane = self.shape
        shapes = {"images": self.shape[1:], "maps": self.shape[1:], "covariance": (n_coils, n_coils), "mask": plane}
        arrays = (self._read(name, _TYPES[name], shape, index) for name, shape in shapes.items())
        images, maps, covariance, mask = arrays
        error = float(self._read("covariance_error", _TYPES["covariance_error"], (), index))
        return CoilSlice(images, maps, covariance, mask, self.acceleration, error)

    def __iter__(self) -> Iterator[CoilSlice]:
        return map(self.slice, range(self.n_slices))

    def clean(self, index: int) -> np.ndarray | None:
        """A simulated slice's true magnitude (rows, cols)."""
        return self._truth("clean", index)

    def second(self, index: int) -> np.ndarray | None:
        """A simulated slice's all-coil magnitude (rows, cols), with other noise."""
        return self._truth("second", index)

    def reference(self, index: int) -> np.ndarray:
        """A repeat's reference (rows, cols): the mean of the other repeats."""
        return self._read("reference", _TRUTH, self.shape[2:], index)

    def floor(self, index: int) -> np.ndarray:
        """The noise floor in a repeat's reference (rows, cols)."""
        return self._read("floor", _TRUTH, self.shape[2:], index)

    def _truth(self, name: str, index: int) -> np.ndarray | None:
        present = _file(self.folder, self.volume, name).exists()
        return self._read(name, _TRUTH, self.shape[2:], index) if present else None

    def _read(self, name: str, dtype: str, shape: Iterable[int], index: int) -> np.ndarray:
        return np.asarray(
            np.memmap(_file(self.folder, self.volume, name), dtype, "r", shape=(self.n_slices, *shape))[index]
        )


def write_volume(folder: Path, volume: int, slices: Iterable[CoilSlice]) -> dict[str, Any]:
    """Append slice after slice, and return what `read_entry` needs to know about them."""
    usable = []
    with ExitStack() as files:
        streams = {name: files.enter_context(_file(folder, volume, name).open("wb")) for name in _TYPES}
        for slice in slices:
            for name, stream in streams.items():
                stream.write(np.asarray(getattr(slice, name), _TYPES[name]).tobytes())
            usable.append(int(slice.mask.sum()))
    return {"shape": (len(usable), *slice.images.shape), "acceleration": slice.acceleration, "usable": usable}


def write_truth(folder: Path, name: str, stack: np.ndarray, volume: int = 0) -> None:
    stack.astype(_TRUTH).tofile(_file(folder, volume, name))


def write_index(folder: Path, volumes: list[dict[str, Any]], voxel_size: tuple[float, ...] | None) -> None:
    (folder / "index.json").write_text(json.dumps({"format": FORMAT, "volumes": volumes, "voxel_size": voxel_size}))


def is_current(folder: Path) -> bool:
    return folder.is_dir() and json.loads((folder / "index.json").read_text()).get("format") == FORMAT


def read_entry(folder: Path) -> list[CachedScan]:
    """The entry's volumes that have something to train on."""
    index = json.loads((folder / "index.json").read_text())
    size = index["voxel_size"] and tuple(index["voxel_size"])
    return [
        CachedScan(
            folder,
            folder.name,
            number,
            tuple(v["shape"]),
            size,
            v["acceleration"],
            tuple(v["usable"]),
            v.get("noise_ratio", 0.0),
        )
        for number, v in enumerate(index["volumes"])
        if any(v["usable"])
    ]


def _file(folder: Path, volume: int, name: str) -> Path:
    return folder / f"{volume}.{name}"
