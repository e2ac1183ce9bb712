"""The mean and spread of a magnitude under Rician noise, in units of the deviation of one real component."""

from collections.abc import Iterable

import numpy as np
from scipy import special

_SIGNAL = np.concatenate([np.linspace(0, 8, 161), np.geomspace(8.5, 1e4, 60)])
_QUARTER = _SIGNAL**2 / 4
_MEAN = np.sqrt(np.pi / 2) * ((1 + 2 * _QUARTER) * special.i0e(_QUARTER) + 2 * _QUARTER * special.i1e(_QUARTER))
_SPREAD = np.sqrt(np.clip(2 + _SIGNAL**2 - _MEAN**2, 0, 1))


def without_floor(mean: np.ndarray) -> np.ndarray:
    """The signal whose magnitude has this mean. Below a signal of 1 the true curve is so steep that the least error
    would give zero, which ruins a fit of logarithms; there it follows a straight line."""
    exact = mean - np.interp(mean, _MEAN, _MEAN - _SIGNAL).astype(np.float32)
    return np.maximum(exact, np.clip(1.7 * (mean - 0.96), 0, 1))


def damping(means_over_spread: Iterable[np.ndarray]) -> np.ndarray:
    """A magnitude's deviation, over all the volumes: 0.66 in air, and 1 in bright tissue."""
    total, count = np.float32(0), 0
    for count, ratio in enumerate(means_over_spread, 1):  # noqa: B007
        total = total + np.interp(ratio, _MEAN / _SPREAD, _SPREAD**2).astype(np.float32)
    return np.sqrt(total / count)
