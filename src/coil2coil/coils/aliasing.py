"""Arranging the voxels that alias together, for any regular lattice of k-space samples."""

from functools import cached_property
from math import gcd, prod

import numpy as np

from coil2coil.coils.fourier import to_images, to_kspace
from coil2coil.coils.sampling import RowCol, Sampling


class AliasingGrid:
    """A grid on which a lattice aliases whole voxels onto each other, as SENSE needs.

    It is the scan's k-space, zero-padded to a multiple of the lattice's period, and rolled so that the lattice point
    nearest to the echo lies in the middle. The roll multiplies the object by a linear phase, and leaves the coil
    sensitivities as they are.

    An image on this grid is in "alias order" when it is cut into the R tiles that alias onto each other, and those are
    stacked along the rows. R is the acceleration. That is how `Unfolding` takes images. If only rows were skipped, the
    alias order is the image's own.

    Attributes:
        sampling: The lattice.
        echo: The centre of k-space on the scan's own grid.
        shape: The padded (rows, cols).
    """

    def __init__(self, sampling: Sampling, echo: RowCol) -> None:
        self.sampling = sampling
        self.echo = echo
        steps, origin = sampling.steps, sampling.origin
        row_period = sampling.acceleration // gcd(steps.col, sampling.shift)
        rows, cols = sampling.measured.shape
        rows += -rows % row_period
        cols += -cols % steps.col
        self.shape = rows, cols

        n_steps = round((echo.row - origin.row) / steps.row)
        centre_row = origin.row + n_steps * steps.row
        first_col = origin.col + n_steps * sampling.shift
        centre_col = first_col + steps.col * round((echo.col - first_col) / steps.col)
        self._roll = rows // 2 - centre_row, cols // 2 - centre_col
        self._scale = (prod(self.shape) / sampling.measured.size) ** 0.5  # keeps the image's values under padding
        self._places_in_image = _alias_order_indices(sampling, rows, cols)

    @property
    def noise_gain(self) -> float:
        """The noise variance of an aliased voxel over that of a k-space sample: R² times the share that is used."""
        sampling = self.sampling
        return sampling.acceleration**2 * float((sampling.lattice & sampling.measured).mean())

    def aliased(self, kspace: np.ndarray) -> np.ndarray:
        """Transform the lattice's samples of `kspace`, (n_coils, rows, cols), to aliased coil images in alias order.

        Calibration lines off the lattice are dropped. Each voxel is the plain sum of its aliases.
        """
        padded = np.zeros((len(kspace), *self.shape), np.complex64)
        weight = (self.sampling.lattice * self.sampling.acceleration * self._scale).astype(np.float32)
        padded[:, : kspace.shape[1], : kspace.shape[2]] = kspace * weight
        return self.in_alias_order(to_images(np.roll(padded, self._roll, (1, 2))))

    def kspace(self, ordered: np.ndarray) -> np.ndarray:
        """Transform unaliased coil images in alias order to k-space on the scan's own grid, (n_coils, rows, cols)."""
        rows, cols = self.sampling.measured.shape
        padded = np.roll(to_kspace(self.image(ordered)), np.negative(self._roll), (1, 2))
        return padded[:, :rows, :cols] * np.float32(1 / self._scale)

    def in_alias_order(self, image: np.ndarray) -> np.ndarray:
        """Put (..., rows, cols) in alias order. An image on the scan's own grid is resampled by nearest neighbour."""
        image = _resample_nearest(image, self.shape)
        if self.sampling.steps.col == 1:
            return image
        return image.reshape(*image.shape[:-2], -1).take(self._places_in_image, -1)

    def image(self, ordered: np.ndarray) -> np.ndarray:
        """Undo the alias order, which gives an ordinary image on this grid."""
        if self.sampling.steps.col == 1:
            return ordered
        return ordered.reshape(*ordered.shape[:-2], -1).take(self._places_in_alias_order, -1)

    def on_scan_grid(self, ordered: np.ndarray) -> np.ndarray:
        """Bring a mask or a smooth map in alias order to the scan's own grid, by nearest neighbour."""
        return _resample_nearest(self.image(ordered), self.sampling.measured.shape)

    @cached_property
    def _places_in_alias_order(self) -> np.ndarray:
        return np.argsort(self._places_in_image, None).reshape(self.shape)


def _alias_order_indices(sampling: Sampling, rows: int, cols: int) -> np.ndarray:
    """Return, for each voxel in alias order, its index in the flattened (rows, cols) image.

    Let the lattice take every a-th row and every b-th column, and let each of its rows be shifted by d columns from the
    last. The alias (n, m), with n < a and m < b, is then displaced by (n / a − m d / (a b), m / b) fields of view along
    the rows and the columns. Those are the points of the reciprocal lattice.
    """
    steps = sampling.steps
    n, m = np.reshape(np.meshgrid(range(steps.row), range(steps.col)), (2, -1, 1, 1))
    row_displacement = rows * (n * steps.col - m * sampling.shift) // sampling.acceleration
    col_displacement = m * cols // steps.col
    tile_rows, tile_cols = np.ogrid[: rows // steps.row, : cols // steps.col]
    indices = (tile_rows + row_displacement) % rows * cols + tile_cols + col_displacement
    return indices.reshape(-1, cols // steps.col)


def _resample_nearest(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample the last two axes to `shape` over the same field of view, keeping the origin at n // 2."""
    for axis, new in zip((-2, -1), shape, strict=True):
        old = image.shape[axis]
        if old != new:
            places = (np.arange(new) - new // 2) * old / new + old // 2
            image = image.take(np.rint(places).astype(int) % old, axis)
    return image
