"""What a run measures of a series, for its summary and its report."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from math import prod
from statistics import median

import numpy as np

from coil2coil.series.geometry import spread
from coil2coil.series.series import Result, Series

TISSUE_LEVEL = 0.4
"""Tissue is what is brighter, after denoising, than this share of the intensity-weighted mean intensity."""
MEASURED_VOXELS = 2**20
"""Of a larger volume, only evenly spread slices are measured."""
SHOWN_VOXELS = 24_000_000
"""Of a longer series, a report shows only evenly spread volumes."""
ALMOST_UNCHANGED = 0.1
"""Removing less than this share of the noise's variance lowers its standard deviation by 5% at most."""


@dataclass(frozen=True)
class Measures:
    """Ratios in tissue, with σ the standard deviation in the noise map."""

    snr: float  # mean(|output|) / mean(σ), which is the SNR of the input
    residual_power: float  # mean((|input| - |output|)²) / mean(σ²)
    returned: float = 0  # the share of the MMSE residual that the joint denoiser put back

    @property
    def is_below_noise(self) -> bool:
        """With a level far too high, the whole image is taken for the floor. That is a small change only in σ."""
        return self.snr < 1

    def noise_removed(self, strength: float) -> float:
        """Estimate the share of the noise's variance that is gone, 1 - MSE / σ², without knowing the true image.

        The error of an MMSE estimate is orthogonal to its residual r, so E[r n] = E[r²] for noise n. Taking away
        s r, at strength s, therefore lowers the mean square error by (2s - s²) E[r²]. The measured residual is s r.
        What was returned lowers s.
        """
        strength *= 1 - self.returned
        if strength == 0:
            return 0.0
        power_at_full_strength = min(1.0, self.residual_power / strength**2)
        return (2 * strength - strength**2) * power_at_full_strength


@dataclass(frozen=True)
class Comparison:
    """One series as a report shows it."""

    before: Series
    after: Series  # as read from the written files
    noise: Mapping[int, np.ndarray]  # the run's noise map for each of `shown_volumes`; empty if the model gives none
    is_phase: bool = False


def measure(result: Result) -> Measures | None:
    """Measure one volume. None if it has no noise map or no tissue, or was passed through."""
    if result.noise is None:
        return None
    slices = spread(len(result.noise), max(1, MEASURED_VOXELS // result.noise[0].size))
    sigma = result.noise[slices]
    in_image = sigma > 0
    if not in_image.any():
        return None
    before = np.abs(result.source[slices][in_image]).astype(np.float64)
    after = np.abs(result.image[slices][in_image]).astype(np.float64)
    tissue = after * after.sum() > TISSUE_LEVEL * np.square(after).sum()
    if not tissue.any():
        return None
    sigma = sigma[in_image][tissue].astype(np.float64)
    residual = (before - after)[tissue]
    return Measures(
        snr=float(after[tissue].mean() / sigma.mean()),
        residual_power=float(np.square(residual).mean() / np.square(sigma).mean()),
        returned=result.returned,
    )


def typical(volumes: Iterable[Measures | None]) -> Measures | None:
    """The median of each measure over a series' volumes."""
    measured = [one for one in volumes if one]
    if not measured:
        return None
    return Measures(*map(median, zip(*map(astuple, measured), strict=True)))


def as_json(measures: Measures | None, strength: float) -> dict[str, float | bool | None]:
    """The measures as they stand in each series of the JSON summary."""
    if measures is None:
        return {"snr": None, "noise_removed": None, "almost_unchanged": None}
    share = measures.noise_removed(strength)
    return {
        "snr": round(measures.snr, 1),
        "noise_removed": round(share, 3),
        "almost_unchanged": share < ALMOST_UNCHANGED and not measures.is_below_noise,
    }


def shown_volumes(series: Series) -> list[int]:
    """The indices of the volumes that a report has room for."""
    return spread(len(series.volumes), max(1, SHOWN_VOXELS // prod(series.shape)))
