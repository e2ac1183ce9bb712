"""What goes into a denoiser, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coil2coil.series.geometry import Slicing


@dataclass(frozen=True, slots=True)
class Volume:
    """What tells one volume of a series from the others. None means that the source does not say."""

    echo_time: float | None = None  # ms
    b_value: float | None = None  # s/mm²
    instances: tuple[int, ...] = ()  # DICOM's number of each slice
    left_out: str | None = None  # why it is no image to denoise, such as a phase volume; it then passes through


@dataclass(frozen=True)
class Physics:
    """What raw data know about a volume beyond its magnitude. Each is (n_slices, rows, columns)."""

    image: np.ndarray  # complex
    noise: np.ndarray  # the deviation of one real component
    g_factor: np.ndarray


class AcquisitionMatrix(NamedTuple):
    """The number of acquired k-space samples across the image's field of view, along each axis of a volume.

    An image of 512 columns that was zero-filled from 256 samples has `columns=256`. Lines that parallel imaging or
    partial Fourier left out are counted, since the reconstruction fills them in. A count is None where the header does
    not state it or is ambiguous, and it never exceeds the image's own size.
    """

    slices: int | None = None
    rows: int | None = None
    columns: int | None = None


UNSTATED_MATRIX = AcquisitionMatrix()


@dataclass(frozen=True)
class Series:
    """Volumes of one geometry, in real units, read on demand. Reading them in order is the quick way."""

    shape: tuple[int, ...]  # of one volume: (n_slices, rows, columns)
    volumes: Sequence[Volume]
    read: Callable[[int], np.ndarray]  # a volume, as float32 or complex64. It must not be written to.
    steps: np.ndarray | None = None  # (3, 3): the move in RAS mm to the next column, row and slice, as its columns
    is_complex: bool = False
    origin: np.ndarray | None = None  # (3,): where the first voxel lies, in RAS mm
    is_oriented: bool = False  # whether `steps` tell left from right, and not only sizes
    physics: Callable[[int], Physics] | None = None  # of a volume, where it comes from several coils
    slice_axis: int | None = None  # which of (column, row, slice) `upright` cuts across, if not the usual one
    acquisition_matrix: AcquisitionMatrix = UNSTATED_MATRIX  # as the header states it, along the axes of `shape`

    @property
    def affine(self) -> np.ndarray | None:
        if self.steps is None or self.origin is None:
            return None
        return np.vstack([np.column_stack([self.steps, self.origin]), [0, 0, 0, 1]])

    @cached_property
    def slicing(self) -> Slicing:
        return Slicing(self.shape[::-1], self.steps, self.slice_axis)

    @property
    def upright_acquisition_matrix(self) -> AcquisitionMatrix:
        """The acquisition matrix along the axes of the stack that `upright` returns."""
        along_xyz = self.acquisition_matrix[::-1]
        return AcquisitionMatrix(*(along_xyz[axis] for axis in self.slicing.axes))

    def upright(self, volume: np.ndarray) -> np.ndarray:
        """A view of a volume, cut into slices and turned in the one way that does not depend on how it was stored."""
        return self.slicing.stack(volume.T)

    def as_stored(self, stack: np.ndarray) -> np.ndarray:
        return self.slicing.volume(stack).T


class Product(StrEnum):
    """What can be written of a result."""

    DENOISED = "denoised"
    RESIDUAL = "residual"
    NOISE = "noise"
    G_FACTOR = "gfactor"

    @property
    def is_map(self) -> bool:
        """Whether a series has one of it, and not one for each volume."""
        return self in (Product.NOISE, Product.G_FACTOR)


class Planes(Enum):
    """In how many planes a volume was denoised."""

    ONE = auto()
    THREE = auto()  # the image is their mean
    ONE_THOUGH_THOROUGH = auto()  # three were asked for, but it is no single isotropic volume


@dataclass(frozen=True)
class Result:
    """One volume before and after, each (n_slices, rows, columns)."""

    source: np.ndarray
    image: np.ndarray
    noise: np.ndarray | None = None  # the deviation of one real component; zero outside the image
    is_joint: bool = False  # whether other volumes were drawn on
    g_factor: np.ndarray | None = None  # of raw data
    returned: float = 0  # the share of the MMSE estimate's residual that was put back, to keep fits unbiased
    planes: Planes = Planes.ONE

    def __getitem__(self, product: Product) -> np.ndarray:
        if product.is_map:
            found = self.noise if product is Product.NOISE else self.g_factor
            assert found is not None
            return found
        with np.errstate(invalid="ignore"):
            return self.image if product is Product.DENOISED else self.source - self.image

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Result":
        noise = None if self.noise is None else change(self.noise)
        return replace(self, source=change(self.source), image=change(self.image), noise=noise)


class NoiseMap:
    """A series' one map: the root mean square over the volumes that have a voxel."""

    def __init__(self, product: Product = Product.NOISE) -> None:
        self._product = product
        self._power: np.ndarray | float = 0.0
        self._count: np.ndarray | int = 0

    def add(self, result: Result) -> Result:
        self._power += np.square(result[self._product], dtype=np.float64)
        self._count += (result[self._product] > 0).astype(np.int32)
        return result

    def volume(self) -> np.ndarray:
        return np.sqrt(self._power / np.maximum(self._count, 1)).astype(np.float32)


@dataclass(frozen=True)
class Provenance:
    """All that decides a result, apart from its source."""

    version: str
    model: str  # the file's SHA-256
    strength: float
    separately: bool = False
    mask: str | None = None  # a hash of it
    noise_level: str | None = None  # the number, or a hash of the map
    keep_floor: bool = False
    thorough: bool = False

    @property
    def mark(self) -> str:
        """Short, for a file's header."""
        return f"coil2coil {self.version} {self.model[:8]}"

    def __str__(self) -> str:
        strength = np.format_float_positional(self.strength, trim="-")
        parts = [f"coil2coil {self.version}", f"model {self.model}", f"strength {strength}"]
        if self.separately:
            parts.append("separately")
        if self.mask:
            parts.append(f"mask {self.mask}")
        if self.noise_level:
            parts.append(f"noise level {self.noise_level}")
        if self.keep_floor:
            parts.append("floor kept")
        if self.thorough:
            parts.append("thorough")
        return ", ".join(parts)
