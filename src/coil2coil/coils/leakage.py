"""Detecting signal that leaks into the coils' null space, as ghosts, flow and wrapped anatomy do.

Under noise alone, the null space's energy summed over N independent complex samples follows a gamma distribution of
the shape N. A leak is declared where the mean over a window exceeds an upper quantile of that distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from coil2coil.coils.fourier import sum_of_squares
from coil2coil.coils.sense import Unfolding, coil_inner_product


@dataclass(frozen=True)
class LeakTest:
    """One test of the null space's local energy. The values below are empirical.

    Attributes:
        window: The side of the square over which the energy is averaged, in voxels.
        tolerated_energy: The multiple of the noise variance that still counts as no leak.
        false_alarm_rate: The chance that noise of the tolerated energy fails the test, in one voxel.
    """

    window: int
    tolerated_energy: float
    false_alarm_rate: float


HARMFUL_LEAK = (LeakTest(3, 2.6, 1e-5), LeakTest(9, 1.3, 1e-3))
"""A leak that would spoil a training pair or a score. The median energy was 1.0 to 1.4 in four real brains."""
LIKELY_LEAK = (LeakTest(1, 1.05, 1e-5), LeakTest(3, 1.05, 1e-5), LeakTest(9, 1.1, 1e-4))
"""Any leak, however small."""
CERTAIN_LEAK = (LeakTest(1, 1.05, 1e-9), LeakTest(3, 1.05, 1e-8), LeakTest(9, 1.1, 1e-7))
"""The same, with hardly any false alarm in a whole volume."""
CORRELATION_AREA_SLOPE = 2.4
"""Along one axis, 1 + Σ|ρ(lag)|² voxels share a noise sample. The nearest lags give 2|ρ(1)|²; the rest is empirical."""


def leak_mask(unfolding: Unfolding) -> np.ndarray:
    """Find the voxels with a harmful leak, their neighbours, and the aliases of both: (rows, cols) bool."""
    return unfolding.tile(ndimage.binary_dilation(leak_ratio(unfolding, HARMFUL_LEAK) > 1))


def leak_ratio(unfolding: Unfolding, tests: Sequence[LeakTest]) -> np.ndarray:
    """Divide the null space's local energy by the most that passes for noise, and take the largest over the tests.

    A window of w × w voxels holds N = n_null · w² / (correlation area) independent samples. Its limit is
    tolerated_energy · Q⁻¹(N, false_alarm_rate) / N, where Q is the regularised upper incomplete gamma function.

    Returns:
        (folded rows, cols). A value above 1 is a leak.
    """
    energy = unfolding.null_energy.astype(float)
    area = _correlation_area(unfolding)
    ratios = []
    for test in tests:
        n_independent = max(test.window**2 / area, 1) * unfolding.n_null
        total = ndimage.uniform_filter(energy, test.window) * n_independent
        ratios.append(total / test.tolerated_energy / special.gammainccinv(n_independent, test.false_alarm_rate))
    return np.max(ratios, 0)


def _correlation_area(unfolding: Unfolding) -> float:
    """Estimate how many voxels share one independent noise sample, which exceeds 1 if k-space was padded or filtered.

    This is the product over both axes of 1 + `CORRELATION_AREA_SLOPE` · |ρ|², where ρ is the correlation of neighbours
    in the null space. Each voxel's coil vector is scaled to unit length first, so that strong leaks do not dominate ρ.
    """
    residual = unfolding.residual[:, 1:]
    unit = residual * (1 / np.maximum(np.sqrt(sum_of_squares(residual)), np.finfo(np.float32).tiny))
    along_rows = coil_inner_product(unit[:, 1:], unit[:, :-1]).mean()
    along_cols = coil_inner_product(unit[:, :, 1:], unit[:, :, :-1]).mean()
    return float(np.prod([1 + CORRELATION_AREA_SLOPE * abs(rho) ** 2 for rho in (along_rows, along_cols)]))
