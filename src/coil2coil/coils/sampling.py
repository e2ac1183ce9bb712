"""Which part of k-space was measured, read from the data: headers are often wrong about it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from coil2coil.coils.fourier import power
from coil2coil.errors import InputError

_ROUNDING = 1e-11  # of the mean power: above what a single-precision FFT leaves in a zero, below any scanner's noise
_REMEDY = "only full or uniformly accelerated Cartesian scans can be used"


@dataclass(frozen=True)
class Sampling:
    """Within `extent` every `acceleration`-th row was measured, starting at row `first`."""

    measured: np.ndarray  # (rows, cols) bool
    extent: tuple[slice, slice]
    acceleration: int
    first: int


def relative_power(data: np.ndarray) -> np.ndarray:
    """Power summed over the coils, with a mean of 1 whatever the data's scale: (n_coils, ...) -> (...)."""
    total = power(data / (np.abs(data).max() or 1)).sum(0)
    return total / (total.mean() or 1)


def nonzero(data: np.ndarray) -> np.ndarray:
    """Where any coil holds more than rounding error: (n_coils, rows, cols) -> (rows, cols)."""
    return relative_power(data) > _ROUNDING


def span(flags: ArrayLike) -> slice:
    """From the first true entry to the last."""
    where = np.flatnonzero(flags)
    return slice(int(where[0]), int(where[-1]) + 1)


def has_holes(measured: np.ndarray, axis: int) -> bool:
    """Whether samples are missing between measured ones. Padding and an elliptical shutter only cut the ends."""
    before, after = np.maximum.accumulate(measured, axis), np.maximum.accumulate(np.flip(measured, axis), axis)
    return bool(measured.sum() < 0.97 * (before & np.flip(after, axis)).sum())


def echo_centre(kspace: np.ndarray) -> tuple[int, int]:
    """The row and column around which the signal gathers."""
    energy = ndimage.gaussian_filter(np.sqrt(relative_power(kspace)), 1.5, mode="wrap")
    row, col = np.unravel_index(energy.argmax(), energy.shape)
    return int(row), int(col)


def find_sampling(kspace: np.ndarray) -> Sampling:
    """Classify k-space (n_coils, rows, cols) that is not all zero, and refuse what would come out aliased."""
    measured = nonzero(kspace)
    extent = span(measured.any(1)), span(measured.any(0))
    rows = np.flatnonzero(measured.any(1))
    share = f"{measured.mean():.0%} of k-space is sampled"
    if has_holes(measured, 1) or len(rows) < 2:
        raise InputError(f"undersampled along two axes or at random ({share}); {_REMEDY}")
    energy = relative_power(kspace)[rows]
    if _has_many_centres(energy) or _has_many_centres(energy.T):
        raise InputError(f"non-Cartesian, or several images in one: many lines cross the centre of k-space; {_REMEDY}")

    steps = np.diff(rows)
    acceleration = int(steps.max())
    if acceleration == 1:
        return Sampling(measured, extent, 1, int(rows[0]))
    anchor = int(rows[steps.argmax()])
    lattice = np.arange(rows[0] + (anchor - rows[0]) % acceleration, rows[-1] + 1, acceleration)
    if not np.isin(lattice, rows).all() or (steps == acceleration).sum() < 3:
        raise InputError(f"undersampled irregularly, or lines are missing ({share}); {_REMEDY}")
    return Sampling(measured, extent, acceleration, int(lattice[0]))


def calibration_block(kspace: np.ndarray) -> np.ndarray:
    """The longest run of adjacent measured rows, cut to its measured columns: (n_coils, n, m)."""
    measured = nonzero(kspace)
    runs, _ = ndimage.label(measured.any(1))
    rows = runs == np.bincount(runs)[1:].argmax() + 1
    return kspace[:, span(rows), span(measured[rows].any(0))]


def lattice_kspace(kspace: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Only the uniformly spaced rows, scaled so that their image is the plain sum of the aliased voxels.

    The grid grows to a multiple of the acceleration and the rows move so that one lies at the centre, which
    multiplies the object by a slow linear phase and leaves the coil sensitivities as they are.
    """
    step = sampling.acceleration
    if step == 1:
        return kspace
    n_coils, rows, cols = kspace.shape
    size = -(-rows // step) * step
    source = np.arange(sampling.first % step, rows, step)
    lattice = np.zeros((n_coils, size, cols), kspace.dtype)
    lattice[:, (size // 2) % step :: step][:, : len(source)] = kspace[:, source] * (step * (size / rows) ** 0.5)
    return lattice


def _has_many_centres(energy: np.ndarray) -> bool:
    """Cartesian rows fade away from one echo. Spokes and spirals all hold it, and unlabelled repeats hold several."""
    peaks = energy.max(1)
    echoes = np.flatnonzero(peaks > max(0.7 * peaks.max(), 100 * energy.mean()))
    far_apart = len(echoes) > 1 and np.ptp(echoes) > 0.4 * len(peaks)
    return bool(far_apart or np.quantile(peaks, 0.1) > max(0.25 * peaks.max(), 10 * energy.mean()))
