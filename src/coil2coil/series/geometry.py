"""One way to slice a volume, whatever the order and direction of its array axes."""

from itertools import permutations

import numpy as np

VoxelSize = tuple[float, float, float]

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])
EQUALLY_THICK = 0.965  # an axis this close to the thickest ties with it
SMALLEST_SIDE = 16  # a thin slab is never cut into strips narrower than this


class Slicing:
    """Views a volume as (n_slices, rows, columns), each slice lying as a radiologist sees it.

    `steps` is (3, 3): column i is the move in RAS millimetres for one step along array axis i. Slices lie across the
    thickest axis; a tie goes to the axis with the fewest voxels, then to axial, coronal and sagittal in turn.
    Without usable steps, slices lie on the third axis and are unrelated. `across` names another axis for them.
    """

    def __init__(self, shape: tuple[int, ...], steps: np.ndarray | None, across: int | None = None) -> None:
        known = steps is not None and bool(np.isfinite(steps).all()) and np.linalg.matrix_rank(steps) == 3
        steps = steps if known and steps is not None else np.eye(3)
        lengths = np.linalg.norm(steps, axis=0)
        sizes = [float(f"{length:.4g}") for length in lengths]  # formats store geometry to different precision
        cosines = np.round(-(steps / lengths)[::-1], 4)  # rows: towards the feet, the back, the patient's left
        order = _nearest_axes(cosines)
        if across is None:
            across = _slice_axis(order, shape, sizes) if known else 2
        self.flips = tuple(axis for row, axis in enumerate(order) if cosines[row, axis] < 0)
        self.axes = (across, *(axis for axis in order if axis != across))
        spacing, height, width = (sizes[axis] for axis in self.axes)
        self.shape, self.order, self.sizes = shape, order, sizes
        self.voxel_size = (spacing, height, width) if known and shape[across] > 1 else None

    def stack(self, volume: np.ndarray) -> np.ndarray:
        return np.flip(volume, self.flips).transpose(self.axes)

    def voxel(self, place: tuple[int, ...]) -> list[int]:
        """The volume's indices of a (slice, row, column) of the stack."""
        found = [place[self.axes.index(axis)] for axis in range(3)]
        return [self.shape[axis] - 1 - n if axis in self.flips else n for axis, n in enumerate(found)]

    def volume(self, stack: np.ndarray) -> np.ndarray:
        return np.flip(stack.transpose(np.argsort(self.axes)), self.flips)


def spread(count: int, limit: int) -> list[int]:
    """Up to `limit` indices, each in the middle of an equal share of `count`."""
    n = min(count, limit)
    return [(2 * index + 1) * count // (2 * n) for index in range(n)]


def _nearest_axes(cosines: np.ndarray) -> tuple[int, ...]:
    """The array axis nearest to each anatomical one. At exactly 45 degrees the directions decide, not their order."""

    def fit(order: tuple[int, ...]) -> tuple[float, list[float]]:
        diagonal = cosines[range(3), order]
        return round(float(np.prod(np.abs(diagonal))), 6), (cosines[:, order] * np.sign(diagonal)).ravel().tolist()

    return max(permutations(range(3)), key=fit)


def _slice_axis(order: tuple[int, ...], shape: tuple[int, ...], sizes: list[float]) -> int:
    narrow_side = {axis: min(shape[other] for other in order if other != axis) for axis in order}
    wide_enough = [axis for axis in order if narrow_side[axis] >= min(SMALLEST_SIDE, max(narrow_side.values()))]
    thickest = max(sizes[axis] for axis in wide_enough)
    return min((axis for axis in wide_enough if sizes[axis] >= EQUALLY_THICK * thickest), key=lambda axis: shape[axis])
