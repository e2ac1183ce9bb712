"""What a job needs of a file that holds whole volumes, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import BinaryIO

import numpy as np

from coil2coil.formats.names import VOLUME_FORMATS, is_bruker_image, is_cfl, split_ending
from coil2coil.series.series import Product, Series

Append = Callable[[np.ndarray], None]


@dataclass(frozen=True)
class Form:
    """How an output differs from its source."""

    mark: str  # says that it is ours, and from what it was made
    keep_dtype: bool = False  # else float32, or complex64
    is_map: bool = False  # one real volume
    is_image: bool = True  # whether the source's display range still suits it


class VolumeFile(ABC):
    """Opening one reads no more than its header, where its library allows that."""

    shape: tuple[int, ...]  # as its own format gives it
    affine: np.ndarray | None = None  # (x, y, z) -> RAS mm
    is_complex: bool = False
    is_ours: bool = False
    objection: str | None = None  # why its header says that it is no image to denoise
    left_out: Mapping[int, str] = MappingProxyType({})  # the same, for single volumes

    @abstractmethod
    def content(self) -> str:
        """A hash of all that an output takes from it, in which the voxels need not count.

        It is asked for while the file is open and after its volumes have been read, and finds what damage is left.
        """

    def sidecars(self, product: Product) -> dict[str, bytes]:
        """The small files that must lie beside an output for it to say all that the source does, by their ending."""
        return {}

    @abstractmethod
    def open(self) -> AbstractContextManager[Series]: ...

    @abstractmethod
    def writer(self, path: Path, streams: Sequence[BinaryIO], form: Form) -> AbstractContextManager[Append]:
        """Gives a function that appends a volume to the output `path`. `streams` are those of `names.parts(path)`."""


def open_file(path: Path) -> VolumeFile:
    return _module(path).File(path)


def rounded(values: np.ndarray, dtype: np.dtype, slope: float = 1, intercept: float = 0) -> np.ndarray:
    """Real values as stored ones. Integers are rounded and clipped, and never wrap."""
    if dtype.kind not in "iu":
        return (values if (slope, intercept) == (1, 0) else (values - intercept) / slope).astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    stored = np.rint((np.nan_to_num(values).astype(np.float64) - intercept) / slope)
    return stored.clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(dtype)


def _module(path: Path) -> ModuleType:
    if is_bruker_image(path):
        name = "bruker"
    else:
        name = "cfl" if is_cfl(path) else VOLUME_FORMATS[split_ending(path.name)[1].lower()]
    return import_module(f"coil2coil.formats.{name}")
