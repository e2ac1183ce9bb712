"""Deciding which volumes are denoised together, and bringing their noise to one level.

All of it is decided on a probe: one square of one slice in every volume, (n_volumes, rows, columns).
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from coil2coil.denoising.joint import overlapping_windows
from coil2coil.denoising.joint.loading import LoadedSeries
from coil2coil.denoising.joint.network_adapter import Network
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.joint.slice_threads import MapSlices
from coil2coil.denoising.joint.volume_store import VolumeStore
from coil2coil.series.tissue import bright_tissue

PROBE_SIDE = 112
"""In pixels."""
CENTRAL_SLICE_WEIGHT = 0.1
"""The weight of being bright and central in the choice of the probe's slice, where its coverage has a weight of 1."""
MIN_REGRESSED_VOLUMES = 5
"""With fewer volumes, the residual of regressing one on the others is no estimate of its noise."""
RIDGE = 1e-4
"""Added to the diagonal of the volumes' second moment, in σ², to keep it invertible when a volume is an exact copy."""
BLOCK_SIDE = 4
"""The side in pixels of the blocks in which the coding gain measures detail."""
MIN_BLOCK_TISSUE = 0.4
"""The share of a block that must be tissue for it to count."""
HALF_COST_VARIANCE = 2
"""The variance of a block, in σ², at which it costs a half: that of detail which is as strong as the noise."""
NOISE_COST = 0.3239
"""The mean cost p / (p + 2) of blocks of pure noise, where 15·p is χ² distributed with 15 degrees of freedom."""
MIN_DETAIL_COST = 1e-3
"""The least cost of detail that is divided by, for images that have none."""


@dataclass(frozen=True)
class Probe:
    """Where the series is sampled.

    Attributes:
        index: The slice.
        area: The square's rows and columns.
        tissue: The mask of tissue within the square.
    """

    index: int
    area: tuple[slice, ...]
    tissue: np.ndarray


@dataclass(frozen=True)
class VolumeGroup:
    """The volumes that are denoised together.

    Attributes:
        independent: The numbers in the series of the volumes that have noise of their own.
        scales: The noise level of each of those, relative to the group's.
        dependent: The numbers of the volumes that were computed from them, such as copies and means.
        weights: The linear combinations that give the dependent volumes, (n_dependent, n_independent).
    """

    independent: np.ndarray
    scales: np.ndarray
    dependent: np.ndarray
    weights: np.ndarray

    @property
    def members(self) -> np.ndarray:
        return np.concatenate([self.independent, self.dependent])

    def scale_of(self, position: int) -> float:
        """Return the relative noise level of `members[position]`. For a dependent volume it is √Σ(weight·scale)²."""
        if position < len(self.scales):
            return float(self.scales[position])
        return float(np.linalg.norm(self.weights[position - len(self.scales)] * self.scales))


@dataclass(frozen=True)
class Regression:
    """The outcome of regressing each volume on the others.

    Attributes:
        is_dependent: Whether each volume is a linear combination of the others, (n_volumes,).
        weights: Those combinations, (n_dependent, n_independent).
        residual_stds: The standard deviation of what the others leave unexplained of each independent volume. It is
            None if there were too few voxels to regress.
    """

    is_dependent: np.ndarray
    weights: np.ndarray
    residual_stds: np.ndarray | None


def place_probe(series: LoadedSeries) -> Probe:
    """Choose the small region on which the volumes are compared, to decide which of them are denoised together.

    It is a square about the signal's centre of mass, in a bright, central slice that every volume fills well.
    """
    slice_sums = series.brightness.sum((1, 2), dtype=float)
    centrality = np.hanning(len(slice_sums) + 2)[1:-1]
    preference = (slice_sums / slice_sums.max()) * (1 + centrality)
    index = int(np.argmax(series.coverage + CENTRAL_SLICE_WEIGHT * preference))
    plane = series.brightness[index]
    area = []
    for centre, length in zip(ndimage.center_of_mass(plane), plane.shape, strict=True):
        start = int(np.clip(centre - PROBE_SIDE / 2, 0, max(0, length - PROBE_SIDE)))
        area.append(slice(start, start + PROBE_SIDE))
    return Probe(index, tuple(area), bright_tissue(plane[*area]))


def estimate_noise_levels(volumes: VolumeStore, probe: Probe, network: Network, map_slices: MapSlices) -> np.ndarray:
    """Return the median of the network's noise map over the probe's tissue for each volume, or 0 if it is empty."""
    n_neighbours = network.model.info.neighbours
    slab = slice(max(0, probe.index - n_neighbours), probe.index + n_neighbours + 1)
    centre = probe.index - slab.start

    def level_of(number: int) -> float:
        noise = network.noise_of_slice(volumes[number, slab, *probe.area], centre)
        in_tissue = noise[probe.tissue & (noise > 0)]
        return float(np.median(in_tissue)) if in_tissue.size else 0.0

    return np.array(list(map_slices(level_of, range(len(volumes)))))


def select_volumes(
    series: LoadedSeries, probe: Probe, network: Network, parameters: JointParameters, map_slices: MapSlices
) -> VolumeGroup | None:
    """Group the volumes that have an image at the probe. Return None unless two or more of them are independent."""
    samples = series.volumes[:, probe.index, *probe.area][:, probe.tissue]
    if series.sigma is None:
        levels = estimate_noise_levels(series.volumes, probe, network, map_slices)
    else:
        first_level = np.median(series.sigma[probe.index][probe.area][probe.tissue])
        levels = np.where(series.may_join & samples.any(1), series.sigma_ratios * first_level, 0)
    members = np.flatnonzero(levels > 0)
    if len(members) < 2:
        return None
    regression = regress_volumes(samples[members], levels[members], parameters)
    independent = members[~regression.is_dependent]
    if len(independent) < 2:
        return None
    residual_stds = regression.residual_stds if series.sigma is None else None  # A known level needs no check.
    scales = relative_scales(levels[independent], residual_stds, parameters)
    return VolumeGroup(independent, scales, members[regression.is_dependent], regression.weights)


def coding_gain(volumes: np.ndarray, basis: np.ndarray, tissue: np.ndarray) -> float:
    """Predict the share of the error in fine detail that denoising the principal components will save.

    A denoiser errs where an image has detail, as a Wiener filter does. The cost C of a set of images is therefore the
    mean of p / (p + 2) over small blocks of variance p, and the gain is

        (C(volumes) − C(components)) / (C(volumes) − C(pure noise))

    The components of related volumes have detail in fewer blocks. Those of unrelated volumes are double exposures and
    have it in more, so that the gain is negative.

    Args:
        volumes: One whitened slice, (n_volumes, rows, columns).
        basis: The principal directions as columns.
        tissue: The pixels that count, (rows, columns).
    """

    def cost(blocks: np.ndarray) -> float:
        variance = blocks.var((2, 3), ddof=1)
        return np.mean(variance / (variance + HALF_COST_VARIANCE))

    is_tissue = overlapping_windows.split(tissue, BLOCK_SIDE).mean((2, 3)) > MIN_BLOCK_TISSUE
    if not is_tissue.any():
        return 0.0
    blocks = overlapping_windows.split(volumes, BLOCK_SIDE)[:, is_tissue]
    cost_of_volumes = cost(blocks)
    cost_of_components = cost(np.tensordot(basis.T, blocks, 1))
    return float((cost_of_volumes - cost_of_components) / max(cost_of_volumes - NOISE_COST, MIN_DETAIL_COST))


def regress_volumes(samples: np.ndarray, levels: np.ndarray, parameters: JointParameters) -> Regression:
    """Find the volumes that are linear combinations of the others, noise included.

    Regressing volume t on the others leaves a variance of 1 / (C⁻¹)ₜₜ, where C is the volumes' second moment. That is
    at least σₜ² if its noise is its own. Of the volumes that fall well short, the best predicted is taken out, until
    none is left.

    Args:
        samples: The same voxels of each volume, (n_volumes, ...).
        levels: Each volume's σ, (n_volumes,).
    """
    n_volumes = len(samples)
    matrix = samples.reshape(n_volumes, -1)
    matrix = matrix[:, matrix.any(0)] / levels[:, None].astype(float)
    is_dependent = np.zeros(n_volumes, bool)
    degrees_of_freedom = matrix.shape[1] - n_volumes
    if degrees_of_freedom < n_volumes:
        return Regression(is_dependent, np.zeros((0, n_volumes), np.float32), None)
    moment = matrix @ matrix.T / degrees_of_freedom + RIDGE * np.eye(n_volumes)
    precision = np.linalg.inv(moment)
    while (is_predicted := np.diag(precision) * parameters.dependent_residual**2 > 1).any():
        best = np.argmax(is_predicted * np.diag(precision) / levels**2)
        is_dependent[best] = True
        # The Schur complement is the precision matrix of the remaining volumes.
        precision -= np.outer(precision[best], precision[best] / precision[best, best])
    is_free = ~is_dependent
    weights = np.linalg.solve(moment[np.ix_(is_free, is_free)], moment[np.ix_(is_free, is_dependent)]).T
    weights *= levels[is_dependent, None] / levels[is_free]
    residual_stds = levels[is_free] / np.sqrt(np.diag(precision)[is_free])
    return Regression(is_dependent, weights.astype(np.float32), residual_stds)


def relative_scales(levels: np.ndarray, residual_stds: np.ndarray | None, parameters: JointParameters) -> np.ndarray:
    """Return what to divide each volume by: its σ over the median σ where that clearly differs from 1, and else 1.

    A volume that was divided by a chance error would make a component of its own, and on sharp scans the network's
    estimates err by up to twofold. Too high a level would erase detail, so where there are enough volumes to regress,
    their residuals must confirm it.

    Args:
        levels: Each volume's estimated σ, (n_volumes,).
        residual_stds: `Regression.residual_stds`, or None if the levels need no confirmation.
    """
    limit = np.log(parameters.equal_noise_ratio)
    if len(levels) == 2:  # Each of two volumes lies only half their difference from the median.
        limit /= 2
    log_ratios = np.log(levels / np.median(levels))
    differs = np.abs(log_ratios) > limit
    if residual_stds is not None and len(levels) >= MIN_REGRESSED_VOLUMES:
        is_confirmed = np.log(residual_stds / np.median(residual_stds)) > limit
        differs &= (log_ratios < 0) | is_confirmed
    return np.exp(np.where(differs, log_ratios, 0)).astype(np.float32)
