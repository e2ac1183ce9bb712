"""The interface that NIfTI and every other format of whole volumes implements, and the function that picks one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO

import numpy as np

from coil2coil.formats.file_types import VOLUME_FORMATS, is_bruker_image, split_ending
from coil2coil.series.series import Product, Series

AppendVolume = Callable[[np.ndarray], None]
"""A function that appends one volume, (n_slices, rows, columns), to an output."""

BRUKER_MODULE = "coil2coil.formats.volumes.bruker"


@dataclass(frozen=True)
class WriteOptions:
    """How an output is to be written, where it differs from its source.

    Attributes:
        mark: A text for the header, which says that coil2coil made the file and with which model.
        keep_dtype: Whether to keep the source's data type and scaling. Otherwise it is float32 or complex64.
        is_map: Whether the output is a single real volume, such as a noise map.
        is_image: Whether the source's display range still suits the output, as it does not suit a residual.
    """

    mark: str
    keep_dtype: bool = False
    is_map: bool = False
    is_image: bool = True


class VolumeFile(ABC):
    """A file that holds one or more whole volumes. Making one reads only its header, where its library allows that.

    Attributes:
        shape: (x, y[, z[, n_volumes]]), with the axes in the format's own order.
        affine: (4, 4), from (x, y, z) to RAS millimetres, or None if the file has no geometry.
        is_ours: Whether the header says that coil2coil wrote the file.
        skip_reason: The reason to skip the file, if its header says that it is no image to denoise.
        skipped_volumes: The same for single volumes, by their index.
    """

    shape: tuple[int, ...]
    affine: np.ndarray | None = None
    is_complex: bool = False
    is_ours: bool = False
    skip_reason: str | None = None
    skipped_volumes: Mapping[int, str] = MappingProxyType({})

    @abstractmethod
    def content_hash(self) -> str:
        """Return a hash of everything that an output takes from this file. The voxels need not be part of it.

        Call this while the file is open and after its volumes have been read. It reads the rest of the file, and raises
        InputError if that shows damage.
        """

    def sidecars(self, product: Product) -> dict[str, bytes]:
        """Return the small files, such as gradient tables, that must lie beside an output, by their ending."""
        return {}

    @abstractmethod
    def open(self) -> AbstractContextManager[Series]:
        """Open the file as a series, which can be read until the context ends."""

    @abstractmethod
    def writer(
        self, path: Path, streams: Sequence[BinaryIO], form: WriteOptions
    ) -> AbstractContextManager[AppendVolume]:
        """Begin an output that is derived from this file, as a context that gives a function to append each volume.

        Args:
            path: The output's name, which decides on compression. Nothing is written to it directly.
            streams: One to write to for each of `file_types.parts(path)`.
        """


def open_file(path: Path) -> VolumeFile:
    """Read a volume file's header with the reader that its name calls for."""
    _, ending = split_ending(path.name)
    module = BRUKER_MODULE if is_bruker_image(path) else VOLUME_FORMATS[ending.lower()]
    return import_module(module).File(path)


def to_stored(values: np.ndarray, dtype: np.dtype, slope: float = 1, intercept: float = 0) -> np.ndarray:
    """Convert real values to stored ones, (values − intercept) / slope. Integers are rounded and clipped."""
    if dtype.kind not in "iu":
        unscaled = values if (slope, intercept) == (1, 0) else (values - intercept) / slope
        return unscaled.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    stored = np.rint((np.nan_to_num(values).astype(np.float64) - intercept) / slope)
    largest = np.nextafter(limits.max + 1.0, 0)  # float64 would round the largest 64-bit integer up, past the type
    return stored.clip(limits.min, largest).astype(dtype)
