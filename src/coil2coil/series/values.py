"""The scale of a phase image, from its values."""

import numpy as np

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
