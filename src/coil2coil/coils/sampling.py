"""Which part of k-space was measured, read from the data: headers are often wrong about it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from coil2coil.coils.fourier import total_power
from coil2coil.errors import InputError

_ROUNDING = 1e-11  # of the mean power: above what a single-precision FFT leaves in a zero, below any scanner's noise
_WHOLE = 0.97  # the share of samples that must be there: some are zero by chance
_MOST = 16  # the highest acceleration
_ECHO_CONTRAST = 100  # the power at the centre of k-space over the median along a readout, at least
_REMEDY = "only full or uniformly accelerated Cartesian scans can be used"


@dataclass(frozen=True)
class Sampling:
    """A lattice of samples, and perhaps calibration lines among them.

    From `origin` it takes every `steps[0]`-th row, and every `steps[1]`-th sample in those. Each of its rows starts
    `shift` further along than the last, as in CAIPIRINHA.
    """

    measured: np.ndarray  # (rows, cols) bool
    steps: tuple[int, int] = (1, 1)
    shift: int = 0
    origin: tuple[int, int] = (0, 0)

    @property
    def acceleration(self) -> int:
        return self.steps[0] * self.steps[1]

    @property
    def extent(self) -> tuple[slice, slice]:
        return span(self.measured.any(1)), span(self.measured.any(0))

    @cached_property
    def lattice(self) -> np.ndarray:
        """(rows, cols) bool, beyond the extent too."""
        rows, cols = np.ogrid[: self.measured.shape[0], : self.measured.shape[1]]
        count, off = np.divmod(rows - self.origin[0], self.steps[0])
        return (off == 0) & ((cols - self.origin[1] - count * self.shift) % self.steps[1] == 0)

    @cached_property
    def covered(self) -> np.ndarray:
        """(rows, cols) bool: what was measured or skipped, as against cut off."""
        return ndimage.maximum_filter(self.measured, [2 * step - 1 for step in self.steps], mode="constant")


def relative_power(data: np.ndarray) -> np.ndarray:
    """Power summed over the coils, with a mean of 1 whatever the data's scale: (n_coils, ...) -> (...)."""
    total = total_power(data * (1 / (np.abs(data).max() or 1)))
    return total / (total.mean() or 1)


def nonzero(data: np.ndarray) -> np.ndarray:
    """Where any coil holds more than rounding error: (n_coils, rows, cols) -> (rows, cols)."""
    return relative_power(data) > _ROUNDING


def span(flags: ArrayLike) -> slice:
    """From the first true entry to the last."""
    where = np.flatnonzero(flags)
    return slice(int(where[0]), int(where[-1]) + 1)


def between(measured: np.ndarray, axis: int) -> np.ndarray:
    """From the first measured sample along an axis to the last."""
    before, after = np.maximum.accumulate(measured, axis), np.maximum.accumulate(np.flip(measured, axis), axis)
    return before & np.flip(after, axis)


def has_holes(measured: np.ndarray, axis: int) -> bool:
    """Whether samples are missing between measured ones. Padding and an elliptical shutter only cut the ends."""
    return bool(measured.sum() < _WHOLE * between(measured, axis).sum())


def echo_centre(kspace: np.ndarray) -> tuple[int, int]:
    """The row and column around which the signal gathers."""
    energy = ndimage.gaussian_filter(np.sqrt(relative_power(kspace)), 1.5, mode="wrap")
    row, col = np.unravel_index(energy.argmax(), energy.shape)
    return int(row), int(col)


def find_sampling(kspace: np.ndarray) -> Sampling:
    """Classify k-space (n_coils, rows, cols) that is not all zero, and refuse what would come out aliased."""
    measured = nonzero(kspace)
    rows = np.flatnonzero(measured.any(1))
    gaps = np.diff(np.nonzero(measured)[1]) if has_holes(measured, 1) else np.ones(1, int)
    steps = _usual_step(np.diff(rows)), _usual_step(gaps)
    sampling = max(
        (_best_origin(measured, steps, shift) for shift in range(steps[1])), key=lambda s: s.lattice[measured].sum()
    )
    wanted = sampling.lattice & (between(measured, 0) | between(measured, 1))
    lost_rows = (wanted.sum(1) > wanted.sum(1).max() / 2) & ~measured.any(1)
    if len(rows) < 2 or lost_rows.any() or measured[wanted].mean() < _WHOLE or sampling.acceleration > _MOST:
        cause = "at random" if steps[1] > 1 else "irregularly, or lines are missing"
        raise InputError(f"undersampled {cause} ({measured.mean():.0%} of k-space is sampled); {_REMEDY}")
    energy = relative_power(kspace)[rows]
    if _has_many_centres(energy) or _has_many_centres(energy.T):
        raise InputError(f"non-Cartesian, or several images in one: many lines cross the centre of k-space; {_REMEDY}")
    return sampling


def is_non_cartesian(samples: np.ndarray) -> bool:
    """Whether (n_coils, n, m) holds spokes or spiral arms along either axis, and so neither a grid nor an image.

    Each of them passes through k = 0 at the same moment, so all have a sharp peak of about one height in one place.
    """
    energy = relative_power(samples)
    for readouts in (energy, energy.T):
        readouts = readouts[readouts.any(1)]
        heights, places = readouts.max(1), readouts.argmax(1)
        is_sharp = heights > _ECHO_CONTRAST * np.median(readouts, 1)
        is_in_place = np.abs(places - np.median(places)) <= max(2, 0.02 * readouts.shape[1])
        if np.mean(is_sharp & is_in_place & (heights > 0.1 * heights.max())) > 0.9:
            return True
    return False


def calibration_block(kspace: np.ndarray) -> np.ndarray:
    """The fully sampled rectangle in which the calibration lines lie: (n_coils, n, m)."""
    energy = relative_power(kspace)
    measured = energy > _ROUNDING
    density = ndimage.uniform_filter(measured.astype(float), 9, mode="constant")
    seed = np.argmax(energy * (density > density.max() - 1e-3))
    box = np.add.outer(np.unravel_index(seed, energy.shape), [0, 1])
    growing = list(np.ndindex(2, 2))
    while growing:
        for axis, end in list(growing):
            edge = box.copy()
            edge[axis] = box[axis, end] + end - 1 + np.arange(2)
            line = measured[*(slice(*ends) for ends in edge)]
            if line.size and line.mean() >= _WHOLE:
                box[axis, end] = edge[axis, end]
            else:
                growing.remove((axis, end))
    return kspace[:, *(slice(*ends) for ends in box)]


def _usual_step(steps: np.ndarray) -> int:
    counts = np.bincount(steps[steps > 1], minlength=1)
    return int(counts.argmax()) if counts.max() >= 3 else 1


def _best_origin(measured: np.ndarray, steps: tuple[int, int], shift: int) -> Sampling:
    if steps == (1, 1):
        return Sampling(measured)
    rows, cols = np.nonzero(measured)
    count, top = np.divmod(rows, steps[0])
    row, col = divmod(int(np.bincount(top * steps[1] + (cols - count * shift) % steps[1]).argmax()), steps[1])
    return Sampling(measured, steps, shift, (row, col))


def _has_many_centres(energy: np.ndarray) -> bool:
    """Cartesian rows fade away from one echo. Spokes and spirals all hold it, and unlabelled repeats hold several."""
    peaks = energy.max(1)
    echoes = np.flatnonzero(peaks > max(0.7 * peaks.max(), 100 * energy.mean()))
    far_apart = len(echoes) > 1 and np.ptp(echoes) > 0.4 * len(peaks)
    return bool(far_apart or np.quantile(peaks, 0.1) > max(0.25 * peaks.max(), 10 * energy.mean()))
