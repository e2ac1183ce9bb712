"""What the methods share that hide pixels of the input and predict them."""

import numpy as np

from coil2coil.training.cached import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.methods.base import Method


class Masking(Method):
    """The all-coil magnitude is its own label.

    The U-Net does not suit: it moves a pixel by a few noise deviations at most, and a hidden pixel can be off by more.
    """

    default_network = "dncnn3-small"
    networks = ("dncnn",)

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        return self.all_coil_example(scan.slice(index))


def stratified(shape: tuple[int, ...], cell: int, rng: np.random.Generator) -> np.ndarray:
    """Bool (batch, 1, rows, columns), with one random pixel set in each square of side `cell`."""
    *lead, rows, columns = shape
    chosen = rng.integers(cell**2, size=(*lead, -(-rows // cell), -(-columns // cell)))
    place = np.arange(rows)[:, None] % cell * cell + np.arange(columns) % cell
    return chosen.repeat(cell, -2).repeat(cell, -1)[..., :rows, :columns] == place
