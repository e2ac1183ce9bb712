"""A noise level that the user knows: a number, a map, or a scan without RF."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coil2coil.errors import InputError
from coil2coil.series.inside import inside
from coil2coil.series.series import Series
from coil2coil.series.smoothing import weighted_smooth

SAMPLES_PER_ESTIMATE = 400
"""A noise scan is smoothed until this many samples enter each voxel's estimate, which is then good to 2.5%."""
MAX_CHANNELS = 128
"""No receive array has more channels, so a scan that scatters less than their sum of squares would holds signal."""
MIN_COVERAGE = 0.5
"""The share of a series' voxels that a map must cover. The others take the level at the map's edge."""
SCATTER_LAG = 3
"""Pixels this far apart have independent noise, even in an image that was interpolated twofold."""
MAX_OVER_SCATTER = 2.0
"""No level that fits an image is this many times its scatter, which is at least 0.66 σ, as in air."""
MEDIAN_ABSOLUTE_DIFFERENCE = 0.954
"""Of two independent samples of a normal distribution with σ = 1."""


@dataclass(frozen=True, eq=False)
class NoiseLevel:
    """The standard deviation σ of one real component of the noise, in the image's units."""

    sigma: np.ndarray  # positive; one number, or (n_slices, rows, columns)
    affine: np.ndarray | None = None  # (column, row, slice) -> RAS mm

    @classmethod
    def uniform(cls, sigma: float) -> "NoiseLevel":
        if not np.finfo(np.float32).tiny < sigma < np.finfo(np.float32).max:
            raise InputError(f"the noise level must be a positive number, not {sigma}")
        return cls(np.array(sigma, np.float32))

    @classmethod
    def from_map(cls, series: Series) -> "NoiseLevel":
        """Voxels that are zero or not finite, as outside a mask, take the level of the nearest other voxel."""
        if len(series.volumes) != 1 or series.is_complex:
            raise InputError("a noise map is one real volume; give a scan without RF as `noise_scan`")
        sigma = np.nan_to_num(series.read(0), posinf=0, neginf=0)
        if sigma.min() < 0 or not sigma.any():
            raise InputError("a noise map holds standard deviations, and this one is negative in places or empty")
        return cls(_fill_zeros(sigma), series.affine)

    @classmethod
    def from_noise_scan(cls, series: Series) -> "NoiseLevel":
        """Measure σ in volumes that were acquired without RF.

        The root sum of squares m of L complex channels has E[m²] = 2Lσ² and Var[m²] = 4Lσ⁴. Their ratio gives
        L = E[m²]² / Var[m²] for the whole scan, and the local mean of m² then gives σ. L is 1 for complex or Rician
        images, and ½ for real ones.

        Reference: St-Jean et al., Med Image Anal 65:101758, 2020.
        """
        second, fourth, count = np.zeros((3, *series.upright(series.read(0)).shape))
        for index in range(len(series.volumes)):
            stack = series.upright(series.read(index))
            present = np.stack([inside(plane) for plane in stack])
            power = np.square(np.abs(np.where(present, stack, 0)), dtype=float)
            second += power
            fourth += power**2
            count += present
        if not count.any():
            raise InputError("the noise scan is empty; give the volumes that were acquired without RF")

        width = max(1.0, np.sqrt(SAMPLES_PER_ESTIMATE / (4 * np.pi * len(series.volumes))))
        mean_power = weighted_smooth(second / np.maximum(count, 1), count, (0, width, width))
        local, samples = mean_power[count > 0], count[count > 0]
        scatter = (fourth[count > 0] - 2 * local * second[count > 0]) / local**2 + samples

        def channels(chosen: np.ndarray) -> float:
            return max(0.5, samples[chosen].sum() / max(scatter[chosen].sum(), 1e-9))

        n_channels = channels(local > 0)
        brightest = channels(local >= np.quantile(local, 0.9))
        if n_channels > MAX_CHANNELS or brightest > 2 * n_channels:
            raise InputError("the noise scan shows an object; give the volumes that were acquired without RF")
        sigma = np.sqrt(mean_power / (2 * n_channels)).astype(np.float32)
        return cls(_fill_zeros(series.as_stored(sigma)), series.affine)

    @cached_property
    def digest(self) -> str:
        """A number stands for itself, and a map for a hash of its values and place."""
        if not self.sigma.ndim:
            return str(self.sigma)
        place = b"" if self.affine is None else np.round(self.affine, 3).tobytes()
        return hashlib.sha256(b"%a%b%b" % (self.sigma.shape, self.sigma.tobytes(), place)).hexdigest()[:12]

    def on(self, series: Series) -> np.ndarray:
        """σ at each voxel of the series. A map is placed by position if both have one, and else voxel for voxel."""
        if not self.sigma.ndim:
            return np.broadcast_to(self.sigma, series.shape)
        if self.affine is None or series.affine is None:
            if self.sigma.shape != series.shape:
                raise InputError("the noise map has another size, and no position to place it by; give this image's")
            return self.sigma
        from scipy import ndimage

        transform, shape = (np.linalg.pinv(self.affine) @ series.affine)[:3], series.shape[::-1]
        everywhere = np.ones(self.sigma.T.shape, bool)
        covered = ndimage.affine_transform(everywhere, transform, output_shape=shape, order=0, mode="grid-constant")
        if covered.mean() < MIN_COVERAGE:
            raise InputError("the noise map covers less than half of this image; give one of the same field of view")
        return ndimage.affine_transform(self.sigma.T, transform, output_shape=shape, order=1, mode="nearest").T

    def check_against(self, series: Series) -> None:
        """Refuse a level that is far above the scatter in the series' first volume, as one in other units would be.

        Anatomy only adds to the difference between two pixels, so its median bounds the noise from above. The darker
        half of the pixels is left out, since some scanners suppress the background.
        """
        image, sigma = np.abs(series.upright(series.read(0))), series.upright(self.on(series))
        image = np.where(np.stack([inside(plane) for plane in image]), image, np.nan)
        left, right = image[..., :-SCATTER_LAG], image[..., SCATTER_LAG:]
        present = np.isfinite(left - right)
        if not present.any():
            return
        sums, differences = (left + right)[present], (np.abs(left - right) / sigma[..., SCATTER_LAG:])[present]
        scatter = np.median(differences[sums >= np.median(sums)]) / MEDIAN_ABSOLUTE_DIFFERENCE
        if scatter * MAX_OVER_SCATTER < 1:
            raise InputError("its level is far above the image's own noise; convert both with the same scaling")


def _fill_zeros(sigma: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(sigma == 0, return_distances=False, return_indices=True)
    return sigma[tuple(nearest)].astype(np.float32)
