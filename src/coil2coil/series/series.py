"""What goes into a denoiser, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from coil2coil.series.geometry import Slicing


@dataclass(frozen=True, slots=True)
class Volume:
    """What tells one volume of a series from the others. None means that the source does not say."""

    echo_time: float | None = None  # ms
    b_value: float | None = None  # s/mm²
    left_out: str | None = None  # why it is no image to denoise, such as a phase volume; it then passes through


@dataclass(frozen=True)
class Series:
    """Volumes of one geometry, in real units, read on demand. Reading them in order is the quick way."""

    shape: tuple[int, ...]  # of one volume: (n_slices, rows, columns)
    volumes: Sequence[Volume]
    read: Callable[[int], np.ndarray]  # a volume, as float32 or complex64. It must not be written to.
    steps: np.ndarray | None = None  # (3, 3): the move in RAS mm to the next column, row and slice, as its columns
    is_complex: bool = False

    @cached_property
    def slicing(self) -> Slicing:
        return Slicing(self.shape[::-1], self.steps)

    def upright(self, volume: np.ndarray) -> np.ndarray:
        """A view of a volume, cut into slices and turned in the one way that does not depend on how it was stored."""
        return self.slicing.stack(volume.T)

    def as_stored(self, stack: np.ndarray) -> np.ndarray:
        return self.slicing.volume(stack).T


class Product(StrEnum):
    """What can be written of a result."""

    DENOISED = "denoised"
    RESIDUAL = "residual"


@dataclass(frozen=True)
class Result:
    """One volume before and after, each (n_slices, rows, columns)."""

    source: np.ndarray
    image: np.ndarray

    def __getitem__(self, product: Product) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.image if product is Product.DENOISED else self.source - self.image

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Result":
        return Result(change(self.source), change(self.image))


@dataclass(frozen=True)
class Provenance:
    """All that decides a result, apart from its source."""

    version: str
    model: str  # the file's SHA-256
    strength: float

    def __str__(self) -> str:
        strength = np.format_float_positional(self.strength, trim="-")
        return f"coil2coil {self.version}, model {self.model}, strength {strength}"
