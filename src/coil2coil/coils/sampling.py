"""Finding the sampling pattern of Cartesian k-space from the data, since headers are often wrong about it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from coil2coil.coils.fourier import sum_of_squares
from coil2coil.errors import InputError


@dataclass(frozen=True)
class SamplingThresholds:
    """The numbers that tell sampling patterns apart. They are empirical, unless a reason is given."""

    zero_power: float = 1e-11
    """As a share of the mean power. It is above what a single-precision FFT leaves in a zero, and below any noise."""
    min_measured_share: float = 0.97
    """A region counts as fully sampled with this share of its samples, since some are zero by chance."""
    max_acceleration: int = 16
    min_gaps: int = 3
    """A gap between lines must occur this often to be taken for the step of an acceleration."""
    echo_smoothing: float = 1.5
    """The standard deviation, in samples, of the Gaussian that smooths k-space before its peak is found."""
    calibration_window: int = 9
    """The side, in samples, of the window in which the sampling density is measured."""

    echo_contrast: float = 100
    """The power at the centre of k-space is at least this many times that of a typical sample."""
    min_echo_height: float = 0.7
    """A line whose peak power is this share of the highest holds an echo."""
    max_echo_range: float = 0.4
    """Echoes that are further apart than this share of the lines belong to several images."""
    weak_line_quantile: float = 0.1
    max_weak_line_height: float = 0.25
    max_weak_line_contrast: float = 10
    """If even the weak lines peak at that share of the highest and at this many times the mean, all cross k = 0."""

    min_spoke_height: float = 0.1
    """A spoke's peak power is at least this share of the highest."""
    spoke_tolerance_samples: int = 2
    spoke_tolerance_share: float = 0.02
    """A spoke's peak lies within that many samples, or this share of the readout, of the median place."""
    min_spoke_share: float = 0.9
    """A scan is non-Cartesian if this share of its readouts are spokes."""


THRESHOLDS = SamplingThresholds()
_REMEDY = "only full or uniformly accelerated Cartesian scans can be used"


class RowCol(NamedTuple):
    """A place or a step on a grid, in samples."""

    row: int
    col: int


_EVERY_SAMPLE = RowCol(1, 1)
_FIRST_SAMPLE = RowCol(0, 0)


@dataclass(frozen=True)
class Sampling:
    """A regular lattice of k-space samples, and perhaps calibration lines among them.

    Attributes:
        measured: (rows, cols) bool: all the samples that were acquired.
        steps: The lattice takes every `steps.row`-th row, and every `steps.col`-th sample in those.
        shift: Each of its rows starts this many samples further along than the last, as in CAIPIRINHA.
        origin: One of its points.

    Reference: Breuer et al., Magn Reson Med 55:549, 2006, for the shifted lattices.
    """

    measured: np.ndarray
    steps: RowCol = _EVERY_SAMPLE
    shift: int = 0
    origin: RowCol = _FIRST_SAMPLE

    @property
    def acceleration(self) -> int:
        """The lattice's reduction factor R, which does not count the calibration lines."""
        return self.steps.row * self.steps.col

    @property
    def extent(self) -> tuple[slice, slice]:
        """The index of the smallest rectangle that holds all measured samples."""
        return span(self.measured.any(1)), span(self.measured.any(0))

    @cached_property
    def lattice(self) -> np.ndarray:
        """(rows, cols) bool: the points of the lattice, continued beyond the extent."""
        rows, cols = np.ogrid[: self.measured.shape[0], : self.measured.shape[1]]
        lattice_row, row_offset = np.divmod(rows - self.origin.row, self.steps.row)
        col_offset = (cols - self.origin.col - lattice_row * self.shift) % self.steps.col
        return (row_offset == 0) & (col_offset == 0)

    @cached_property
    def covered(self) -> np.ndarray:
        """(rows, cols) bool: what was measured or skipped by acceleration, as against cut off by partial Fourier."""
        return ndimage.maximum_filter(self.measured, [2 * step - 1 for step in self.steps], mode="constant")


def relative_power(data: np.ndarray) -> np.ndarray:
    """Sum the power over the coils, and scale it to a mean of 1 whatever the data's scale: (n_coils, ...) -> (...)."""
    total = sum_of_squares(data * (1 / (np.abs(data).max() or 1)))
    return total / (total.mean() or 1)


def nonzero(data: np.ndarray) -> np.ndarray:
    """Find where any coil holds more than rounding error: (n_coils, rows, cols) -> (rows, cols) bool."""
    return relative_power(data) > THRESHOLDS.zero_power


def span(flags: ArrayLike) -> slice:
    """Select from the first true entry to the last."""
    where = np.flatnonzero(flags)
    return slice(int(where[0]), int(where[-1]) + 1)


def has_holes(measured: np.ndarray, axis: int) -> bool:
    """Tell whether samples are missing between measured ones. Padding and an elliptical shutter only cut the ends."""
    return bool(measured.sum() < THRESHOLDS.min_measured_share * _between_ends(measured, axis).sum())


def echo_centre(kspace: np.ndarray) -> RowCol:
    """Find the peak of the smoothed root sum of squares of `kspace`, (n_coils, rows, cols)."""
    magnitude = ndimage.gaussian_filter(np.sqrt(relative_power(kspace)), THRESHOLDS.echo_smoothing, mode="wrap")
    row, col = np.unravel_index(magnitude.argmax(), magnitude.shape)
    return RowCol(int(row), int(col))


def find_sampling(kspace: np.ndarray) -> Sampling:
    """Find the lattice on which `kspace`, (n_coils, rows, cols) and not all zero, was sampled.

    The steps are the commonest gaps between measured rows and samples. The shift and the origin are those that put
    the most measured samples on the lattice.

    Raises:
        InputError: No lattice fits, so the image would come out aliased, or the data are not Cartesian.
    """
    measured = nonzero(kspace)
    measured_rows = np.flatnonzero(measured.any(1))
    row_step = _commonest_step(np.diff(measured_rows))
    col_step = _commonest_step(np.diff(np.nonzero(measured)[1])) if has_holes(measured, 1) else 1
    candidates = [_fit_origin(measured, RowCol(row_step, col_step), shift) for shift in range(col_step)]
    sampling = max(candidates, key=lambda candidate: candidate.lattice[measured].sum())

    if len(measured_rows) < 2 or not _fills_lattice(sampling) or sampling.acceleration > THRESHOLDS.max_acceleration:
        cause = "at random" if col_step > 1 else "irregularly, or lines are missing"
        raise InputError(f"undersampled {cause} ({measured.mean():.0%} of k-space is sampled); {_REMEDY}")
    energy = relative_power(kspace)[measured_rows]
    if _has_many_echoes(energy) or _has_many_echoes(energy.T):
        raise InputError(f"non-Cartesian, or several images in one: many lines cross the centre of k-space; {_REMEDY}")
    return sampling


def is_non_cartesian(samples: np.ndarray) -> bool:
    """Tell whether (n_coils, n, m) holds spokes or spiral arms along either axis, and so neither a grid nor an image.

    Each of them passes through k = 0 at the same moment, so all have a sharp peak of about one height in one place.
    """
    energy = relative_power(samples)
    for readouts in (energy, energy.T):
        readouts = readouts[readouts.any(1)]
        heights = readouts.max(1)
        places = readouts.argmax(1)
        tolerance = max(THRESHOLDS.spoke_tolerance_samples, THRESHOLDS.spoke_tolerance_share * readouts.shape[1])
        is_sharp = heights > THRESHOLDS.echo_contrast * np.median(readouts, 1)
        is_in_place = np.abs(places - np.median(places)) <= tolerance
        is_high = heights > THRESHOLDS.min_spoke_height * heights.max()
        if np.mean(is_sharp & is_in_place & is_high) > THRESHOLDS.min_spoke_share:
            return True
    return False


def calibration_block(kspace: np.ndarray) -> np.ndarray:
    """Cut the fully sampled rectangle of calibration lines out of `kspace`: (n_coils, rows, cols) -> (n_coils, n, m).

    The rectangle starts at the strongest sample of the most densely sampled region. Each side moves outwards in turn,
    for as long as the line beyond it was measured.
    """
    energy = relative_power(kspace)
    measured = energy > THRESHOLDS.zero_power
    density = ndimage.uniform_filter(measured.astype(float), THRESHOLDS.calibration_window, mode="constant")
    is_densest = density > density.max() - 1e-3  # equal but for rounding
    seed = np.unravel_index(np.argmax(energy * is_densest), energy.shape)
    box = np.add.outer(seed, [0, 1])  # the start and the stop along each axis
    growing = list(np.ndindex(2, 2))
    while growing:
        for axis, end in list(growing):
            next_line = box.copy()
            next_line[axis] = box[axis, end] + end - 1 + np.arange(2)
            samples = measured[slice(*next_line[0]), slice(*next_line[1])]
            if samples.size and samples.mean() >= THRESHOLDS.min_measured_share:
                box[axis, end] = next_line[axis, end]
            else:
                growing.remove((axis, end))
    return kspace[:, slice(*box[0]), slice(*box[1])]


def _between_ends(measured: np.ndarray, axis: int) -> np.ndarray:
    """Mark everything from the first measured sample along an axis to the last."""
    after_first = np.maximum.accumulate(measured, axis)
    before_last = np.flip(np.maximum.accumulate(np.flip(measured, axis), axis), axis)
    return after_first & before_last


def _commonest_step(gaps: np.ndarray) -> int:
    """Return the commonest of the `gaps` above 1, or 1 if there is none. Gaps of 1 may be calibration lines."""
    counts = np.bincount(gaps[gaps > 1], minlength=1)
    return int(counts.argmax()) if counts.max() >= THRESHOLDS.min_gaps else 1


def _fit_origin(measured: np.ndarray, steps: RowCol, shift: int) -> Sampling:
    """Choose, among the lattices with these steps and this shift, the one that holds the most measured samples."""
    if steps == _EVERY_SAMPLE:
        return Sampling(measured)
    rows, cols = np.nonzero(measured)
    lattice_row, row_offset = np.divmod(rows, steps.row)
    col_offset = (cols - lattice_row * shift) % steps.col
    votes = np.bincount(row_offset * steps.col + col_offset)
    return Sampling(measured, steps, shift, RowCol(*divmod(int(votes.argmax()), steps.col)))


def _fills_lattice(sampling: Sampling) -> bool:
    """Tell whether the lattice was measured throughout the sampled region, with no long row of it missing."""
    measured = sampling.measured
    expected = sampling.lattice & (_between_ends(measured, 0) | _between_ends(measured, 1))
    is_long_row = expected.sum(1) > expected.sum(1).max() / 2
    is_lost_row = is_long_row & ~measured.any(1)
    return not (is_lost_row.any() or measured[expected].mean() < THRESHOLDS.min_measured_share)


def _has_many_echoes(energy: np.ndarray) -> bool:
    """Tell whether many of the lines of `energy`, (n_lines, n_samples), cross the centre of k-space.

    Cartesian lines fade away from one echo. Spokes and spirals all hold it, and unlabelled repeats hold several.
    """
    peaks = energy.max(1)
    echo_height = max(THRESHOLDS.min_echo_height * peaks.max(), THRESHOLDS.echo_contrast * energy.mean())
    echoes = np.flatnonzero(peaks > echo_height)
    are_far_apart = len(echoes) > 1 and np.ptp(echoes) > THRESHOLDS.max_echo_range * len(peaks)
    weak_limit = max(THRESHOLDS.max_weak_line_height * peaks.max(), THRESHOLDS.max_weak_line_contrast * energy.mean())
    return bool(are_far_apart or np.quantile(peaks, THRESHOLDS.weak_line_quantile) > weak_limit)
