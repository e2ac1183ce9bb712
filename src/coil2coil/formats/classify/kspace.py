"""Telling k-space from a complex image, by its values."""

import numpy as np

from coil2coil.series.series import Series

MAX_PEAK_FRACTION = 0.01
"""The energy of k-space lies, in effect, in less than this fraction of a plane's samples."""
MIN_SPREADING = 20.0
"""After the Fourier transform, it lies in at least this many times as many samples."""
MAX_PEAK_OFFSET = 1 / 8
"""The echo lies within this fraction of each axis from its middle, or from its end if the array is not centred."""


def is_kspace(series: Series) -> bool:
    """Whether the first volume is plainly k-space: complex, with nearly all its energy in one central peak."""
    if not series.is_complex:
        return False
    return are_kspace(np.nan_to_num(series.upright(series.read(0)), posinf=0, neginf=0))


def are_kspace(planes: np.ndarray) -> bool:
    """Whether finite complex planes, (n_slices or n_coils, rows, columns), are k-space and not images.

    The plane with the highest peak decides. It is k-space if the peak lies near the middle or the end of each axis,
    if few samples hold nearly all the energy, and if the inverse Fourier transform spreads that over many more.
    """
    plane = max(planes, key=lambda one: np.abs(one).max()).astype(np.complex128)
    if not plane.any():
        return False
    peak = np.divide(np.unravel_index(np.abs(plane).argmax(), plane.shape), plane.shape)
    offset = np.abs((peak + 0.25) % 0.5 - 0.25)  # from the nearest of 0, ½ and 1
    is_central = bool((offset <= MAX_PEAK_OFFSET).all())
    n_as_given = _effective_samples(plane)
    n_transformed = _effective_samples(np.fft.ifft2(plane))
    return is_central and n_as_given < MAX_PEAK_FRACTION * plane.size and n_transformed > MIN_SPREADING * n_as_given


def _effective_samples(values: np.ndarray) -> float:
    """The participation ratio (Σ|v|²)² / Σ|v|⁴, which is n for n samples of equal size among zeros."""
    power = np.abs(values) ** 2
    return float(power.sum() ** 2 / np.square(power).sum())
