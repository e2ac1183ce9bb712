"""`Scan`, the one type that every reader of raw data returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from coil2coil.coils.fourier import centred
from coil2coil.coils.noise_covariance import NoiseEstimate
from coil2coil.coils.partial_fourier import Band
from coil2coil.errors import InputError, parsing
from coil2coil.raw.limits import check_size

DAMAGED = "the file is truncated or damaged, or not what its name says; copy it again"
N_PROBES = 5


@dataclass(frozen=True)
class RawSlice:
    """One slice's centred k-space, with zeros where nothing was measured.

    Attributes:
        kspace: (n_coils, rows, cols) complex64. Rows are phase encodes, and columns run along the readout.
        reference: The calibration lines, where the file flags them as such.
        noise_gain: The noise variance of a measured sample over that of the scan's `noise`, as after averaging.
        band: What a 3D scan measured along the slices, if not all.
    """

    kspace: np.ndarray
    reference: np.ndarray | None = None
    noise_gain: float = 1.0
    band: Band | None = None


@dataclass(frozen=True)
class Geometry:
    """What the file says about the image. None means that it does not say.

    Attributes:
        voxel_size: From slice to slice, row to row and column to column, in millimetres.
        affine: From a voxel of the written image, before cropping, to RAS millimetres.
        shape: The (rows, cols) that are left when phase oversampling is cropped.
        stacked: Whether the slices are parallel, evenly spaced neighbours.
        order: For each axis of the written image, which axis of (slice, row, col) it is.
    """

    voxel_size: tuple[float, float, float] | None = None
    affine: np.ndarray | None = None
    shape: tuple[int, int] | None = None
    stacked: bool = True
    order: tuple[int, ...] = (2, 1, 0)

    def to_volume(self, stack: np.ndarray) -> np.ndarray:
        """Transpose (slices, rows, cols) to the axis order of the written image."""
        return stack.transpose(self.order)

    def to_stack(self, volume: np.ndarray) -> np.ndarray:
        """Transpose a written image to (slices, rows, cols)."""
        return volume.transpose(np.argsort(self.order))

    def turned(self, n_partitions: int, kept: int) -> "Geometry":
        """Describe the same written image, for a 3D scan whose slices are cut across the readout.

        A scan that is accelerated along its partitions can be transformed only along the readout. Each readout
        position then becomes a slice, whose columns are all `n_partitions`. The central `kept` of them are written.
        """
        affine = None if self.affine is None else self.affine.copy()
        if affine is not None:
            affine[:3, 3] -= affine[:3, 2] * centred(n_partitions, kept).start
        size = None if self.voxel_size is None else self.voxel_size[::-1]
        shape = None if self.shape is None else (self.shape[0], kept)
        return Geometry(size, affine, shape, self.stacked, tuple(2 - axis for axis in self.order))


@dataclass(frozen=True)
class Scan:
    """Volumes (echoes, repetitions and so on) of slices in spatial order, read on demand.

    Attributes:
        format: The file format's name, for the user.
        shape: (n_volumes, n_slices, n_coils, rows, cols).
        load: Gives the slice for a volume's and a slice's index. `read` adds the checks.
        geometry: Where the voxels lie.
        noise: The covariance of one k-space sample, from a noise scan.
        notes: What the reader inferred, for the user to see.
        is_order_stated: Whether the user, and not the file, says which line each readout is.
        contrasts: A number for each volume, which is equal for repeats of one measurement.
        guessed_axes: The axes of a bare array whose coil axis was inferred from its length.
    """

    format: str
    shape: tuple[int, int, int, int, int]
    load: Callable[[int, int], RawSlice]
    geometry: Geometry = field(default_factory=Geometry)
    noise: NoiseEstimate | None = None
    notes: tuple[str, ...] = ()
    is_order_stated: bool = False
    contrasts: tuple[int, ...] | None = None
    guessed_axes: tuple[str, ...] | None = None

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
        """The indices of a few evenly spaced inner slices, which stand for all in checks and summaries."""
        places = np.linspace(0, self.n_slices - 1, N_PROBES + 2)[1:-1]
        return np.unique(places.round().astype(int)).tolist()

    @property
    def view(self) -> tuple[slice, slice]:
        """The rows and columns of the image, without phase oversampling."""
        rows, cols = self.geometry.shape or self.shape[-2:]
        return centred(self.shape[-2], rows), centred(self.shape[-1], cols)

    def check_volume(self, volume: int) -> None:
        """Refuse the index of a volume that the scan does not have."""
        if not 0 <= volume < self.n_volumes:
            raise InputError(f"there is no volume {volume}; the last is {self.n_volumes - 1}")

    def read(self, volume: int, index: int) -> RawSlice:
        """Load one slice, and refuse it if it is damaged or not finite."""
        with parsing(DAMAGED):
            raw = self.load(volume, index)
        if not all(np.isfinite(part).all() for part in (raw.kspace, raw.reference) if part is not None):
            raise InputError("the raw data hold NaN or infinity, which would spread over the image; export them again")
        return raw
