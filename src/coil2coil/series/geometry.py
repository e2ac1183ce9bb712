"""Cutting a volume into slices in one canonical way, whatever the order and direction of its array axes."""

from itertools import permutations

import numpy as np

VoxelSize = tuple[float, float, float]
"""The distance between slices, between rows and between columns, in millimetres."""

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])
"""From DICOM's patient coordinates (left, posterior, superior) to NIfTI's. The matrix is its own inverse."""
EQUALLY_THICK = 0.965
"""An axis whose voxel size is at least this fraction of the largest counts as equally thick."""
SMALLEST_SIDE = 16
"""A thin slab is never cut into strips that are narrower than this many voxels."""
GEOMETRY_DIGITS = 4
"""Sizes and cosines are rounded to this many digits, because formats store them with different precision."""


class Slicing:
    """Views a volume as (n_slices, rows, columns), with each slice oriented as a radiologist sees it.

    The network is not invariant to flips or transposes. This view makes its result the same for a DICOM series and for
    a NIfTI conversion whose axes were flipped and swapped.

    The slices lie across the axis with the thickest voxels. A tie goes to the axis with the fewest voxels, and then to
    axial, coronal and sagittal in turn. Without usable geometry they lie across the third axis, and count as unrelated.

    Args:
        shape: The volume's shape.
        steps: (3, 3), whose column i is the displacement in RAS millimetres for one step along array axis i.
        across: The array axis to cut across, in place of the one that the rule above chooses.

    Attributes:
        axes: The array axes that become the slices, the rows and the columns.
        flips: The array axes that are reversed.
        order: The array axes nearest to the head-foot, anterior-posterior and right-left directions.
        sizes: The voxel size along each array axis, in millimetres.
        voxel_size: That of the stack, or None if there is one slice or the slices are unrelated.
    """

    def __init__(self, shape: tuple[int, ...], steps: np.ndarray | None, across: int | None = None) -> None:
        has_geometry = steps is not None and bool(np.isfinite(steps).all()) and np.linalg.matrix_rank(steps) == 3
        if steps is None or not has_geometry:
            steps = np.eye(3)
        lengths = np.linalg.norm(steps, axis=0)
        # The rows of this matrix point to the feet, to the back and to the patient's left.
        cosines = np.round(-(steps / lengths)[::-1], GEOMETRY_DIGITS)

        self.shape = shape
        self.sizes = [float(f"{length:.{GEOMETRY_DIGITS}g}") for length in lengths]
        self.order = _nearest_axes(cosines)
        self.flips = tuple(axis for row, axis in enumerate(self.order) if cosines[row, axis] < 0)
        if across is None:
            across = _slice_axis(self.order, shape, self.sizes) if has_geometry else 2
        row_axis, column_axis = [axis for axis in self.order if axis != across]
        self.axes = (across, row_axis, column_axis)
        voxel_size = (self.sizes[across], self.sizes[row_axis], self.sizes[column_axis])
        self.voxel_size = voxel_size if has_geometry and shape[across] > 1 else None

    def stack(self, volume: np.ndarray) -> np.ndarray:
        """Return a view of the volume as (n_slices, rows, columns)."""
        return np.flip(volume, self.flips).transpose(self.axes)

    def voxel(self, place: tuple[int, ...]) -> list[int]:
        """Convert a (slice, row, column) of the stack to the indices of the same voxel in the volume."""
        indices = [place[self.axes.index(axis)] for axis in range(3)]
        return [self.shape[axis] - 1 - n if axis in self.flips else n for axis, n in enumerate(indices)]

    def volume(self, stack: np.ndarray) -> np.ndarray:
        """Return a view of a stack with the volume's own axes. This is the inverse of `stack`."""
        return np.flip(stack.transpose(np.argsort(self.axes)), self.flips)


def evenly_spaced_indices(count: int, limit: int) -> list[int]:
    """Choose up to `limit` evenly spaced indices below `count`, each in the middle of an equal interval."""
    n = min(count, limit)
    return [(2 * index + 1) * count // (2 * n) for index in range(n)]


def _nearest_axes(cosines: np.ndarray) -> tuple[int, ...]:
    """Assign an array axis to each anatomical direction, so that the product of their |cosines| is largest.

    At exactly 45 degrees two assignments tie. The direction cosines then decide, since unlike the order of the axes
    they are the same in every format.

    Args:
        cosines: (3, 3), with a row for each anatomical direction and a column for each array axis.
    """

    def alignment(order: tuple[int, ...]) -> tuple[float, list[float]]:
        diagonal = cosines[range(3), order]
        score = round(float(np.prod(np.abs(diagonal))), 6)
        tie_break = (cosines[:, order] * np.sign(diagonal)).ravel().tolist()
        return score, tie_break

    return max(permutations(range(3)), key=alignment)


def _slice_axis(order: tuple[int, ...], shape: tuple[int, ...], sizes: list[float]) -> int:
    """Choose the array axis to cut across, by the rule that `Slicing` describes."""
    narrow_side = {axis: min(shape[other] for other in order if other != axis) for axis in order}
    min_side = min(SMALLEST_SIDE, max(narrow_side.values()))
    wide_enough = [axis for axis in order if narrow_side[axis] >= min_side]
    thickest = max(sizes[axis] for axis in wide_enough)
    equally_thick = [axis for axis in wide_enough if sizes[axis] >= EQUALLY_THICK * thickest]
    return min(equally_thick, key=lambda axis: shape[axis])
