"""The moments of the Rician distribution, and removing the noise floor that it gives a magnitude image.

x is the true signal and n is complex Gaussian noise. All values are in units of σ, the standard deviation of one real
component of n. The functions work element by element on arrays of any shape.

Reference: Gudbjartsson and Patz, Magn Reson Med 34:910, 1995.
"""

from functools import cache

import numpy as np
from scipy import special

TABLE_STEP = 1 / 64
TABLE_END = 12
"""Functions of the expected magnitude are tabulated up to here. Beyond it the floor is 1/(2x) and the variance 1."""
PRIOR_MARGIN = 3
"""The prior on the signal reaches this far beyond the table, so that the last entries' posteriors are not cut off."""
_TABLE_POINTS = np.arange(0, TABLE_END, TABLE_STEP)


def expected_magnitude(signal: np.ndarray) -> np.ndarray:
    """Return the Rician mean, E|x + n| = √(π/2)·e⁻ᵘ·((1 + 2u)·I₀(u) + 2u·I₁(u)), with u = x²/4."""
    u = np.square(signal) / 4
    return (np.pi / 2) ** 0.5 * ((1 + 2 * u) * special.i0e(u) + 2 * u * special.i1e(u))


_MEANS = expected_magnitude(_TABLE_POINTS)
_VARIANCES = np.interp(_TABLE_POINTS, _MEANS, 2 + _TABLE_POINTS**2 - _MEANS**2).astype(np.float32)


def magnitude_variance(mean: np.ndarray) -> np.ndarray:
    """Return the Rician variance, 2 + x² − m², for the signal x whose expected magnitude m is `mean`.

    It rises from 2 − π/2 = 0.43 in air to 1 in bright tissue.
    """
    return _VARIANCES[_table_index(mean)]


def remove_floor(mean: np.ndarray, uncertainty: float) -> np.ndarray:
    """Estimate the signal from the expected value of its magnitude.

    Inverting E|x + n| is ill conditioned below an SNR of 1 and gives zeros, which break log-linear fits. This returns
    the posterior mean under a flat prior on x ≥ 0, which is positive. It never exceeds `mean`, so values that cannot be
    magnitudes, such as negative ones, stay as they are.

    Args:
        mean: Denoised magnitudes.
        uncertainty: Their standard error.
    """
    floor = _floor_table(uncertainty)[_table_index(mean)]
    last_point = np.float32(_TABLE_POINTS[-1])
    decay_beyond_table = last_point / np.maximum(mean, last_point)
    return mean - floor * decay_beyond_table


@cache
def _floor_table(uncertainty: float) -> np.ndarray:
    """Tabulate m − E[x | m], where the denoised magnitude m is Gaussian about E|x + n| with this standard deviation."""
    signals = np.arange(0, _TABLE_POINTS[-1] + PRIOR_MARGIN, TABLE_STEP)
    z_scores = (_TABLE_POINTS[:, None] - expected_magnitude(signals)) / uncertainty
    posterior = special.softmax(-0.5 * z_scores**2, axis=1)
    return np.maximum(_TABLE_POINTS - posterior @ signals, 0).astype(np.float32)


def _table_index(mean: np.ndarray) -> np.ndarray:
    """Return the index of the nearest point of the tables."""
    return np.clip(mean / TABLE_STEP + 0.5, 0, len(_TABLE_POINTS) - 1).astype(np.intp)
