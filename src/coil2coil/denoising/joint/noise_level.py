"""Measuring the noise level of a series across its volumes. Maps and masks are (n_slices, rows, columns)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from coil2coil.denoising.joint import pca, rician_floor
from coil2coil.denoising.joint.loading import LoadedSeries
from coil2coil.denoising.joint.network_adapter import Network
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.joint.slice_threads import MapSlices
from coil2coil.denoising.joint.volume_selection import VolumeGroup
from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.smoothing import weighted_smooth

PATCH_SIDE = 6
"""The number of samples along each side of a patch."""
PATCH_DILATION = 2
"""The distance in pixels between those samples, which makes them independent even in an interpolated export."""
PATCH_STRIDE = 4
"""The distance in pixels between patches."""
PATCH_WIDTH = 3.4
"""The standard deviation of a patch's sample positions, in pixels: 2·√((6² − 1) / 12)."""
MIN_LEVEL = 1e-3
"""No voxel's σ is taken to be less than this share of the median."""
LOCAL_MEAN_SIDE = 3
"""The side in pixels of the mean that stands in for a voxel's expected magnitude."""
RICIAN_FACTOR_WIDTH = 3.0
"""The standard deviation in pixels of the Gaussian over which the noise of magnitudes follows the anatomy."""
RICIAN_ITERATIONS = 3
"""The number of fixed-point iterations that solve for σ."""
OUTSIDE_WEIGHT = 1e-3
"""The weight in that smoothing of voxels outside the image, which keeps the result positive everywhere."""

ReadSlice = Callable[[int], np.ndarray]
"""Returns one slice of the volumes that the noise is measured in, (n_volumes, rows, columns)."""


@dataclass(frozen=True)
class NoiseMaps:
    """The noise of a group of volumes. Both maps are positive everywhere.

    Attributes:
        sigma: The standard deviation of one real component of the complex noise.
        voxel_std: The standard deviation of the voxels' values. For magnitudes near the floor it is less than σ.
    """

    sigma: np.ndarray
    voxel_std: np.ndarray


def group_noise(
    series: LoadedSeries,
    group: VolumeGroup,
    network: Network,
    parameters: JointParameters,
    map_slices: MapSlices,
    *,
    is_rician: bool,
) -> NoiseMaps:
    """Return the noise of the group's volumes, which is measured unless it is known.

    Volumes may differ in their noise. Each is first divided by its entry in `group.scales`, its level relative to the
    group's, so that one map serves them all.
    """
    chosen = evenly_spaced_indices(len(group.independent), parameters.noise_volumes)
    scales = dict(zip(group.independent[chosen], group.scales[chosen], strict=True))

    def read(index: int) -> np.ndarray:
        return np.stack([series.volumes[number, index] / scale for number, scale in scales.items()])

    if series.sigma is not None:
        level = series.sigma * np.median(series.sigma_ratios[group.independent])
    else:
        level = measure_voxel_std(read, series.valid, network, parameters, map_slices)
    if not is_rician:
        return NoiseMaps(level, level)
    measured_width = np.hypot(_smoothing_width(_n_noise_components(len(scales), parameters), parameters), PATCH_WIDTH)
    maps = NoiseMaps(level.copy(), np.empty_like(level))

    def allow_for_floor(index: int) -> None:
        means, valid = local_means(read(index)), series.valid[index]
        if series.sigma is None:
            maps.sigma[index] = rician_sigma(means, valid, level[index], measured_width)
        maps.voxel_std[index] = rician_voxel_std(means, valid, maps.sigma[index])

    list(map_slices(allow_for_floor, range(len(level))))
    return maps


def _n_noise_components(n_volumes: int, parameters: JointParameters) -> int:
    return min(n_volumes // 2, parameters.noise_components)


def _smoothing_width(n_components: int, parameters: JointParameters) -> float:
    """Return the width that averages the same number of samples, however many components there are."""
    return parameters.noise_smoothing / n_components**0.5


def measure_voxel_std(
    read: ReadSlice, valid: np.ndarray, network: Network, parameters: JointParameters, map_slices: MapSlices
) -> np.ndarray:
    """Measure the standard deviation of the noise in a few volumes, as a smooth map.

    Their weakest principal components hold little but noise, and `patch_noise` sets aside what signal is left. That
    needs spare components, which a short series or a beating heart lacks, so the network's estimate caps the result.

    Sorting biases the weak components low. Of n directions in N voxels of pure noise, the weakest has only
    1 − √(n/N) of the true standard deviation (the lower Marchenko–Pastur edge). The mean over the k weakest is taken
    as 1 − (1 − 2k/n)·√(n/N), and divided out.
    """
    indices = range(len(valid))
    basis = pca.principal_directions(map_slices(lambda index: pca.second_moment(read(index), parameters), indices))
    n_volumes = len(basis)
    n_weak = _n_noise_components(n_volumes, parameters)
    weak_directions = basis[:, -n_weak:]
    measured = np.zeros(valid.shape, np.float32)
    weak_component = np.zeros(valid.shape, np.float32)

    def measure_slice(index: int) -> None:
        components = np.tensordot(weak_directions.T, read(index), 1)
        measured[index] = patch_noise(components, valid[index], _smoothing_width(n_weak, parameters))
        weak_component[index] = components[0]

    list(map_slices(measure_slice, indices))
    measured /= 1 - (1 - 2 * n_weak / n_volumes) * (n_volumes / np.count_nonzero(valid)) ** 0.5
    measured = np.maximum(measured, MIN_LEVEL * np.median(measured[valid]))
    trust = min(1, (n_volumes / parameters.long_series) ** 2)
    return np.minimum(measured, _upper_bound(measured, weak_component, valid, trust, network, parameters))


def _upper_bound(
    measured: np.ndarray,
    weak_component: np.ndarray,
    valid: np.ndarray,
    trust: float,
    network: Network,
    parameters: JointParameters,
) -> np.ndarray:
    """Return the highest plausible noise level: the network's estimate on one weak component, times a leeway.

    The network expects a level that varies little. So the measured trend over the field of view, as far as it is
    trusted, is divided out before the network looks, and multiplied back in afterwards.

    Args:
        measured: The level from `patch_noise`.
        trust: How far that is trusted, from 0 in the shortest series to 1 in a long one. The leeway grows with it.
    """
    widths = [0, *(parameters.trend_width * length for length in valid.shape[1:])]
    trend = np.exp(trust * weighted_smooth(np.log(measured), valid, widths))
    estimate = trend * network.estimate_noise_of_signed(weak_component / trend, valid)
    max_ratio = np.interp(trust, (0, 1), parameters.max_over_network)
    max_over_median_ratio = np.interp(trust, (0, 1), parameters.max_over_usual)
    median_ratio = np.median(measured[valid] / estimate[valid])
    return np.float32(min(max_ratio, max_over_median_ratio * median_ratio)) * estimate


def patch_noise(components: np.ndarray, valid: np.ndarray, width: float) -> np.ndarray:
    """Estimate σ over one slice, (rows, columns), from the median eigenvalue of overlapping patches.

    A patch of pure noise is an r × q matrix X with r ≤ q. By the Marchenko–Pastur law, the median eigenvalue of XXᵀ
    is close to σ²(q − r/3). Local signal raises a few eigenvalues, and so hardly moves the median.

    Args:
        components: (n_components, rows, columns), with zeros outside the image.
        valid: The pixels of the image, (rows, columns).
        width: The standard deviation of the Gaussian that smooths the result, in pixels.

    References: Veraart et al., NeuroImage 142:394, 2016; Gavish and Donoho, IEEE Trans Inf Theory 60:5040, 2014.
    """
    matrices = _dilated_patches(components).astype(float)
    n_samples = _dilated_patches(valid[None]).sum((2, 3))
    eigenvalues = np.linalg.eigvalsh(matrices @ matrices.swapaxes(2, 3))[..., ::-1]
    # At the edge of the image a patch has fewer samples, and only its first r eigenvalues are not zero.
    r = np.clip(n_samples, 1, len(components))
    q = np.maximum(n_samples, len(components))
    middle = np.stack([(r - 1) // 2, r // 2], -1)
    median = np.take_along_axis(eigenvalues, middle, -1).mean(-1)
    levels = np.sqrt(np.maximum(median, 0) / (q - r / 3))
    levels = weighted_smooth(levels, n_samples**2, [width / PATCH_STRIDE] * 2)
    to_patches = np.eye(2) / PATCH_STRIDE
    return ndimage.affine_transform(levels, to_patches, output_shape=valid.shape, order=1, mode="nearest")


def _dilated_patches(planes: np.ndarray) -> np.ndarray:
    """Cut (n_planes, rows, columns) into one matrix for each patch, (n_down, n_across, n_planes, n_samples)."""
    extent = (PATCH_SIDE - 1) * PATCH_DILATION + 1
    margin = (extent // 2, extent // 2)
    windows = sliding_window_view(np.pad(planes, ((0, 0), margin, margin)), (extent, extent), (1, 2))
    samples = windows[:, ::PATCH_STRIDE, ::PATCH_STRIDE, ::PATCH_DILATION, ::PATCH_DILATION]
    return np.moveaxis(samples, 0, 2).reshape(*samples.shape[1:3], len(planes), -1)


def rician_sigma(means: np.ndarray, valid: np.ndarray, voxel_std: np.ndarray, width: float) -> np.ndarray:
    """Find σ in one slice from the measured standard deviation s of magnitudes, by iterating σ ← s / √ξ(m/σ).

    ξ is the Rician variance in units of σ², averaged over the volumes.

    Args:
        means: The `local_means` m of the magnitudes, (n_volumes, rows, columns).
        voxel_std: s, (rows, columns).
        width: The standard deviation in pixels of the neighbourhood that s was measured over.

    Reference: Koay and Basser, J Magn Reson 179:317, 2006.
    """
    sigma = voxel_std
    for _ in range(RICIAN_ITERATIONS):
        sigma = voxel_std / _rician_factor(means, valid, sigma, width)
    return sigma


def rician_voxel_std(means: np.ndarray, valid: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Return the standard deviation of magnitudes, s = σ·√ξ(m/σ). This is the inverse of `rician_sigma`."""
    return sigma * _rician_factor(means, valid, sigma, RICIAN_FACTOR_WIDTH)


def local_means(planes: np.ndarray) -> np.ndarray:
    """Return what stands in for the expected magnitudes of one slice, (n_volumes, rows, columns)."""
    return ndimage.uniform_filter(planes, (1, LOCAL_MEAN_SIDE, LOCAL_MEAN_SIDE))


def _rician_factor(means: np.ndarray, valid: np.ndarray, sigma: np.ndarray, width: float) -> np.ndarray:
    """Return √ξ for one slice, (rows, columns), with ξ averaged over the volumes and over `width` pixels."""
    variance = rician_floor.magnitude_variance(means / sigma).mean(0)
    return np.sqrt(weighted_smooth(variance, valid + OUTSIDE_WEIGHT, (width, width)))
