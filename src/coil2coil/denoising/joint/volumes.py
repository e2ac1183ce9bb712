"""Deciding whether volumes are denoised together, and bringing their noise to one level.

All of it is decided on a probe: one square of one slice in every volume, (n_volumes, rows, columns).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from coil2coil.denoising.joint import windows
from coil2coil.denoising.joint.loading import Loaded
from coil2coil.denoising.joint.network import Network
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.joint.store import Store

PROBE_SIDE = 112
TISSUE = 0.4
"""Tissue is what is brighter than this share of the mean intensity weighted by intensity."""
MIN_REGRESSED = 5
RIDGE = 1e-4
"""In σ². It keeps the volumes' second moment invertible when one is an exact copy."""
BLOCK_SIDE = 4
NOISE_COST = 0.3239
"""The mean of p / (p + 2) over blocks of pure noise, where 15·p is χ² distributed."""


@dataclass(frozen=True)
class Probe:
    index: int  # of the slice
    area: tuple[slice, ...]
    tissue: np.ndarray  # (rows, columns), within the area


@dataclass(frozen=True)
class Group:
    """Volumes that are denoised together, by their numbers in the series."""

    independent: np.ndarray  # those with noise of their own
    scales: np.ndarray  # the noise level of each of those, relative to the others'
    dependent: np.ndarray  # those that were computed from them, such as copies and means
    weights: np.ndarray  # (n_dependent, n_independent): how they were

    @property
    def members(self) -> np.ndarray:
        return np.concatenate([self.independent, self.dependent])

    def scale_of(self, place: int) -> float:
        """The relative noise level of the member at this place."""
        if place < len(self.scales):
            return float(self.scales[place])
        return float(np.linalg.norm(self.weights[place - len(self.scales)] * self.scales))


def place_probe(loaded: Loaded) -> Probe:
    """A slice that every volume fills well, and a square about the centre of its signal."""
    brightness = loaded.brightness
    totals = brightness.sum((1, 2), dtype=float)
    preference = (totals / totals.max()) * (1 + np.hanning(len(totals) + 2)[1:-1])
    index = int(np.argmax(loaded.coverage + 0.1 * preference))
    centres = zip(ndimage.center_of_mass(brightness[index]), brightness.shape[1:], strict=True)
    starts = [int(np.clip(centre - PROBE_SIDE / 2, 0, max(0, n - PROBE_SIDE))) for centre, n in centres]
    area = tuple(slice(start, start + PROBE_SIDE) for start in starts)
    picture = brightness[index][area]
    return Probe(index, area, picture > TISSUE * np.average(picture, weights=picture.astype(float) + 1e-300))


def noise_levels(series: Store, probe: Probe, network: Network) -> np.ndarray:
    """The network's estimate of each volume's σ, as its median over the probe's tissue. Zero if that is empty."""
    reach, levels = network.model.info.neighbours, np.zeros(len(series))
    near, middle = slice(max(0, probe.index - reach), probe.index + reach + 1), min(probe.index, reach)
    for number in range(len(series)):
        noise = network.denoise(series[number, near, *probe.area], None, only=[middle]).noise
        assert noise is not None
        known = noise[middle][probe.tissue & (noise[middle] > 0)]
        levels[number] = np.median(known) if known.size else 0
    return levels


def make_group(loaded: Loaded, probe: Probe, network: Network, parameters: Parameters) -> Group | None:
    """The volumes that have an image at the probe, if two or more of them are independent."""
    noisy, is_known = loaded.series[:, probe.index, *probe.area][:, probe.tissue], loaded.sigma is not None
    if loaded.sigma is None:
        levels = noise_levels(loaded.series, probe, network)
    else:
        levels = loaded.factors * loaded.may_join * np.median(loaded.sigma[probe.index][probe.area][probe.tissue])
        levels *= noisy.any(1)
    members = np.flatnonzero(levels > 0)
    if len(members) < 2:
        return None
    is_dependent, weights, residuals = regress_volumes(noisy[members], levels[members], parameters)
    independent = members[~is_dependent]
    if len(independent) < 2:
        return None
    scales = relative_scales(levels[independent], None if is_known else residuals, parameters)
    return Group(independent, scales, members[is_dependent], weights)


def coding_gain(volumes: np.ndarray, basis: np.ndarray, tissue: np.ndarray) -> float:
    """The share of the error in fine detail that the principal components are expected to save.

    A denoiser errs where an image has detail, as a Wiener filter does. That is counted as the mean of p / (p + 2) over
    small blocks of variance p, less what pure noise would give. The components of related volumes have detail in fewer
    blocks. Those of unrelated volumes are double exposures, and have it in more.

    Args:
        volumes: With σ = 1.
    """
    in_tissue = windows.split(tissue, BLOCK_SIDE).mean((2, 3)) > 0.4
    if not in_tissue.any():
        return 0.0
    blocks = windows.split(volumes, BLOCK_SIDE)[:, in_tissue]
    variances = (part.var((2, 3), ddof=1) for part in (blocks, np.tensordot(basis.T, blocks, 1)))
    apart, together = (np.mean(p / (p + 2)) for p in variances)
    return float((apart - together) / max(apart - NOISE_COST, 1e-3))


class Regression(NamedTuple):
    is_dependent: np.ndarray  # (n_volumes,)
    weights: np.ndarray  # (n_dependent, n_independent)
    residuals: np.ndarray | None  # the standard deviation of what the others leave of each independent volume


def regress_volumes(planes: np.ndarray, levels: np.ndarray, parameters: Parameters) -> Regression:
    """Which volumes are linear combinations of the others, noise included, given each volume's σ.

    Regressing volume t on the others leaves a variance of 1 / (C⁻¹)ₜₜ, where C is the volumes' second moment. That is
    at least σₜ² if its noise is its own. Of the volumes that fall well short, the best predicted is taken out, until
    none is left.
    """
    rows = planes.reshape(len(planes), -1)
    rows = rows[:, rows.any(0)] / levels[:, None].astype(float)
    is_dependent, spare = np.zeros(len(rows), bool), rows.shape[1] - len(rows)
    if spare < len(rows):
        return Regression(is_dependent, np.zeros((0, len(rows)), np.float32), None)
    moment = rows @ rows.T / spare + RIDGE * np.eye(len(rows))
    precision = np.linalg.inv(moment)
    while (short := np.diag(precision) * parameters.dependent_residual**2 > 1).any():
        best = np.argmax(short * np.diag(precision) / levels**2)
        is_dependent[best] = True
        precision -= np.outer(precision[best], precision[best] / precision[best, best])
    free = ~is_dependent
    weights = np.linalg.solve(moment[np.ix_(free, free)], moment[np.ix_(free, is_dependent)]).T
    weights *= levels[is_dependent, None] / levels[free]
    return Regression(is_dependent, weights.astype(np.float32), levels[free] / np.sqrt(np.diag(precision)[free]))


def relative_scales(levels: np.ndarray, residuals: np.ndarray | None, parameters: Parameters) -> np.ndarray:
    """What to divide each volume by: its σ over the median σ where that is plainly not 1.

    A volume that was divided by a chance error would make a component of its own, and on sharp scans the network's
    estimates err by up to twofold. Too high a level would erase detail, so where there are enough volumes to regress,
    their residuals must confirm it.
    """
    limit = np.log(parameters.equal_noise_ratio)
    limit /= 2 if len(levels) == 2 else 1  # two volumes each lie half their difference from the median
    ratios = np.log(levels / np.median(levels))
    differs = np.abs(ratios) > limit
    if residuals is not None and len(levels) >= MIN_REGRESSED:
        differs &= (ratios < 0) | (np.log(residuals / np.median(residuals)) > limit)
    return np.exp(ratios * differs).astype(np.float32)
