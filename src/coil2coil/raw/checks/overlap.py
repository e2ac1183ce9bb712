"""Detecting from the coils that the data are not one image: slices overlap, or the "coils" are echoes or slices."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from coil2coil.coils.espirit import Espirit, calibration_region
from coil2coil.coils.fourier import normalised_radius, squared_magnitude, to_images
from coil2coil.coils.sense import Unfolding
from coil2coil.raw.checks.problem import USE_SCANNER_IMAGES, Problem


@dataclass(frozen=True)
class OverlapThresholds:
    """The numbers of the two tests, all empirical. Energies are in units of the noise variance."""

    region_size: int = 56
    min_region_size: int = 40
    """The side of the k-space region that is tested. With fewer samples, the maps change within a voxel."""
    noise_window: int = 9
    noise_quantile: float = 0.1
    noise_at_quantile: float = 0.8
    """Pure noise has about this local energy at that quantile, which gives the noise level in the region itself."""
    energy_window: int = 5
    tolerated_null_energy: float = 0.5
    """So much energy beyond the noise, in each null direction, is put down to errors of the maps."""
    bright_quantile: float = 0.95
    min_tissue_energy: float = 0.04
    """Tissue has this share of the image's energy at `bright_quantile`."""
    min_detail_energy: float = 3
    min_detail_contrast: float = 0.03
    """A voxel has detail if its band-passed image has that energy, and this share of the image's magnitude."""
    min_detailed_share: float = 0.5
    """If less of the tissue has detail, the test cannot decide."""
    max_unexplained_share: float = 0.15

    shading_smoothing_one_in: int = 16
    """Shading is compared after a Gaussian of this fraction of the field of view, since echoes differ only locally."""
    min_shading_level: float = 0.3
    """It is compared in the voxels above this share of the brightest."""
    min_shading_diversity: float = 0.03
    """Three real echoes gave 0.006, the two channels of a body coil 0.08, and real arrays 0.11 to 0.54."""


THRESHOLDS = OverlapThresholds()


def check_overlap(block: np.ndarray, covariance: np.ndarray, reference: np.ndarray) -> Problem | None:
    """Detect two images over most of the anatomy, as in simultaneous multi-slice. Wrap-around covers only a part.

    Args:
        block: Fully sampled k-space, (n_coils, n, m).
        covariance: Ψ of one k-space sample.
        reference: The virtual coil that sets the maps' phase, (n_coils,).
    """
    if min(block.shape[1:]) < THRESHOLDS.min_region_size:
        return None
    if _unexplained_share(block, covariance, reference) < THRESHOLDS.max_unexplained_share:
        return None
    return Problem(
        "the coils see two images over most of the anatomy: simultaneous multi-slice, or lines out of order",
        f"{USE_SCANNER_IMAGES}, or state the order with `sequence` or `line_order`",
    )


def are_shaded_alike(block: np.ndarray) -> bool:
    """Tell whether each channel has the same share of the signal all over the object, as echoes have and coils do not.

    The diversity is √(Σ var(m / |m|)), where m is the vector of the channels' smoothed magnitudes in one voxel, and the
    variance runs over the voxels. `block` is fully sampled k-space, (n_coils, n, m).
    """
    magnitudes = np.abs(to_images(block / np.abs(block).max()))
    widths = np.divide(block.shape[1:], THRESHOLDS.shading_smoothing_one_in)
    images = ndimage.gaussian_filter(magnitudes, (0, *widths))
    total = np.linalg.norm(images, axis=0)
    tissue = total > THRESHOLDS.min_shading_level * total.max()
    shares = images[:, tissue] / total[tissue]
    return bool(np.sqrt(shares.var(1).sum()) < THRESHOLDS.min_shading_diversity)


def _unexplained_share(block: np.ndarray, covariance: np.ndarray, reference: np.ndarray) -> float:
    """Return the share of the fine detail's energy that lies in the null space, at the median voxel that has detail.

    Two smooth images can pass for one with other maps. Their fine details are independent, and so cannot.
    """
    region = calibration_region(block, THRESHOLDS.region_size)
    shape = region.shape[1:]
    maps = Espirit(block, covariance, shape, reference).maps(shape)
    band_pass = (np.sin(np.pi * np.minimum(normalised_radius(shape), 1)) ** 2).astype(np.float32)
    detail_images = to_images(region * band_pass)
    unfolding = Unfolding(detail_images, maps, covariance * np.mean(band_pass**2))

    # The edge of k-space, where `covariance` was taken, may be quieter than its middle, as under a filter.
    local_null = ndimage.uniform_filter(unfolding.null_energy, THRESHOLDS.noise_window)
    noise = max(1, float(np.quantile(local_null, THRESHOLDS.noise_quantile)) / THRESHOLDS.noise_at_quantile)

    def beyond_noise(energy: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(energy / noise, THRESHOLDS.energy_window) - 1

    explained = beyond_noise(squared_magnitude(unfolding.coefficients[0]))
    unexplained = np.maximum(beyond_noise(unfolding.null_energy) - THRESHOLDS.tolerated_null_energy, 0)
    unexplained = unexplained * unfolding.n_null
    signal = explained + unexplained

    image_energy = ndimage.uniform_filter(squared_magnitude(to_images(region)).sum(0), 3)
    detail_energy = ndimage.uniform_filter(squared_magnitude(detail_images).sum(0), 3)
    tissue = image_energy > THRESHOLDS.min_tissue_energy * np.quantile(image_energy, THRESHOLDS.bright_quantile)
    has_contrast = detail_energy > THRESHOLDS.min_detail_contrast**2 * image_energy
    detailed = tissue & (signal > THRESHOLDS.min_detail_energy) & has_contrast
    if detailed.mean() <= THRESHOLDS.min_detailed_share * tissue.mean():
        return 0.0
    return float(np.median(unexplained[detailed] / signal[detailed]))
