"""The noise floor of a magnitude image. All values are in units of σ, the standard deviation of one real component.

Reference: Gudbjartsson and Patz, Magn Reson Med 34:910, 1995.
"""

from functools import cache

import numpy as np
from scipy import special

TABLE_STEP = 1 / 64
_GRID = np.arange(0, 12, TABLE_STEP)
"""Each function is tabulated up to here. Beyond it, the floor is 1/(2x) and the variance 1."""


def expected_magnitude(signal: np.ndarray) -> np.ndarray:
    """E|x + n| = √(π/2)·e⁻ᵘ·((1 + 2u)·I₀(u) + 2u·I₁(u)), with u = x²/4."""
    u = np.square(signal) / 4
    return (np.pi / 2) ** 0.5 * ((1 + 2 * u) * special.i0e(u) + 2 * u * special.i1e(u))


_MEANS = expected_magnitude(_GRID)
_VARIANCES = np.interp(_GRID, _MEANS, 2 + _GRID**2 - _MEANS**2).astype(np.float32)


def magnitude_variance(mean: np.ndarray) -> np.ndarray:
    """Var|x + n| = 2 + x² − (E|x + n|)², as a function of that expected value."""
    return _VARIANCES[_table_index(mean)]


def remove_floor(mean: np.ndarray, uncertainty: float) -> np.ndarray:
    """Estimate the signal from the expected value of its magnitude, which is known to within `uncertainty`.

    Inverting E|x + n| is ill conditioned below an SNR of 1 and gives zeros, which break log-linear fits. This returns
    the posterior mean under a flat prior on x ≥ 0, which is positive. It never exceeds `mean`, so values that cannot be
    magnitudes, such as negative ones, stay as they are.
    """
    floor = _floors(uncertainty)[_table_index(mean)]
    return mean - floor * (np.float32(_GRID[-1]) / np.maximum(mean, np.float32(_GRID[-1])))


@cache
def _floors(uncertainty: float) -> np.ndarray:
    signals = np.arange(0, _GRID[-1] + 3, TABLE_STEP)
    likelihood = special.softmax(-0.5 * ((_GRID[:, None] - expected_magnitude(signals)) / uncertainty) ** 2, axis=1)
    return np.maximum(_GRID - likelihood @ signals, 0).astype(np.float32)


def _table_index(mean: np.ndarray) -> np.ndarray:
    return np.clip(mean / TABLE_STEP + 0.5, 0, len(_GRID) - 1).astype(np.intp)
