"""Laying out the voxels that alias together, for any lattice of samples."""

from functools import cached_property
from math import gcd, prod

import numpy as np

from coil2coil.coils.fourier import to_images, to_kspace
from coil2coil.coils.sampling import Sampling


class Folding:
    """A grid on which a lattice aliases whole voxels.

    It is k-space padded to a multiple of the lattice's period, and rolled so that the lattice point nearest to `echo`
    lies in the middle. That multiplies the object by a linear phase, and leaves the coil sensitivities as they are.
    A mosaic is an image on this grid with its aliases stacked along the rows, as `Unfolding` takes them.
    """

    def __init__(self, sampling: Sampling, echo: tuple[int, int]) -> None:
        self.sampling, self.echo = sampling, echo
        (down, across), shift, (top, left) = sampling.steps, sampling.shift, sampling.origin
        periods = down * across // gcd(across, shift), across
        rows, cols = (n + -n % period for n, period in zip(sampling.measured.shape, periods, strict=True))
        self.shape = rows, cols
        count = round((echo[0] - top) / down)
        left += count * shift
        self.roll = rows // 2 - top - count * down, cols // 2 - left - across * round((echo[1] - left) / across)
        self.scale = (prod(self.shape) / sampling.measured.size) ** 0.5

        n, m = (index.reshape(-1, 1, 1) for index in np.meshgrid(range(down), range(across)))
        tile_rows, tile_cols = np.ogrid[: rows // down, : cols // across]
        tile_rows = (tile_rows + rows * (n * across - m * shift) // (down * across)) % rows
        self._places = (tile_rows * cols + tile_cols + m * cols // across).reshape(-1, cols // across)

    @property
    def noise_gain(self) -> float:
        """The noise variance of an aliased voxel, over that of a k-space sample."""
        sampling = self.sampling
        return sampling.acceleration**2 * float((sampling.lattice & sampling.measured).mean())

    def aliased(self, kspace: np.ndarray) -> np.ndarray:
        """The lattice's coil images, each voxel the plain sum of its aliases, as a mosaic."""
        padded = np.zeros((len(kspace), *self.shape), np.complex64)
        weight = (self.sampling.lattice * self.sampling.acceleration * self.scale).astype(np.float32)
        padded[:, : kspace.shape[1], : kspace.shape[2]] = kspace * weight
        return self.mosaic(to_images(np.roll(padded, self.roll, (1, 2))))

    def kspace(self, mosaic: np.ndarray) -> np.ndarray:
        """Of unaliased coil images, on the scan's own grid."""
        rows, cols = self.sampling.measured.shape
        padded = np.roll(to_kspace(self.image(mosaic)), np.negative(self.roll), (1, 2))
        return padded[:, :rows, :cols] * np.float32(1 / self.scale)

    def mosaic(self, image: np.ndarray) -> np.ndarray:
        """From (..., rows, cols) on this grid, or from the nearest voxels of the scan's own."""
        image = _resized(image, self.shape)
        return image if self.sampling.steps[1] == 1 else image.reshape(*image.shape[:-2], -1).take(self._places, -1)

    def image(self, mosaic: np.ndarray) -> np.ndarray:
        if self.sampling.steps[1] == 1:
            return mosaic
        return mosaic.reshape(*mosaic.shape[:-2], -1).take(self._places_in_mosaic, -1)

    @cached_property
    def _places_in_mosaic(self) -> np.ndarray:
        return np.argsort(self._places, None).reshape(self.shape)

    def on_scan_grid(self, mosaic: np.ndarray) -> np.ndarray:
        """A mask or a map, from the nearest voxels."""
        return _resized(self.image(mosaic), self.sampling.measured.shape)


def _resized(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis, new in zip((-2, -1), shape, strict=True):
        if (old := image.shape[axis]) != new:
            image = image.take(np.rint((np.arange(new) - new // 2) * old / new + old // 2).astype(int) % old, axis)
    return image
