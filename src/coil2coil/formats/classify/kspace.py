"""Telling k-space from a complex image, by its values."""

import numpy as np

from coil2coil.series.series import Series

MOST_PEAK_SHARE = 0.01
"""The energy of k-space lies in effect in under this share of a plane's samples."""
LEAST_SPREADING = 20.0
"""After the Fourier transform it lies in at least this many times as many."""
MOST_OFFSET = 1 / 8
"""The echo lies within this share of each axis from its middle, or from its end if the array is not centred."""


def is_kspace(series: Series) -> bool:
    """Whether the first volume is plainly k-space: complex, with nearly all its energy in one central peak."""
    if not series.is_complex:
        return False
    return are_kspace(np.nan_to_num(series.upright(series.read(0)), posinf=0, neginf=0))


def are_kspace(planes: np.ndarray) -> bool:
    """The same for finite planes, such as slices or coils, judged by the one with the highest peak."""
    plane = max(planes, key=lambda one: np.abs(one).max()).astype(np.complex128)
    if not plane.any():
        return False
    place = np.divide(np.unravel_index(np.abs(plane).argmax(), plane.shape), plane.shape)
    is_central = bool((np.abs((place + 0.25) % 0.5 - 0.25) <= MOST_OFFSET).all())
    as_given, transformed = _effective_samples(plane), _effective_samples(np.fft.ifft2(plane))
    return is_central and as_given < MOST_PEAK_SHARE * plane.size and transformed > LEAST_SPREADING * as_given


def _effective_samples(values: np.ndarray) -> float:
    """The participation ratio (Σ|v|²)² / Σ|v|⁴, which is n for n samples of equal size among zeros."""
    power = np.abs(values) ** 2
    return float(power.sum() ** 2 / np.square(power).sum())
