"""Telling magnitude images from signed ones by their negative voxels."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from coil2coil.series.value_statistics import negative_energy_fraction

MAX_NEGATIVE_VOXELS = 0.02
"""The share of a magnitude image's non-zero voxels that resampling may have made negative."""
MAX_NEGATIVE_ENERGY = 0.05
"""The share of an image's energy that may lie below zero if only its noise, and not its tissue, is negative."""


class Signs(Enum):
    """What real-valued data are, going by their negative voxels."""

    MAGNITUDE = auto()
    """The noise is Rician, and so has a floor."""
    SIGNED_NOISE = auto()
    """The tissue is positive, but the noise is Gaussian, as in the real part of a phase-corrected image."""
    SIGNED_TISSUE = auto()
    """The tissue itself takes either sign, as in a z-scored or phase-sensitive inversion-recovery image."""


@dataclass(frozen=True)
class NegativeValues:
    """How much of one real-valued volume lies below zero."""

    n_negative: int
    n_nonzero: int
    energy_share: float

    @classmethod
    def of(cls, volume: np.ndarray) -> "NegativeValues":
        return cls(
            int(np.count_nonzero(volume < 0)), int(np.count_nonzero(volume != 0)), negative_energy_fraction(volume)
        )


def classify_signs(*volumes: NegativeValues) -> Signs:
    """Say what one volume is, or what the volumes of a series are when taken together."""
    if np.mean([volume.energy_share for volume in volumes]) > MAX_NEGATIVE_ENERGY:
        return Signs.SIGNED_TISSUE
    n_negative = sum(volume.n_negative for volume in volumes)
    n_nonzero = sum(volume.n_nonzero for volume in volumes)
    return Signs.MAGNITUDE if n_negative < MAX_NEGATIVE_VOXELS * max(n_nonzero, 1) else Signs.SIGNED_NOISE
