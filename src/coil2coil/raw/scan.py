"""The one type that every reader returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from coil2coil.coils.fourier import centred
from coil2coil.coils.noise import Noise
from coil2coil.coils.partial_fourier import Band
from coil2coil.errors import InputError, parsing

DAMAGED = "the file is truncated or damaged, or not what its name says; copy it again"
SMALLEST_MATRIX, LARGEST_MATRIX, MOST_COILS = 16, 4096, 256
MOST_SLICES = 2**18  # over all volumes
LARGEST_BYTES = 16 * 2**30  # of what must be in memory at once: a slice, a 3D volume or a compressed array


@dataclass(frozen=True)
class RawSlice:
    """Centred k-space with zeros where nothing was measured. Rows are phase encodes, columns run along the readout."""

    kspace: np.ndarray  # (n_coils, rows, cols) complex64
    reference: np.ndarray | None = None  # calibration lines, where they are flagged as such
    noise_gain: float = 1.0  # noise variance of a measured sample, over that of the scan's `noise`
    band: Band | None = None  # what a 3D scan measured along the slices, if not all


@dataclass(frozen=True)
class Geometry:
    """What the file says about the image. None means that it does not say."""

    voxel_size: tuple[float, float, float] | None = None  # (slice, row, col), mm
    affine: np.ndarray | None = None  # a written voxel, before cropping -> RAS mm
    shape: tuple[int, int] | None = None  # (rows, cols) left when phase oversampling is cropped
    stacked: bool = True  # whether the slices are parallel neighbours, evenly spaced
    order: tuple[int, ...] = (2, 1, 0)  # which of (slice, row, col) each axis of a written image is

    def to_volume(self, stack: np.ndarray) -> np.ndarray:
        """(slices, rows, cols) -> the axis order of a written image."""
        return stack.transpose(self.order)

    def to_stack(self, volume: np.ndarray) -> np.ndarray:
        return volume.transpose(np.argsort(self.order))

    def turned(self, n_partitions: int, kept: int) -> "Geometry":
        """The same written image, from slices across the readout, which hold all partitions; `kept` are written."""
        affine = None if self.affine is None else self.affine.copy()
        if affine is not None:
            affine[:3, 3] -= affine[:3, 2] * centred(n_partitions, kept).start
        size, shape = self.voxel_size and self.voxel_size[::-1], self.shape and (self.shape[0], kept)
        return Geometry(size, affine, shape, self.stacked, tuple(2 - axis for axis in self.order))


@dataclass(frozen=True)
class Scan:
    """Volumes (echoes, repetitions and so on) of slices in spatial order, read on demand."""

    format: str
    shape: tuple[int, int, int, int, int]  # (n_volumes, n_slices, n_coils, rows, cols)
    load: Callable[[int, int], RawSlice]
    geometry: Geometry = field(default_factory=Geometry)
    noise: Noise | None = None  # of one k-space sample, from a noise scan
    notes: tuple[str, ...] = ()  # what the reader inferred, for the user to see
    is_order_stated: bool = False  # whether the user, and not the file, says which line each readout is
    contrasts: tuple[int, ...] | None = None  # a number for each volume, equal for repeats of one measurement
    guessed_axes: tuple[str, ...] | None = None  # of a bare array whose coil axis was inferred from its length

    def __post_init__(self) -> None:
        check_size(self.shape)

    @property
    def n_volumes(self) -> int:
        return self.shape[0]

    @property
    def n_slices(self) -> int:
        return self.shape[1]

    @property
    def n_coils(self) -> int:
        return self.shape[2]

    @property
    def spacing(self) -> tuple[float, float, float] | None:
        """The voxel size, if the slices may draw on their neighbours."""
        return self.geometry.voxel_size if self.geometry.stacked else None

    @property
    def probes(self) -> list[int]:
        """Up to five slices that stand for all."""
        return np.unique(np.linspace(0, self.n_slices - 1, 7)[1:-1].round().astype(int)).tolist()

    @property
    def view(self) -> tuple[slice, slice]:
        """The rows and columns of the image, without phase oversampling."""
        rows, cols = self.geometry.shape or self.shape[-2:]
        return centred(self.shape[-2], rows), centred(self.shape[-1], cols)

    def read(self, volume: int, index: int) -> RawSlice:
        with parsing(DAMAGED):
            raw = self.load(volume, index)
        if not all(np.isfinite(part).all() for part in (raw.kspace, raw.reference) if part is not None):
            raise InputError("the raw data hold NaN or infinity, which would spread over the image; export them again")
        return raw


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse (..., n_coils, rows, cols) that no scanner gives, before any memory is spent on it."""
    *_, n_coils, rows, cols = shape
    if not all(shape):
        raise InputError("holds no data; export it again")
    if min(rows, cols) < SMALLEST_MATRIX or max(rows, cols) > LARGEST_MATRIX or n_coils > MOST_COILS:
        raise InputError(
            f"{n_coils} coils of {rows} × {cols} samples is outside the limits: up to {MOST_COILS} coils, "
            f"and {SMALLEST_MATRIX} to {LARGEST_MATRIX} samples on each axis"
        )
    if prod(shape[:-3]) > MOST_SLICES:
        raise InputError(f"claims {prod(shape[:-3])} slices in all, past the limit of {MOST_SLICES}; split it")
    check_memory(8 * n_coils * rows * cols)


def check_memory(n_bytes: float) -> None:
    if n_bytes > LARGEST_BYTES:
        raise InputError(
            f"needs {n_bytes / 2**30:.0f} GiB in memory at once, past the limit of {LARGEST_BYTES // 2**30}; "
            "split it or compress the coils"
        )
