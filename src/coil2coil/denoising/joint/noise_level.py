"""Measuring the noise level across the volumes. Maps are (n_slices, rows, columns)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from coil2coil.denoising.joint import pca, rician_floor
from coil2coil.denoising.joint.loading import Loaded
from coil2coil.denoising.joint.network import Network
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.joint.volumes import Group
from coil2coil.series.geometry import spread
from coil2coil.series.smoothing import weighted_smooth

PATCH_SIDE, PATCH_DILATION, PATCH_STRIDE = 6, 2, 4
"""A patch is 6 × 6 samples, two pixels apart so that an interpolated export's are independent. One starts every 4."""
PATCH_WIDTH = 3.4
"""The standard deviation of a patch's sample positions, in pixels."""
DAMPING_WIDTH = 3.0
"""The width in pixels over which the scatter of magnitudes follows the anatomy."""
LEAST_LEVEL = 1e-3
"""No place's σ is taken to be less than this share of the median."""

ReadSlice = Callable[[int], np.ndarray]
"""Gives one slice of the volumes that the noise is measured in, (n_volumes, rows, columns)."""


@dataclass(frozen=True)
class Noise:
    """A group's noise, each (n_slices, rows, columns) and positive."""

    sigma: np.ndarray  # of one real component of the complex noise
    scatter: np.ndarray  # of the voxels' values, which for magnitudes is less than σ near the floor


def group_noise(loaded: Loaded, group: Group, network: Network, parameters: Parameters, *, is_rician: bool) -> Noise:
    """The noise of the group's volumes, once each is divided by its scale. It is measured unless it is known."""
    chosen = spread(len(group.independent), parameters.noise_volumes)
    scales = dict(zip(group.independent[chosen], group.scales[chosen], strict=True))

    def read(index: int) -> np.ndarray:
        return np.stack([loaded.series[number, index] / scale for number, scale in scales.items()])

    if loaded.sigma is None:
        level = measure_scatter(read, loaded.present, network, parameters)
    else:
        level = loaded.sigma * np.median(loaded.factors[group.independent])
    if not is_rician:
        return Noise(level, level)
    if loaded.sigma is not None:
        return rician_noise(read, loaded.present, level, None)
    smoothing = _smoothing(_n_weak(len(scales), parameters), parameters)
    return rician_noise(read, loaded.present, level, np.hypot(smoothing, PATCH_WIDTH))


def _n_weak(n_volumes: int, parameters: Parameters) -> int:
    return min(n_volumes // 2, parameters.noise_components)


def _smoothing(n_components: int, parameters: Parameters) -> float:
    return parameters.noise_smoothing / n_components**0.5


def measure_scatter(read: ReadSlice, present: np.ndarray, network: Network, parameters: Parameters) -> np.ndarray:
    """The standard deviation of the noise in a few volumes.

    Their weakest principal components hold little but noise, and `patch_noise` sets aside what signal is left. That
    needs spare components, which a short series or a beating heart lacks, so the network's estimate caps the result.
    """
    indices = range(len(present))
    basis = pca.principal_directions(map(read, indices), parameters)
    n_weak = _n_weak(len(basis), parameters)
    weak = basis[:, -n_weak:]
    measured, weakest = np.zeros((2, *present.shape), np.float32)
    for index in indices:
        components = np.tensordot(weak.T, read(index), 1)
        measured[index] = patch_noise(components, present[index], _smoothing(n_weak, parameters))
        weakest[index] = components[0]
    # By chance, the weakest of n directions in N voxels of noise has only 1 − √(n/N) of its standard deviation.
    measured /= 1 - (1 - 2 * n_weak / len(basis)) * (len(basis) / np.count_nonzero(present)) ** 0.5
    measured = np.maximum(measured, LEAST_LEVEL * np.median(measured[present]))
    length = min(1, (len(basis) / parameters.long_series) ** 2)
    return np.minimum(measured, _ceiling(measured, weakest, present, length, network, parameters))


def _ceiling(
    measured: np.ndarray, weak: np.ndarray, present: np.ndarray, length: float, network: Network, parameters: Parameters
) -> np.ndarray:
    """The network's estimate on one `weak` component, times a leeway that grows with the series' `length`, 0 to 1.

    The network expects a level that varies little. So a long series' measured trend over the field of view is taken
    out before it looks.
    """
    widths = [0, *(parameters.trend_width * n for n in present.shape[1:])]
    trend = np.exp(length * weighted_smooth(np.log(measured), present, widths))
    estimate = trend * network.estimate_noise_of_signed(weak / trend, present)
    overall, local = (
        np.interp(length, (0, 1), one) for one in (parameters.max_over_network, parameters.max_over_usual)
    )
    leeway = np.float32(min(overall, local * np.median(measured[present] / estimate[present])))
    return leeway * estimate


def patch_noise(components: np.ndarray, present: np.ndarray, width: float) -> np.ndarray:
    """σ over one slice, from the median eigenvalue of overlapping patches.

    A patch of pure noise is an r × q matrix X with r ≤ q. By the Marchenko–Pastur law, the median eigenvalue of XXᵀ
    is close to σ²(q − r/3). Local signal raises a few eigenvalues, and so hardly moves the median.

    Args:
        components: (n_components, rows, columns), zero where the image is not `present`.
        width: Of the Gaussian that smooths the result, in pixels.

    References: Veraart et al., NeuroImage 142:394, 2016; Gavish and Donoho, IEEE Trans Inf Theory 60:5040, 2014.
    """
    extent = (PATCH_SIDE - 1) * PATCH_DILATION + 1

    def patches(planes: np.ndarray) -> np.ndarray:
        padded = np.pad(planes, ((0, 0), (extent // 2,) * 2, (extent // 2,) * 2))
        windows = sliding_window_view(padded, (extent, extent), (1, 2))
        samples = windows[:, ::PATCH_STRIDE, ::PATCH_STRIDE, ::PATCH_DILATION, ::PATCH_DILATION]
        return np.moveaxis(samples, 0, 2).reshape(*samples.shape[1:3], len(planes), -1)

    matrices, counts = patches(components).astype(float), patches(present[None]).sum((2, 3))
    eigenvalues = np.linalg.eigvalsh(matrices @ matrices.swapaxes(2, 3))[..., ::-1]
    r, q = np.clip(counts, 1, len(components)), np.maximum(counts, len(components))
    median = np.take_along_axis(eigenvalues, np.stack([(r - 1) // 2, r // 2], -1), -1).mean(-1)
    levels = weighted_smooth(np.sqrt(np.maximum(median, 0) / (q - r / 3)), counts**2, [width / PATCH_STRIDE] * 2)
    return ndimage.affine_transform(levels, [1 / PATCH_STRIDE] * 2, output_shape=present.shape, order=1, mode="nearest")


def rician_noise(read: ReadSlice, present: np.ndarray, level: np.ndarray, measured_width: float | None) -> Noise:
    """Complete a magnitude series' noise. `level` is the scatter, measured over a width in pixels, or else is σ.

    scatter² = σ² · ξ(m/σ), averaged over the volumes, where m is the local mean magnitude and ξ rises from 0.43 in air
    to 1 in bright tissue. Solving for σ is a fixed-point iteration.

    Reference: Koay and Basser, J Magn Reson 179:317, 2006.
    """
    sigma, scatter = level.copy(), level.copy()
    for index, mask in enumerate(present):
        means = ndimage.uniform_filter(read(index), (1, 3, 3))
        damping = partial(_damping, means, mask)
        if measured_width:
            for _ in range(3):
                sigma[index] = level[index] / damping(sigma[index], measured_width)
        scatter[index] = sigma[index] * damping(sigma[index], DAMPING_WIDTH)
    return Noise(sigma, scatter)


def _damping(means: np.ndarray, present: np.ndarray, sigma: np.ndarray, width: float) -> np.ndarray:
    variance = rician_floor.magnitude_variance(means / sigma).mean(0)
    return np.sqrt(weighted_smooth(variance, present + 1e-3, (width, width)))
