"""Statistics of an image's values: the scale of a phase image, and how much of a real image is negative."""

import numpy as np

from coil2coil.series.valid_mask import valid_mask

STANDARD_TURNS = (2 * np.pi, 360, 4096, 8192, 2000 * np.pi)
"""2π in the units that phase is stored in: radians, degrees, 12 bits, 13 bits and milliradians."""
MIN_TURN_COVERAGE, MAX_TURN_COVERAGE = 0.99, 1.001
"""The range of a phase image, as a fraction of 2π. Samples miss the very ends, and a rounded slope overshoots them."""
MIN_WRAP_STEP = 0.9
"""Two neighbours lie on either side of a wrap if they differ by more than this fraction of the image's range."""
MIN_WRAPS = 10
"""So many wraps show that the range is 2π. This is a margin against a few stray pixels, and not a fitted value."""


def full_turn(low: float, high: float, planes: np.ndarray) -> float | None:
    """Find the difference in a phase image's values that stands for 2π.

    A phase that wraps takes values from the whole circle, so its range is 2π. The range is rounded to the nearest of
    `STANDARD_TURNS` if it is close to one.

    Args:
        low: The smallest finite value.
        high: The largest finite value.
        planes: The values, (..., rows, columns).

    Returns:
        None if the image wraps too seldom for its scale to be known.
    """
    span = high - low
    n_wraps = 0
    with np.errstate(invalid="ignore"):
        for axis in (-1, -2):
            steps = np.abs(np.diff(planes, axis=axis))
            n_wraps += int(np.count_nonzero(steps > MIN_WRAP_STEP * span))
    if n_wraps < MIN_WRAPS or not span > 0:
        return None
    return standard_turn(span) or span


def standard_turn(span: float) -> float | None:
    """Return the one of `STANDARD_TURNS` that values with this range fill, or None if they fill none."""
    return next((turn for turn in STANDARD_TURNS if MIN_TURN_COVERAGE < span / turn < MAX_TURN_COVERAGE), None)


def negative_energy_fraction(volume: np.ndarray) -> float:
    """Return the fraction of a real volume's energy that lies below zero, Σ min(v, 0)² / Σ v², over valid voxels.

    This tells a signed image from a resampled magnitude image, which has many negative voxels but only small ones.

    Args:
        volume: (n_slices, rows, columns).
    """
    if not (volume < 0).any():
        return 0.0
    values = np.concatenate([plane[valid_mask(plane)] for plane in volume]).astype(np.float64)
    if not values.size:
        return 0.0
    return float(np.square(values[values < 0]).sum() / np.square(values).sum())
