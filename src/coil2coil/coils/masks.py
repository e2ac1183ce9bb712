"""Where the tissue is, and where the null space holds more than noise."""

import numpy as np
from scipy import ndimage, special

from coil2coil.coils.fourier import total_power
from coil2coil.coils.sense import Unfolding, inner

# Tests of the null space: a window's width, the energy over noise that is tolerated, and the chance of a false alarm.
HARMFUL = ((3, 2.6, 1e-5), (9, 1.3, 1e-3))  # to a pair; the null space of real brains sits between 1.0 and 1.4
LIKELY = ((1, 1.05, 1e-5), (3, 1.05, 1e-5), (9, 1.1, 1e-4))
CERTAIN = ((1, 1.05, 1e-9), (3, 1.05, 1e-8), (9, 1.1, 1e-7))
_FAINTEST = 0.06  # of the bright tissue: below it lie ghosts and ringing


def object_mask(image: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The voxels of `image` (rows, cols) that hold tissue, given its complex noise variance."""
    energy = np.abs(image).astype(float) ** 2
    snr = np.divide(energy, variance, out=np.zeros_like(energy), where=variance > 0)
    local = ndimage.gaussian_filter(np.minimum(snr, 6), 1.5)  # 1 in air; capped, or bright edges would spread into it
    mask = local > 2.5
    if mask.any():
        bright = energy > _FAINTEST**2 * np.quantile(energy[mask], 0.95)
        mask &= local > np.interp(
            np.median(snr[mask]), (6, 12, 150), (2.5, 3.1, 4)
        )  # stricter where it can afford to be
        mask &= ndimage.uniform_filter(bright.astype(np.float32), 3) > 0.5
    smallest = max(30, mask.size // 2000)
    mask = _without_specks(ndimage.binary_opening(mask), smallest)
    return ~_without_specks(~mask, smallest) & (energy > 1e-8 * variance)


def leaking(unfolding: Unfolding) -> np.ndarray:
    """Where ghosts, flow or wrapped anatomy reach the null space: (rows, cols) bool."""
    return unfolding.tile(ndimage.binary_dilation(np.max(excesses(unfolding, HARMFUL), 0) > 1))


def excesses(unfolding: Unfolding, tests: tuple[tuple[int, float, float], ...]) -> list[np.ndarray]:
    """For each test, the folded null space's energy over the most that passes for noise."""
    energy, area, found = unfolding.null_energy.astype(float), _correlation_area(unfolding), []
    for width, tolerated, chance in tests:
        freedom = max(width**2 / area, 1) * unfolding.n_null
        found.append(
            ndimage.uniform_filter(energy, width) * freedom / tolerated / special.gammainccinv(freedom, chance)
        )
    return found


def _correlation_area(unfolding: Unfolding) -> float:
    """How many voxels share one independent noise sample: above 1 where k-space was padded or filtered."""
    length = np.sqrt(total_power(unfolding.residual[:, 1:]))
    unit = unfolding.residual[:, 1:] * (1 / np.maximum(length, np.finfo(np.float32).tiny))
    neighbours = inner(unit[:, 1:], unit[:, :-1]), inner(unit[:, :, 1:], unit[:, :, :-1])
    return float(np.prod([1 + 2.4 * abs(overlap.mean()) ** 2 for overlap in neighbours]))


def _without_specks(mask: np.ndarray, smallest: int) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    return mask & (np.bincount(labels.ravel()) >= smallest)[labels]
