"""Coil sensitivities by ESPIRiT (Uecker et al., Magn Reson Med 2014; 71:990).

The operator holds only 11 × 11 spatial frequencies, so its leading eigenvector is found on a coarse grid, by
repeated squaring, and interpolated. The maps are never cropped.
"""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, ndimage
from scipy.interpolate import CubicSpline

from coil2coil.coils.fourier import centred, power, to_images, total_power
from coil2coil.coils.sampling import echo_centre
from coil2coil.coils.sense import inner, orthonormalise
from coil2coil.coils.white_noise import complex_noise
from coil2coil.coils.whitening import covariance_power, mix

KERNEL = 6
REGION = 24
_GRID = 64
_SQUARINGS = 6
_WEAKEST = 2e-3  # of the largest singular value


class Espirit:
    """The coils, from fully sampled k-space `block` (n_coils, n, m).

    `covariance` is that of one k-space sample's noise; a rough one will do. The maps take the phase that makes
    their product with the virtual coil `reference` (n_coils,) real.
    """

    def __init__(
        self, block: np.ndarray, covariance: np.ndarray, shape: tuple[int, ...], reference: np.ndarray
    ) -> None:
        self.block, self.covariance, self.grid = block, covariance, (min(_GRID, shape[0]), min(_GRID, shape[1]))
        whiten, colour = covariance_power(covariance, -0.5), covariance_power(covariance, 0.5)
        colour /= np.abs(colour).max()
        operator = _operator(_signal_kernels(mix(whiten, calibration_region(block))), self.grid)
        for row in operator:  # one at a time stays in the processor's cache
            row[:] = _high_power(row)
        # The projection of a fixed vector is smooth even where an eigenvector's own phase cannot be.
        vectors = np.vstack([colour @ reference, complex_noise((2, len(block)), np.random.default_rng(0))])
        coarse = np.moveaxis(operator @ vectors.T.astype(np.complex64), (3, 2), (0, 1))
        self.first, *self.others = (mix(colour, each) for each in coarse)
        elements = operator.reshape(*self.grid, -1)
        self.is_double = np.clip(8 * (1 - np.vecdot(elements, elements).real), 0, 1)
        self._maps: dict[tuple[int, ...], np.ndarray] = {}

    def maps(self, shape: tuple[int, ...]) -> np.ndarray:
        """(n_coils, *shape), of unit length."""
        if shape not in self._maps:
            self._maps[shape] = orthonormalise(_interpolated(self.first, shape), [])[0]
        return self._maps[shape]

    def second_maps(self, shape: tuple[int, ...]) -> np.ndarray:
        """Where two tissues overlap, what the second adds to `maps`. Their phase is arbitrary."""
        first = [self.maps(shape)]
        (one, (_, length)), (other, (_, rival)) = (orthonormalise(_interpolated(v, shape), first) for v in self.others)
        return np.where(length > rival, one, other)

    def sizes(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """How bright the block's blurred image is along the first and the second maps, over its root mean square."""
        region = calibration_region(self.block, min(self.grid))
        window = np.outer(*(np.hanning(n + 2)[1:-1] for n in region.shape[1:])).astype(np.float32)
        kspace = np.zeros((len(region), *self.grid), np.complex64)
        kspace[:, *map(centred, self.grid, window.shape)] = region * window / np.abs(region).max()
        images = to_images(kspace)
        total = total_power(images)
        second = power(inner(self.second_maps(self.grid), images)) * self.is_double**2
        first = power(inner(self.maps(self.grid), images)) + second
        sizes = (ndimage.maximum_filter(np.sqrt(part / total.mean()), 3, mode="wrap") for part in (first, second))
        return [np.abs(_interpolated(size, shape)) for size in sizes]


def calibration_region(block: np.ndarray, side: int = REGION) -> np.ndarray:
    """Up to `side` × `side` samples around the echo."""
    for axis, centre in enumerate(echo_centre(block), start=1):
        width = min(side, block.shape[axis])
        start = np.clip(centre - width // 2, 0, block.shape[axis] - width)
        block = block.take(range(start, start + width), axis)
    return block


def virtual_coil(blocks: list[np.ndarray]) -> np.ndarray:
    """A unit combination of the coils (n_coils,) that sees all of the object, to serve as the phase reference."""
    images = np.concatenate([to_images(calibration_region(b)).reshape(len(b), -1) for b in blocks], 1).astype(complex)
    length = np.sqrt(total_power(images))
    directions = images[:, length > 0.15 * length.max()] / length[length > 0.15 * length.max()]
    # Start from the voxel most like all others, then raise the mean overlap, weak overlaps counting most.
    candidates = directions[:, :: max(1, directions.shape[1] // 200)]
    coil = candidates[:, np.log(np.abs(candidates.conj().T @ directions) + 0.02).sum(1).argmax()]
    for _ in range(10):
        overlap = coil.conj() @ directions
        coil = directions @ (overlap.conj() / (np.abs(overlap) + 0.02))
        coil /= np.linalg.norm(coil)
    return coil * np.exp(-1j * np.angle(coil[np.abs(coil).argmax()]))


def _signal_kernels(region: np.ndarray) -> np.ndarray:
    """Orthonormal k-space patches (n, n_coils, k, k) that span the signal in a whitened calibration region."""
    n_coils = len(region)
    size = min(KERNEL, min(region.shape[1:]) // 2)
    patches = sliding_window_view(region, (size, size), (1, 2)).transpose(1, 2, 0, 3, 4).reshape(-1, n_coils * size**2)
    patches = patches.astype(np.complex128)
    n_patches, length = patches.shape
    # One smooth map needs little more than size² kernels. Keeping all would leave no null space to learn from.
    most = min(int(0.45 * size**2 * (1 + n_coils)), 3 * size**2, n_patches, length)
    wide = n_patches < length
    gram = patches.conj() @ patches.T if wide else patches.T @ patches.conj()
    values, vectors = linalg.eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1), check_finite=False)
    noise_edge = 1.1 * (n_patches**0.5 + length**0.5)
    keep = values >= min(max(noise_edge**2, _WEAKEST**2 * values[-1]), values[-1])
    kernels = patches.T @ (vectors[:, keep] / np.sqrt(values[keep])) if wide else vectors[:, keep]
    return kernels.T.reshape(-1, n_coils, size, size).astype(np.complex64)


def _operator(kernels: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """The projection on the kernels, as one (n_coils, n_coils) matrix for each point of `grid`."""
    n, n_coils, size, _ = kernels.shape
    flat = kernels.transpose(0, 2, 3, 1).reshape(n, -1)
    projection = (flat.T @ flat.conj()).reshape(size, size, n_coils, size, size, n_coils)
    lags = np.zeros((2 * size - 1, 2 * size - 1, n_coils, n_coils), np.complex64)
    for row, col in np.ndindex(size, size):
        lags[row : row + size, col : col + size] += projection[row, col, :, ::-1, ::-1].transpose(1, 2, 0, 3)
    rows, cols = (
        np.exp(2j * np.pi * np.outer(_positions(g), range(1 - size, size))).astype(np.complex64) for g in grid
    )
    operator = cols @ mix(rows / size**2, lags).reshape(grid[0], 2 * size - 1, -1)
    return operator.reshape(*grid, n_coils, n_coils)


def _high_power(matrices: np.ndarray) -> np.ndarray:
    """Each of (n, n_coils, n_coils) to a high power, with a trace of 1: the projection on its leading eigenvectors."""
    for _ in range(_SQUARINGS):
        matrices = matrices @ matrices
        matrices *= 1 / (np.einsum("...ii->...", matrices).real[..., None, None] + np.finfo(np.float32).tiny)
        matrices += np.float32(1e-12)  # subnormal numbers would slow the next product a hundredfold
    return matrices


def _positions(size: int) -> np.ndarray:
    """Voxel centres, in fields of view from the origin."""
    return (np.arange(size) - size // 2) / size


def _interpolated(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The larger product takes real and imaginary parts as neighbouring columns, which halves its arithmetic."""
    wide = coarse.astype(np.complex64, copy=False) @ _interpolator(coarse.shape[-1], shape[1]).T
    return (_interpolator(coarse.shape[-2], shape[0]) @ wide.view(np.float32)).view(np.complex64)


@lru_cache(16)
def _interpolator(coarse: int, fine: int) -> np.ndarray:
    """The (fine, coarse) matrix of periodic cubic interpolation."""
    knots = np.append(_positions(coarse), _positions(coarse)[0] + 1)
    values = np.eye(coarse)[np.arange(coarse + 1) % coarse]
    return CubicSpline(knots, values, bc_type="periodic")(_positions(fine)).astype(np.float32)
