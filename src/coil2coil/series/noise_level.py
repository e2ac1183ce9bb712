"""A noise level that the user knows: a number, a map, or a scan without RF."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coil2coil.errors import InputError
from coil2coil.series.regridding import digest_with_affine, resample
from coil2coil.series.series import Series
from coil2coil.series.smoothing import weighted_smooth
from coil2coil.series.valid_mask import valid_mask

SAMPLES_PER_ESTIMATE = 400
"""A noise scan is smoothed until this many samples enter each voxel's estimate, which is then good to 2.5%."""
MAX_CHANNELS = 128
"""No receive array has more channels, so a scan that scatters less than their sum of squares would holds signal."""
MIN_CHANNELS = 0.5
"""A real-valued image holds one of the two components of one complex channel."""
BRIGHTEST_QUANTILE, MAX_CHANNEL_RATIO = 0.9, 2
"""Signal raises the apparent number of channels. A scan shows an object if that doubles in its brightest tenth."""
MIN_COVERAGE = 0.5
"""The share of a series' voxels that a map must cover. The others take the level at the map's edge."""
SCATTER_LAG = 3
"""Pixels this far apart have independent noise, even in an image that was interpolated twofold."""
MAX_OVER_SCATTER = 2.0
"""No level that fits an image is this many times its scatter, which is at least 0.66 σ, as in air."""
MEDIAN_ABSOLUTE_DIFFERENCE = 0.954
"""The median of |a − b| for independent standard normal a and b, which is √2 · Φ⁻¹(0.75)."""


@dataclass(frozen=True, eq=False)
class NoiseLevel:
    """The standard deviation σ of one real component of the noise, in the image's units.

    Attributes:
        sigma: One positive number, or a positive map, (n_slices, rows, columns).
        affine: (4, 4), from the map's (column, row, slice) to RAS millimetres, or None if it has no position.
    """

    sigma: np.ndarray
    affine: np.ndarray | None = None

    @classmethod
    def uniform(cls, sigma: float) -> "NoiseLevel":
        """Make a level that is the same at every voxel."""
        if not np.finfo(np.float32).tiny < sigma < np.finfo(np.float32).max:
            raise InputError(f"the noise level must be a positive number, not {sigma}")
        return cls(np.array(sigma, np.float32))

    @classmethod
    def from_map(cls, series: Series) -> "NoiseLevel":
        """Take a map of σ. Voxels that are zero or not finite, as outside a mask, take the nearest other value."""
        if len(series.volumes) != 1 or series.is_complex:
            raise InputError("a noise map is one real volume; give a scan without RF as `noise_scan`")
        sigma = np.nan_to_num(series.read(0), posinf=0, neginf=0)
        if sigma.min() < 0 or not sigma.any():
            raise InputError("a noise map holds standard deviations, and this one is negative in places or empty")
        return cls(_fill_zeros_from_nearest(sigma), series.affine)

    @classmethod
    def from_noise_scan(cls, series: Series) -> "NoiseLevel":
        """Measure σ in volumes that were acquired without RF.

        The root sum of squares m of L complex channels has E[m²] = 2Lσ² and Var[m²] = 4Lσ⁴. Their ratio gives
        L = E[m²]² / Var[m²] for the whole scan, and the local mean of m² then gives σ. L is 1 for complex or Rician
        images, and ½ for real ones.

        Reference: St-Jean et al., Med Image Anal 65:101758, 2020.
        """
        shape = series.upright(series.read(0)).shape
        power_sum, squared_power_sum, count = np.zeros((3, *shape))
        for index in range(len(series.volumes)):
            stack = series.upright(series.read(index))
            valid = np.stack([valid_mask(plane) for plane in stack])
            power = np.square(np.abs(np.where(valid, stack, 0)), dtype=float)
            power_sum += power
            squared_power_sum += power**2
            count += valid
        if not count.any():
            raise InputError("the noise scan is empty; give the volumes that were acquired without RF")

        # A Gaussian of standard deviation w averages, in effect, 4πw² pixels of each volume.
        width = max(1.0, np.sqrt(SAMPLES_PER_ESTIMATE / (4 * np.pi * len(series.volumes))))
        mean_power = weighted_smooth(power_sum / np.maximum(count, 1), count, (0, width, width))

        # With μ the local mean of m², the sum of (m² − μ)² / μ² over n samples has the expectation n / L.
        has_samples = count > 0
        local_mean, n_samples = mean_power[has_samples], count[has_samples]
        cross_terms = squared_power_sum[has_samples] - 2 * local_mean * power_sum[has_samples]
        relative_squares = cross_terms / local_mean**2 + n_samples

        def count_channels(chosen: np.ndarray) -> float:
            total = max(relative_squares[chosen].sum(), 1e-9)  # a sum of zero would divide by zero
            return max(MIN_CHANNELS, n_samples[chosen].sum() / total)

        n_channels = count_channels(local_mean > 0)
        n_channels_where_bright = count_channels(local_mean >= np.quantile(local_mean, BRIGHTEST_QUANTILE))
        if n_channels > MAX_CHANNELS or n_channels_where_bright > MAX_CHANNEL_RATIO * n_channels:
            raise InputError("the noise scan shows an object; give the volumes that were acquired without RF")
        sigma = np.sqrt(mean_power / (2 * n_channels)).astype(np.float32)
        return cls(_fill_zeros_from_nearest(series.as_stored(sigma)), series.affine)

    @cached_property
    def digest(self) -> str:
        """The level as outputs record it: the number itself, or a short hash of the map and its position."""
        return digest_with_affine(self.sigma, self.affine) if self.sigma.ndim else str(self.sigma)

    def on_grid_of(self, series: Series) -> np.ndarray:
        """Return σ at each voxel of a series, with the shape `series.shape`.

        If both have a position, a map is interpolated linearly. Otherwise it applies voxel for voxel.
        """
        if not self.sigma.ndim:
            return np.broadcast_to(self.sigma, series.shape)
        if self.affine is None or series.affine is None:
            if self.sigma.shape != series.shape:
                raise InputError("the noise map has another size, and no position to place it by; give this image's")
            return self.sigma
        covered = resample(np.ones(self.sigma.shape, bool), self.affine, series.affine, series.shape)
        if covered.mean() < MIN_COVERAGE:
            raise InputError("the noise map covers less than half of this image; give one of the same field of view")
        return resample(self.sigma, self.affine, series.affine, series.shape, order=1, mode="nearest")

    def check_against(self, series: Series) -> None:
        """Refuse a level that is far above the scatter in the series' first volume, as one in other units would be.

        The scatter, in units of σ, is median(|a − b| / σ) / 0.954 over pairs of pixels a and b in one row. Anatomy only
        adds to their difference, so this bounds the noise from above. The darker half of the pairs is left out, since
        some scanners suppress the background.
        """
        image = np.abs(series.upright(series.read(0)))
        image = np.where(np.stack([valid_mask(plane) for plane in image]), image, np.nan)
        sigma = series.upright(self.on_grid_of(series))
        left, right = image[..., :-SCATTER_LAG], image[..., SCATTER_LAG:]
        valid = np.isfinite(left - right)
        if not valid.any():
            return
        brightness = (left + right)[valid]
        differences = (np.abs(left - right) / sigma[..., SCATTER_LAG:])[valid]
        scatter = np.median(differences[brightness >= np.median(brightness)]) / MEDIAN_ABSOLUTE_DIFFERENCE
        if scatter * MAX_OVER_SCATTER < 1:
            raise InputError("its level is far above the image's own noise; convert both with the same scaling")


def _fill_zeros_from_nearest(sigma: np.ndarray) -> np.ndarray:
    """Replace each zero of a map by the value of the nearest voxel that is not zero."""
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(sigma == 0, return_distances=False, return_indices=True)
    return sigma[tuple(nearest)].astype(np.float32)
