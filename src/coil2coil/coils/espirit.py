"""Estimating coil sensitivities by ESPIRiT.

1. Every k × k patch of the whitened calibration region is one row of the calibration matrix. Its leading singular
   vectors, the "kernels", span the patches that signal can produce.
2. Projecting every patch of k-space on the kernels is a convolution. In the image it is therefore one matrix G,
   (n_coils × n_coils), for each voxel.
3. Signal passes that projection unchanged, so the sensitivities are G's eigenvector with the eigenvalue 1: G s = s.

G holds only (2k − 1)² spatial frequencies. So it is evaluated on a coarse grid, where repeated squaring isolates its
leading eigenvector, and the result is interpolated. Unlike the paper's, the maps are never cropped to the object.

Reference: Uecker et al., Magn Reson Med 71:990, 2014.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, ndimage
from scipy.interpolate import CubicSpline

from coil2coil.coils.fourier import centred, squared_magnitude, sum_of_squares, to_images
from coil2coil.coils.sampling import echo_centre
from coil2coil.coils.sense import coil_inner_product, orthonormalise
from coil2coil.coils.white_noise import complex_noise
from coil2coil.coils.whitening import covariance_power, mix_channels


@dataclass(frozen=True)
class EspiritParameters:
    """The numbers of ESPIRiT. They are empirical, unless a source or a reason is given."""

    kernel_size: int = 6
    """k, in samples. This and the next are the defaults of BART's `ecalib`."""
    calibration_size: int = 24
    """The longest side of the calibration region, in samples."""
    noise_edge_margin: float = 1.1
    """Kernels are kept above this multiple of √m + √n, the largest singular value of m × n unit noise.

    Reference: Marchenko and Pastur, Math USSR Sb 1:457, 1967.
    """
    min_singular_value: float = 2e-3
    """As a share of the largest. It takes the noise's place as the threshold at a very high SNR."""
    max_kernels_per_sample: int = 3
    """At most 3 k² kernels are kept. One smooth set of maps needs little more than k²."""
    max_kernel_share: float = 0.45
    """And at most this share of k² (1 + n_coils), so that even two coils keep a null space."""

    grid_size: int = 64
    """G is evaluated at this many points along each axis, about six for each of its 11 frequencies."""
    n_squarings: int = 6
    """G is raised to the power 2⁶ = 64, which takes an eigenvalue of 0.9 to 0.001."""
    overlap_gain: float = 8
    """Two tissues count as fully overlapping where 1 − tr P² reaches the reciprocal of this; see `Espirit.overlap`."""

    min_reference_brightness: float = 0.15
    """The virtual coil must see the voxels that are brighter than this share of the brightest."""
    n_reference_candidates: int = 200
    """About so many voxels are tried as its start. This only bounds the cost."""
    reference_softening: float = 0.02
    """It is added to |vᴴs|, so that a voxel which the virtual coil v cannot see has a finite logarithm and weight."""
    n_reference_iterations: int = 10


PARAMETERS = EspiritParameters()
_ABOVE_SUBNORMAL = np.float32(1e-12)  # subnormal numbers would slow a matrix product a hundredfold


class MapIntensities(NamedTuple):
    """The brightness of the low-resolution calibration image over its root mean square, each (rows, cols).

    Attributes:
        total: Along both sets of maps together.
        second: Along the second set alone, which is near zero unless two tissues overlap.
    """

    total: np.ndarray
    second: np.ndarray


class Espirit:
    """The sensitivities of one slice, which can be evaluated on any grid.

    With P = G⁶⁴ / tr G⁶⁴, the maps are P v for a fixed vector v, scaled to unit length. That is smooth even where an
    eigenvector's own phase cannot be.

    Args:
        block: Fully sampled k-space, (n_coils, n, m).
        covariance: Ψ of one k-space sample. A rough estimate will do.
        shape: The image's (rows, cols). The coarse grid is no finer than this.
        reference: A virtual coil, (n_coils,). The maps take the phase that makes their product with it real.

    Attributes:
        overlap: On the coarse grid, from 0 to 1: how surely a voxel holds two tissues with different sensitivities, as
            where anatomy wraps around. It grows with 1 − tr P², which is 0 for one eigenvalue near 1, and 1/2 for two.
    """

    def __init__(
        self, block: np.ndarray, covariance: np.ndarray, shape: tuple[int, ...], reference: np.ndarray
    ) -> None:
        self.block = block
        self.grid = min(PARAMETERS.grid_size, shape[0]), min(PARAMETERS.grid_size, shape[1])
        whiten = covariance_power(covariance, -0.5)
        colour = covariance_power(covariance, 0.5)
        colour /= np.abs(colour).max()

        kernels = _signal_kernels(mix_channels(whiten, calibration_region(block)))
        projectors = _image_space_operator(kernels, self.grid)
        for row in projectors:  # one row at a time stays in the processor's cache
            row[:] = _leading_projector(row)

        # The reference gives the first maps. Two fixed random vectors find what else the projectors hold.
        probes = np.vstack([colour @ reference, complex_noise((2, len(block)), np.random.default_rng(0))])
        projected = np.moveaxis(projectors @ probes.T.astype(np.complex64), (3, 2), (0, 1))
        self._coarse_maps = mix_channels(colour, projected[0])
        self._coarse_probes = [mix_channels(colour, probe) for probe in projected[1:]]

        elements = projectors.reshape(*self.grid, -1)
        trace_of_square = np.vecdot(elements, elements).real
        self.overlap = np.clip(PARAMETERS.overlap_gain * (1 - trace_of_square), 0, 1)
        self._maps_by_shape: dict[tuple[int, ...], np.ndarray] = {}

    def maps(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the sensitivities, (n_coils, *shape), with unit length in every voxel."""
        if shape not in self._maps_by_shape:
            self._maps_by_shape[shape] = orthonormalise(_interpolate(self._coarse_maps, shape), []).direction
        return self._maps_by_shape[shape]

    def second_maps(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the unit vectors that a second, overlapping tissue adds to `maps`: (n_coils, *shape).

        The probes are two fixed random vectors, projected onto ESPIRiT's leading eigenvectors. The first maps are taken
        out of both, and each voxel takes the direction of the longer remainder. The phase is arbitrary.
        """
        basis = [self.maps(shape)]
        one, other = [orthonormalise(_interpolate(probe, shape), basis) for probe in self._coarse_probes]
        return np.where(one.length > other.length, one.direction, other.direction)

    def intensities(self, shape: tuple[int, ...]) -> MapIntensities:
        """Measure how much signal each set of maps carries, in the Hann-windowed image of the calibration block."""
        region = calibration_region(self.block, min(self.grid))
        n_coils, rows, cols = region.shape
        window = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(cols + 2)[1:-1]).astype(np.float32)
        kspace = np.zeros((n_coils, *self.grid), np.complex64)
        kspace[:, centred(self.grid[0], rows), centred(self.grid[1], cols)] = region * window / np.abs(region).max()
        images = to_images(kspace)
        mean_energy = sum_of_squares(images).mean()

        def intensity(energy: np.ndarray) -> np.ndarray:
            dilated = ndimage.maximum_filter(np.sqrt(energy / mean_energy), 3, mode="wrap")
            return np.abs(_interpolate(dilated, shape))

        first = squared_magnitude(coil_inner_product(self.maps(self.grid), images))
        second = squared_magnitude(coil_inner_product(self.second_maps(self.grid), images)) * self.overlap**2
        return MapIntensities(total=intensity(first + second), second=intensity(second))


def calibration_region(block: np.ndarray, side: int = PARAMETERS.calibration_size) -> np.ndarray:
    """Cut up to `side` × `side` samples around the echo out of k-space (n_coils, n, m)."""
    for axis, centre in enumerate(echo_centre(block), start=1):
        width = min(side, block.shape[axis])
        start = np.clip(centre - width // 2, 0, block.shape[axis] - width)
        block = block.take(range(start, start + width), axis)
    return block


def virtual_coil(blocks: list[np.ndarray]) -> np.ndarray:
    """Find a combination v of the coils that sees all of the object, to serve as the phase reference.

    The maps' phase is that of vᴴs, which is singular wherever v is blind. So v maximises Σ |vᴴs| over the unit coil
    vectors s of the bright voxels, by the fixed-point iteration v ∝ Σ s · (sᴴv) / |vᴴs|. It starts from the voxel
    with the largest Σ log |vᴴs|, a measure that punishes blind spots.

    Args:
        blocks: Fully sampled k-space of some slices, each (n_coils, n, m).

    Returns:
        A unit vector, (n_coils,), whose largest element is real and positive.
    """
    low_resolution = [to_images(calibration_region(block)).reshape(len(block), -1) for block in blocks]
    images = np.concatenate(low_resolution, 1).astype(complex)
    brightness = np.sqrt(sum_of_squares(images))
    is_bright = brightness > PARAMETERS.min_reference_brightness * brightness.max()
    directions = images[:, is_bright] / brightness[is_bright]

    candidates = directions[:, :: max(1, directions.shape[1] // PARAMETERS.n_reference_candidates)]
    coverage = np.log(np.abs(candidates.conj().T @ directions) + PARAMETERS.reference_softening).sum(1)
    coil = candidates[:, coverage.argmax()]
    for _ in range(PARAMETERS.n_reference_iterations):
        seen = coil.conj() @ directions
        coil = directions @ (seen.conj() / (np.abs(seen) + PARAMETERS.reference_softening))
        coil /= np.linalg.norm(coil)
    return coil * np.exp(-1j * np.angle(coil[np.abs(coil).argmax()]))


def _signal_kernels(region: np.ndarray) -> np.ndarray:
    """Find the orthonormal k-space patches that span the signal: the calibration matrix's leading singular vectors.

    They come from the eigenvectors of the smaller of its two Gram matrices, which is quicker than a full SVD.

    Args:
        region: The whitened calibration region, (n_coils, n, m).

    Returns:
        (n_kernels, n_coils, k, k). There is at least one.
    """
    n_coils = len(region)
    size = min(PARAMETERS.kernel_size, min(region.shape[1:]) // 2)
    windows = sliding_window_view(region, (size, size), (1, 2))
    patches = windows.transpose(1, 2, 0, 3, 4).reshape(-1, n_coils * size**2).astype(np.complex128)
    n_patches, patch_length = patches.shape
    max_kernels = min(
        int(PARAMETERS.max_kernel_share * size**2 * (1 + n_coils)),
        PARAMETERS.max_kernels_per_sample * size**2,
        n_patches,
        patch_length,
    )

    is_wide = n_patches < patch_length
    gram = patches.conj() @ patches.T if is_wide else patches.T @ patches.conj()
    leading = len(gram) - max_kernels, len(gram) - 1
    values, vectors = linalg.eigh(gram, subset_by_index=leading, check_finite=False)  # the singular values, squared
    largest = values[-1]
    noise_edge = PARAMETERS.noise_edge_margin * (n_patches**0.5 + patch_length**0.5)
    threshold = max(noise_edge**2, PARAMETERS.min_singular_value**2 * largest)
    keep = values >= min(threshold, largest)
    kernels = patches.T @ (vectors[:, keep] / np.sqrt(values[keep])) if is_wide else vectors[:, keep]
    return kernels.T.reshape(-1, n_coils, size, size).astype(np.complex64)


def _image_space_operator(kernels: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Compute G(r) = Σ v(r) v(r)ᴴ / k², where v(r) is a kernel's inverse Fourier transform at the position r.

    The kernels' correlations are summed at each of their (2k − 1)² lags first, so that only one transform is needed.

    Args:
        kernels: (n_kernels, n_coils, k, k).
        grid: The number of positions along the rows and the columns.

    Returns:
        (*grid, n_coils, n_coils).
    """
    n_kernels, n_coils, size, _ = kernels.shape
    n_lags = 2 * size - 1
    flat = kernels.transpose(0, 2, 3, 1).reshape(n_kernels, -1)
    projection = (flat.T @ flat.conj()).reshape(size, size, n_coils, size, size, n_coils)
    lags = np.zeros((n_lags, n_lags, n_coils, n_coils), np.complex64)
    for row, col in np.ndindex(size, size):
        lags[row : row + size, col : col + size] += projection[row, col, :, ::-1, ::-1].transpose(1, 2, 0, 3)

    def fourier_matrix(n_positions: int) -> np.ndarray:
        return np.exp(2j * np.pi * np.outer(_positions(n_positions), range(1 - size, size))).astype(np.complex64)

    along_rows = mix_channels(fourier_matrix(grid[0]) / size**2, lags).reshape(grid[0], n_lags, -1)
    return (fourier_matrix(grid[1]) @ along_rows).reshape(*grid, n_coils, n_coils)


def _leading_projector(matrices: np.ndarray) -> np.ndarray:
    """Approximate the projector onto the leading eigenvectors of each G, by repeated squaring: P = G⁶⁴ / tr G⁶⁴.

    G is ESPIRiT's operator at one position, from `_image_space_operator`. The coil sensitivities are its eigenvectors
    with an eigenvalue near 1, and the power removes the others. `matrices` is (n_positions, n_coils, n_coils).
    """
    for _ in range(PARAMETERS.n_squarings):
        matrices = matrices @ matrices
        traces = np.einsum("...ii->...", matrices).real[..., None, None]
        matrices *= 1 / (traces + np.finfo(np.float32).tiny)
        matrices += _ABOVE_SUBNORMAL
    return matrices


def _positions(size: int) -> np.ndarray:
    """Return the voxel centres along an axis, in fields of view from the origin."""
    return (np.arange(size) - size // 2) / size


def _interpolate(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolate the last two axes to `shape` with periodic cubic splines. The result is complex64."""
    along_rows = _spline_matrix(coarse.shape[-2], shape[0])
    along_cols = _spline_matrix(coarse.shape[-1], shape[1])
    wide = coarse.astype(np.complex64, copy=False) @ along_cols.T
    # Taking real and imaginary parts as neighbouring real columns halves the arithmetic of the larger product.
    return (along_rows @ wide.view(np.float32)).view(np.complex64)


@lru_cache(16)
def _spline_matrix(coarse: int, fine: int) -> np.ndarray:
    """Return the (fine, coarse) matrix of periodic cubic interpolation."""
    knots = np.append(_positions(coarse), _positions(coarse)[0] + 1)
    values = np.eye(coarse)[np.arange(coarse + 1) % coarse]
    return CubicSpline(knots, values, bc_type="periodic")(_positions(fine)).astype(np.float32)
