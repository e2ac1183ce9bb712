"""One series from several: echoes one after another, or a magnitude with its phase."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from coil2coil.series.geometry import spread
from coil2coil.series.series import AcquisitionMatrix, Result, Series
from coil2coil.series.values import full_turn


@dataclass(frozen=True)
class Phase:
    """A series of angles, whose values run from `low` over one `turn` for 2π."""

    series: Series
    low: float
    turn: float
    wraps: bool = True

    @classmethod
    def scaled(cls, series: Series, *, in_radians: bool = False) -> "Phase | None":
        """None unless the scale is certain: stated, or shown by the wraps."""
        volumes = np.stack([series.read(index) for index in spread(len(series.volumes), 3)])
        if series.is_complex or not (finite := volumes[np.isfinite(volumes)]).size:
            return None
        low, high = float(finite.min()), float(finite.max())
        if turn := full_turn(low, high, volumes):
            return cls(remembering(series), low, turn)
        return cls(remembering(series), 0, 2 * np.pi, wraps=False) if in_radians else None

    def fits(self, magnitude: Series) -> bool:
        if any(volume.left_out for volume in magnitude.volumes):
            return False
        return (
            not magnitude.is_complex
            and same_grid(magnitude, self.series)
            and len(magnitude.volumes) == len(self.series.volumes)
        )

    def turns(self, index: int) -> np.ndarray:
        return np.exp(np.nan_to_num(self.series.read(index)) * np.complex64(2j * np.pi / self.turn))

    def result(self, index: int, result: Result) -> Result:
        """The phase's own values, moved by as much as the complex result's angle was."""
        source = self.series.read(index)
        change = np.nan_to_num(np.angle(result.image * result.source.astype(np.complex128).conj()))
        image = source + change * self.turn / (2 * np.pi)
        if self.wraps:
            image = self.low + (image - self.low) % self.turn
        return Result(source, np.where(np.abs(change) > 1e-5, image, source).astype(np.float32), result.noise)


def same_grid(one: Series, other: Series) -> bool:
    places = [np.zeros((4, 4)) if series.affine is None else series.affine for series in (one, other)]
    return one.shape == other.shape and np.allclose(places[0], places[1], atol=0.01)


def with_phase(magnitude: Series, phase: Phase) -> Series:
    return replace(magnitude, read=lambda index: magnitude.read(index) * phase.turns(index), is_complex=True)


def as_magnitude(source: np.ndarray, result: Result) -> Result:
    """A magnitude's own values, moved by as much as the complex result's size was."""
    with np.errstate(invalid="ignore"):
        change = np.nan_to_num(np.abs(result.image) - np.abs(result.source))
    return replace(result, source=source, image=np.maximum(source + change, np.minimum(source, 0)))


def remembering(series: Series) -> Series:
    """Going back one volume in a compressed file means reading it from its start."""
    return replace(series, read=lru_cache(1)(series.read))


def joined(parts: Sequence[Series]) -> Series:
    places = [(series, index) for series in parts for index in range(len(series.volumes))]
    volumes = [series.volumes[index] for series, index in places]
    matrices = {series.acquisition_matrix for series in parts}
    return replace(
        parts[0],
        volumes=volumes,
        read=lambda index: places[index][0].read(places[index][1]),
        acquisition_matrix=matrices.pop() if len(matrices) == 1 else AcquisitionMatrix(),
    )
