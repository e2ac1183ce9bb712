"""What values say of an image: the scale of a phase, and whether it is signed."""

import numpy as np

from coil2coil.series.inside import inside

FULL_TURNS = (2 * np.pi, 360, 4096, 8192, 2000 * np.pi)
"""One turn in the units that phase is stored in: radians, degrees, 12 or 13 bits, and milliradians."""


def full_turn(low: float, high: float, planes: np.ndarray) -> float | None:
    """The step in a phase image's values that is 2π, if they wrap often enough to show it."""
    span = high - low
    with np.errstate(invalid="ignore"):
        n_wraps = sum(np.count_nonzero(np.abs(np.diff(planes, axis=axis)) > 0.9 * span) for axis in (-1, -2))
    if n_wraps < 10 or not span > 0:
        return None
    return standard_turn(span) or span


def standard_turn(span: float) -> float | None:
    """The one of `FULL_TURNS` that values with this range fill, if any."""
    return next((turn for turn in FULL_TURNS if 0.99 < span / turn < 1.001), None)


def negative_energy(volume: np.ndarray) -> float:
    """The share of a real volume's energy below zero. Resampling leaves many voxels there, but little energy."""
    if not (volume < 0).any():
        return 0.0
    values = np.concatenate([plane[inside(plane)] for plane in volume]).astype(np.float64)
    return float(np.square(values[values < 0]).sum() / np.square(values).sum()) if values.size else 0.0
