"""The types that go into a denoiser and come out of it: `Series`, `Result` and `Provenance`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coil2coil.series.geometry import Slicing


@dataclass(frozen=True, slots=True)
class Volume:
    """What distinguishes one volume of a series from the others. None means that the source does not say.

    Attributes:
        echo_time: In milliseconds.
        b_value: In s/mm².
        instances: The DICOM InstanceNumber of each slice.
        skip_reason: The reason why the volume is not denoised, such as that it is a phase image. It passes through
            unchanged.
    """

    echo_time: float | None = None
    b_value: float | None = None
    instances: tuple[int, ...] = ()
    skip_reason: str | None = None


@dataclass(frozen=True)
class ReconstructionMaps:
    """What a reconstruction from raw data knows about a volume beyond its magnitude.

    Attributes:
        image: The complex image, (n_slices, rows, columns).
        noise: The standard deviation of one real component of its noise, of the same shape.
        g_factor: The amplification of the noise by parallel imaging, of the same shape.
    """

    image: np.ndarray
    noise: np.ndarray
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
    """One or more volumes on one grid, such as the echoes or time points of a scan, read on demand.

    Attributes:
        shape: That of one volume, (n_slices, rows, columns).
        volumes: A description of each volume.
        read: Returns the volume with a given index in real units, as float32 or complex64. The array must not be
            written to. Reading the volumes in order is fastest.
        steps: (3, 3), whose columns are the displacements in RAS millimetres to the next column, row and slice.
        is_complex: Whether `read` returns complex values.
        origin: (3,), the position of the first voxel in RAS millimetres.
        is_oriented: Whether `steps` give anatomical directions, and not only voxel sizes.
        reconstruction_maps: Returns the maps of the volume with a given index, if the series was reconstructed from
            raw data.
        slice_axis: Which of (column, row, slice) `upright` cuts across. By default the geometry decides.
        acquisition_matrix: The acquired samples along the axes of `shape`, where a header states them.
    """

    shape: tuple[int, ...]
    volumes: Sequence[Volume]
    read: Callable[[int], np.ndarray]
    steps: np.ndarray | None = None
    is_complex: bool = False
    origin: np.ndarray | None = None
    is_oriented: bool = False
    reconstruction_maps: Callable[[int], ReconstructionMaps] | None = None
    slice_axis: int | None = None
    acquisition_matrix: AcquisitionMatrix = UNSTATED_MATRIX

    @property
    def affine(self) -> np.ndarray | None:
        """(4, 4), from (column, row, slice) to RAS millimetres, or None if the series has no position."""
        if self.steps is None or self.origin is None:
            return None
        return np.vstack([np.column_stack([self.steps, self.origin]), [0, 0, 0, 1]])

    @cached_property
    def slicing(self) -> Slicing:
        """The mapping between a stored volume, transposed to (column, row, slice), and its canonical stack."""
        return Slicing(self.shape[::-1], self.steps, self.slice_axis)

    @property
    def upright_acquisition_matrix(self) -> AcquisitionMatrix:
        """The acquisition matrix along the axes of the stack that `upright` returns."""
        along_xyz = self.acquisition_matrix[::-1]
        return AcquisitionMatrix(*(along_xyz[axis] for axis in self.slicing.axes))

    def upright(self, volume: np.ndarray) -> np.ndarray:
        """Return a view of a volume as the canonical stack of slices, which does not depend on how it was stored."""
        return self.slicing.stack(volume.T)

    def as_stored(self, stack: np.ndarray) -> np.ndarray:
        """Return a view of a canonical stack with the axes of `shape`. This is the inverse of `upright`."""
        return self.slicing.volume(stack).T


class Product(StrEnum):
    """The images that can be written from a result. The values appear in file names and in hashes."""

    DENOISED = "denoised"
    RESIDUAL = "residual"
    NOISE = "noise"
    G_FACTOR = "gfactor"

    @property
    def is_map(self) -> bool:
        """Whether a series has a single map of this, and not one image for each volume."""
        return self in (Product.NOISE, Product.G_FACTOR)


class Planes(Enum):
    """In how many planes a volume was denoised."""

    ONE = auto()
    THREE = auto()  # the image is their mean
    ONE_THOUGH_THOROUGH = auto()  # three were asked for, but it is no single isotropic volume


@dataclass(frozen=True)
class Result:
    """One volume before and after denoising. Each array is (n_slices, rows, columns).

    Attributes:
        source: The noisy volume.
        image: The denoised volume.
        noise: The standard deviation of one real component of the source's noise. It is zero at invalid voxels.
        is_joint: Whether the estimate drew on other volumes of the series.
        g_factor: The amplification of the noise by parallel imaging, for raw data.
        returned_fraction: The fraction of the MMSE estimate's residual that was put back, to keep model fits unbiased.
        planes: In how many planes the volume was denoised.
    """

    source: np.ndarray
    image: np.ndarray
    noise: np.ndarray | None = None
    is_joint: bool = False
    g_factor: np.ndarray | None = None
    returned_fraction: float = 0
    planes: Planes = Planes.ONE

    def __getitem__(self, product: Product) -> np.ndarray:
        """Return one product. The residual is source − image."""
        if product.is_map:
            voxel_map = self.noise if product is Product.NOISE else self.g_factor
            assert voxel_map is not None
            return voxel_map
        with np.errstate(invalid="ignore"):
            return self.image if product is Product.DENOISED else self.source - self.image

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Result":
        """Apply a function, such as a change of axes, to the source, the image and the noise map."""
        noise = None if self.noise is None else change(self.noise)
        return replace(self, source=change(self.source), image=change(self.image), noise=noise)


class MapAccumulator:
    """Accumulates the maps of a series' volumes into one: at each voxel, the root mean square of those above zero."""

    def __init__(self, product: Product = Product.NOISE) -> None:
        self._product = product
        self._power: np.ndarray | float = 0.0
        self._count: np.ndarray | int = 0

    def add(self, result: Result) -> Result:
        """Add one volume's map, and return the result unchanged so that this can be a step in a pipeline."""
        self._power += np.square(result[self._product], dtype=np.float64)
        self._count += (result[self._product] > 0).astype(np.int32)
        return result

    def volume(self) -> np.ndarray:
        """Return the map of all the volumes so far, (n_slices, rows, columns)."""
        return np.sqrt(self._power / np.maximum(self._count, 1)).astype(np.float32)


@dataclass(frozen=True)
class Provenance:
    """Everything that decides a result, apart from its source. Outputs record it, and DICOM UIDs follow from it.

    Attributes:
        version: The release of coil2coil.
        model: The SHA-256 of the model file.
        strength: How much of the estimated noise was removed, from 0 to 1.
        separately: Whether the volumes of a series were denoised one by one.
        mask: The hash of the mask, if there was one.
        noise_level: The level that the user gave, as a number or the hash of a map.
        keep_floor: Whether the Rician noise floor was left in.
        thorough: Whether three planes were asked for.
    """

    version: str
    model: str
    strength: float
    separately: bool = False
    mask: str | None = None
    noise_level: str | None = None
    keep_floor: bool = False
    thorough: bool = False

    @property
    def mark(self) -> str:
        """A short form that fits a file's header, such as NIfTI's `descrip`."""
        return f"coil2coil {self.version} {self.model[:8]}"

    def __str__(self) -> str:
        """Describe the settings in one line. Derived UIDs are hashed from this text, so its wording is fixed."""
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
