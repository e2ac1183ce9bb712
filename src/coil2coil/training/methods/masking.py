"""What the methods share that hide pixels of the input and predict them."""

from math import ceil

import numpy as np

from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method


class Masking(Method):
    """A method in which the all-coil magnitude is its own label.

    The U-Net does not suit: it moves a pixel by a few standard deviations of the noise at most, and a hidden pixel
    can be off by more.
    """

    default_network = "dncnn3-small"
    network_kinds = ("dncnn",)

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        return self.all_coil_example(scan.slice(index))


def stratified_mask(shape: tuple[int, ...], cell: int, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of this shape, (..., rows, columns), with one random pixel set in each square of side `cell`."""
    *leading, rows, columns = shape
    chosen = rng.integers(cell**2, size=(*leading, ceil(rows / cell), ceil(columns / cell)))
    position_in_cell = np.arange(rows)[:, None] % cell * cell + np.arange(columns) % cell
    return chosen.repeat(cell, -2).repeat(cell, -1)[..., :rows, :columns] == position_in_cell
