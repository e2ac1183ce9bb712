"""The small rigid motion between two repeats, and undoing it without blurring.

A rotation by a few degrees is a shear along each axis in turn, and a shear shifts whole lines. A line is shifted by a
phase ramp on its spectrum, which keeps every spatial frequency at full strength. Linear or cubic interpolation would
blur the reference, and a network that learns from a blurred reference learns to blur.

Reference: Cox and Jesmanowicz, Magn Reson Med 42:1014, 1999.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

SMOOTHING_SCHEDULE = (4.0, 4.0, 2.0, 2.0, 1.0, 1.0, 1.0)
"""The Gaussian's standard deviation in pixels for each Gauss–Newton step. The first sets the reach, about 6 pixels."""
OUTLIER_SIGMAS = 3.0
"""A residual of this many standard deviations has half the weight, so that changes do not steer the fit."""
DAMPING = 0.02
"""The Levenberg damping, as a share of the mean slice's curvature. It keeps slices with little tissue in place."""
MIN_SLICES_TO_SHIFT = 4
NEGLIGIBLE_SHIFT = 0.25
"""In voxels. After a smaller shift, a value still comes almost wholly from its own voxel."""
MAD_TO_SIGMA = 1.4826
"""The standard deviation of a Gaussian over its median absolute deviation."""


@dataclass(frozen=True)
class Motion:
    """For each axis of (n_slices, rows, columns), the shift in voxels of every line along that axis.

    Each array broadcasts against the volume, and has length 1 on its own axis.
    """

    shifts: tuple[np.ndarray, ...]

    @classmethod
    def none(cls) -> "Motion":
        return cls((np.zeros((1, 1, 1), np.float32),) * 3)

    def undo(self, moved: np.ndarray) -> np.ndarray:
        """Bring a volume that has moved, or a mask of its measured voxels, back to the fixed one's position."""
        for axis, shift in enumerate(self.shifts):
            moved = _shift(moved, shift, axis)
        return moved

    def apply(self, volume: np.ndarray) -> np.ndarray:
        """Move a volume from the fixed one's position to the moved one's, which is the inverse of `undo`."""
        for axis, shift in reversed(list(enumerate(self.shifts))):
            volume = _shift(volume, -shift, axis)
        return volume

    def mean_distance(self, mask: np.ndarray) -> float:
        """How far the voxels in `mask` moved on average, in voxels."""
        distance = np.sqrt(sum(shift**2 for shift in self.shifts))
        return float(np.broadcast_to(distance, mask.shape)[mask].mean())


def estimate_motion(fixed: np.ndarray, moved: np.ndarray, tissue: np.ndarray, *, across_slices: bool) -> Motion:
    """Fit the motion that took `fixed` to `moved`, by robust Gauss–Newton steps from coarse to fine.

    Each slice has its own motion in plane, since slices are acquired at different times: a shift and a shear along
    each axis. The two shears are fitted separately, and make a small rotation if they are opposite. That is four
    numbers a slice, too few to fit the noise. The volume as a whole may also shift and tilt across the slices.

    Args:
        fixed: Finite magnitudes, (n_slices, rows, columns).
        moved: The same, on the same scale.
        tissue: The voxels to fit.
        across_slices: Whether the slices are neighbours, so that anatomy can move from one to the next.

    Reference: Lucas and Kanade, Proc IJCAI 7:674, 1981.
    """
    _, n_rows, n_columns = fixed.shape
    rows = np.linspace(-1, 1, n_rows, dtype=np.float32)[None, :, None]
    columns = np.linspace(-1, 1, n_columns, dtype=np.float32)[None, None, :]
    across_slices = across_slices and len(fixed) >= MIN_SLICES_TO_SHIFT
    motion = Motion.none()
    for width in SMOOTHING_SCHEDULE:
        target = ndimage.gaussian_filter(fixed, width, axes=(1, 2))
        current = ndimage.gaussian_filter(motion.undo(moved), width, axes=(1, 2))
        residual = target - current
        mean = (target + current) / 2
        sigma = MAD_TO_SIGMA * np.median(np.abs(residual[tissue]))
        if not sigma:
            break
        weight = tissue / (1 + (residual / (OUTLIER_SIGMAS * sigma)) ** 2)
        through, down, right = motion.shifts
        if across_slices:
            slope = np.gradient(mean, axis=0)
            slope[[0, -1]] = 0  # nothing is known of the anatomy that enters the end slices
            terms = [slope, slope * rows, slope * columns]
            offset, row_tilt, column_tilt = _solve([term[None] for term in terms], residual[None], weight[None])
            through = through + offset + row_tilt * rows + column_tilt * columns
            residual = residual - slope * (offset + row_tilt * rows + column_tilt * columns)
        row_slope, column_slope = np.gradient(mean, axis=(1, 2))
        terms = [row_slope, row_slope * columns, column_slope, column_slope * rows]
        row_shift, row_shear, column_shift, column_shear = _solve(terms, residual, weight)
        motion = Motion((through, down + row_shift + row_shear * columns, right + column_shift + column_shear * rows))
    return motion


def _solve(terms: list[np.ndarray], residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Solve the damped normal equations (JᵀWJ + λD) c = JᵀW r, for each index of the first axis on its own.

    The columns of J are the `terms`, each (n, ...) like the residual r and the weights W. D is the diagonal of JᵀWJ,
    averaged over the n problems. The coefficients c are returned as (n_terms, n, 1, 1).
    """
    design = np.stack(terms, 1).reshape(len(residual), len(terms), -1)
    weighted = design * weight.reshape(len(residual), 1, -1)
    curvature = (weighted @ design.swapaxes(1, 2)).astype(float)
    curvature += DAMPING * np.diag(np.diag(curvature.mean(0)))
    steps = np.linalg.pinv(curvature) @ (weighted @ residual.reshape(len(residual), -1, 1))
    return steps.swapaxes(0, 1)[..., None].astype(np.float32)


def _shift(volume: np.ndarray, shift: np.ndarray, axis: int) -> np.ndarray:
    if not shift.any():
        return volume
    return _shift_mask(volume, shift, axis) if volume.dtype == bool else _shift_lines(volume, shift, axis)


def _shift_mask(mask: np.ndarray, shift: np.ndarray, axis: int) -> np.ndarray:
    """Shift a mask. A voxel stays true if those that its value mostly comes from are inside the mask and volume."""
    length = mask.shape[axis]
    place = np.expand_dims(np.arange(length), [n for n in range(3) if n != axis]) + shift
    padded = np.pad(mask, [(int(n == axis),) * 2 for n in range(3)])

    def mask_at(index: np.ndarray) -> np.ndarray:
        return np.take_along_axis(padded, np.clip(index + 1, 0, length + 1).astype(int), axis)

    return mask_at(np.floor(place + NEGLIGIBLE_SHIFT)) & mask_at(np.ceil(place - NEGLIGIBLE_SHIFT))


def _shift_lines(volume: np.ndarray, shift: np.ndarray, axis: int) -> np.ndarray:
    """Compute f(x + shift) along `axis` by a phase ramp. Lines are mirrored at their ends, so those do not ring."""
    length = volume.shape[axis]
    frequencies = np.expand_dims(fft.rfftfreq(2 * length).astype(np.float32), [n for n in range(3) if n != axis])
    spectrum = fft.rfft(np.concatenate([volume, np.flip(volume, axis)], axis), axis=axis)
    spectrum *= np.exp(np.complex64(2j * np.pi) * (frequencies * shift))
    return fft.irfft(spectrum, axis=axis).take(range(length), axis)
