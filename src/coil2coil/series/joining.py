"""Combining series: concatenating echoes or time points, and joining a magnitude with its phase."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.series import AcquisitionMatrix, Result, Series
from coil2coil.series.value_statistics import full_turn

SCALE_VOLUMES = 3
"""The scale of a phase series is found from this many of its volumes."""
MIN_PHASE_CHANGE = 1e-5
"""A smaller change, in radians, is the rounding error of single precision, and leaves the stored phase as it was."""
AFFINE_TOLERANCE = 0.01
"""Two series lie on one grid if their affines agree to within this many millimetres."""


@dataclass(frozen=True)
class PhaseSeries:
    """A series of phase images, with the scale that converts its values to radians.

    Attributes:
        series: The phase in its stored units.
        low: The value at which the range of the phase begins.
        turn: The difference in value that stands for 2π.
        wraps: Whether the values wrap around at `low + turn`. An unwrapped phase in radians does not.
    """

    series: Series
    low: float
    turn: float
    wraps: bool = True

    @classmethod
    def from_series(cls, series: Series, *, in_radians: bool = False) -> "PhaseSeries | None":
        """Find the scale of a phase series from its wraps, or else from the header's word that it is `in_radians`.

        Returns None if neither tells, since a wrong scale would corrupt the complex image.
        """
        volumes = np.stack([series.read(index) for index in evenly_spaced_indices(len(series.volumes), SCALE_VOLUMES)])
        finite = volumes[np.isfinite(volumes)]
        if series.is_complex or not finite.size:
            return None
        low, high = float(finite.min()), float(finite.max())
        if turn := full_turn(low, high, volumes):
            return cls(cache_last_volume(series), low, turn)
        return cls(cache_last_volume(series), 0, 2 * np.pi, wraps=False) if in_radians else None

    def fits(self, magnitude: Series) -> bool:
        """Whether this phase has the grid and the number of volumes of a series that holds only magnitude images."""
        if any(volume.skip_reason for volume in magnitude.volumes):
            return False
        return (
            not magnitude.is_complex
            and same_grid(magnitude, self.series)
            and len(magnitude.volumes) == len(self.series.volumes)
        )

    def phasors(self, index: int) -> np.ndarray:
        """Return the unit phasors exp(2πi · value / turn) of one volume, (n_slices, rows, columns)."""
        return np.exp(np.nan_to_num(self.series.read(index)) * np.complex64(2j * np.pi / self.turn))

    def result(self, index: int, result: Result) -> Result:
        """Extract the denoised phase of one volume, in its stored units, from the result for the complex image.

        The stored phase is shifted by arg(denoised · conj(noisy)), so that it keeps its own offset, and voxels that the
        denoiser left alone keep their exact values.
        """
        source = self.series.read(index)
        change = np.nan_to_num(np.angle(result.image * result.source.astype(np.complex128).conj()))
        image = source + change * self.turn / (2 * np.pi)
        if self.wraps:
            image = self.low + (image - self.low) % self.turn
        image = np.where(np.abs(change) > MIN_PHASE_CHANGE, image, source)
        return Result(source, image.astype(np.float32), result.noise)


def same_grid(one: Series, other: Series) -> bool:
    """Whether two series have the same shape and the same position, or both have none."""
    affines = [np.zeros((4, 4)) if series.affine is None else series.affine for series in (one, other)]
    return one.shape == other.shape and np.allclose(affines[0], affines[1], atol=AFFINE_TOLERANCE)


def with_phase(magnitude: Series, phase: PhaseSeries) -> Series:
    """Return the complex series, magnitude · exp(i · phase)."""
    return replace(magnitude, read=lambda index: magnitude.read(index) * phase.phasors(index), is_complex=True)


def as_magnitude(source: np.ndarray, result: Result) -> Result:
    """Extract the denoised magnitude from the result for a complex image.

    This is source + |denoised| − |noisy|, so that voxels that the denoiser left alone keep their exact values. It falls
    below zero only where the source did, and no further.

    Args:
        source: The magnitude as it was stored, (n_slices, rows, columns).
    """
    with np.errstate(invalid="ignore"):
        change = np.nan_to_num(np.abs(result.image) - np.abs(result.source))
    return replace(result, source=source, image=np.maximum(source + change, np.minimum(source, 0)))


def cache_last_volume(series: Series) -> Series:
    """Cache the volume that was read last, since reading one again from a gzipped file starts from its beginning."""
    return replace(series, read=lru_cache(1)(series.read))


def concatenate_series(parts: Sequence[Series]) -> Series:
    """Concatenate the volumes of several series that lie on one grid."""
    sources = [(series, index) for series in parts for index in range(len(series.volumes))]

    def read(joined_index: int) -> np.ndarray:
        series, index = sources[joined_index]
        return series.read(index)

    matrices = {series.acquisition_matrix for series in parts}
    return replace(
        parts[0],
        volumes=[series.volumes[index] for series, index in sources],
        read=read,
        acquisition_matrix=matrices.pop() if len(matrices) == 1 else AcquisitionMatrix(),
    )
