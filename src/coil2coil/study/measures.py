"""Measuring a denoised series without its true image: the SNR, and the fraction of the noise that was removed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from statistics import median

import numpy as np

from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.series import Result, Series
from coil2coil.series.tissue import bright_tissue

MEASURED_VOXELS = 2**20
"""Of a volume with more voxels than this, only evenly spaced slices are measured."""
SHOWN_VOXELS = 24_000_000
"""Of a series with more voxels than this, a report shows only evenly spaced volumes."""
ALMOST_UNCHANGED = 0.1
"""Removing less than this share of the noise's variance lowers its standard deviation by 5% at most."""


@dataclass(frozen=True)
class Measures:
    """Ratios of means over tissue, with σ the standard deviation in the noise map. The record stores these fields."""

    snr: float  # mean(|output|) / mean(σ), which is the SNR of the input
    residual_power: float  # mean((|input| - |output|)²) / mean(σ²)
    returned: float = 0  # the share of the MMSE residual that the joint denoiser put back

    @property
    def is_below_noise(self) -> bool:
        """Whether the output is fainter than σ.

        This happens if the stated noise level is far too high, so that the whole image is taken for the Rician floor.
        The change is then small compared with σ, although the image is gone.
        """
        return self.snr < 1

    def noise_removed(self, strength: float) -> float:
        """Estimate the share of the noise's variance that is gone, 1 - MSE / σ², without knowing the true image.

        The error of an MMSE estimate is orthogonal to its residual r, so E[r n] = E[r²] for noise n. Taking away
        s r, at strength s, therefore lowers the mean square error by (2s - s²) E[r²]. The measured residual is s r.
        If the joint denoiser put a share `returned` of the residual back, s is the strength times 1 - `returned`.
        """
        strength *= 1 - self.returned
        if strength == 0:
            return 0.0
        power_at_full_strength = min(1.0, self.residual_power / strength**2)
        return (2 * strength - strength**2) * power_at_full_strength

    def is_almost_unchanged(self, strength: float) -> bool:
        """Whether so little noise was removed that the user should be told."""
        return self.noise_removed(strength) < ALMOST_UNCHANGED and not self.is_below_noise


@dataclass(frozen=True)
class Comparison:
    """A stack of one geometry before and after denoising, as a job hands it to the report."""

    before: Series
    after: Series  # as read from the written files
    noise: Mapping[int, np.ndarray]  # the run's noise map for each of `shown_volumes`; empty if the model gives none
    is_phase: bool = False


def measure(result: Result) -> Measures | None:
    """Measure one volume's SNR and the power of its residual over σ², in the tissue of its denoised image.

    Returns:
        None if the volume has no noise map or no tissue, or was passed through unchanged.
    """
    if result.noise is None:
        return None
    slices = evenly_spaced_indices(len(result.noise), max(1, MEASURED_VOXELS // result.noise[0].size))
    sigma = result.noise[slices]
    in_image = sigma > 0
    if not in_image.any():
        return None
    before = np.abs(result.source[slices][in_image]).astype(np.float64)
    after = np.abs(result.image[slices][in_image]).astype(np.float64)
    tissue = bright_tissue(after)
    if not tissue.any():
        return None
    sigma = sigma[in_image][tissue].astype(np.float64)
    residual = (before - after)[tissue]
    return Measures(
        snr=float(after[tissue].mean() / sigma.mean()),
        residual_power=float(np.square(residual).mean() / np.square(sigma).mean()),
        returned=result.returned_fraction,
    )


def median_measures(volumes: Iterable[Measures | None]) -> Measures | None:
    """Return the median of each measure over the volumes that have measures, or None if none has."""
    measured = [one for one in volumes if one]
    if not measured:
        return None
    return Measures(
        snr=median(one.snr for one in measured),
        residual_power=median(one.residual_power for one in measured),
        returned=median(one.returned for one in measured),
    )


def shown_volumes(series: Series) -> list[int]:
    """Return the indices of the evenly spaced volumes that a report has room for."""
    return evenly_spaced_indices(len(series.volumes), max(1, SHOWN_VOXELS // prod(series.shape)))
