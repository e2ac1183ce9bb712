"""From repeated acquisitions to pairs of an input and a reference with the same signal and independent noise.

Each repeat is an input exactly as it was acquired. Its reference is the mean of the others, brought to its intensity
scale and position. Whatever then still differs by more than noise is left out: single regions, or a whole repeat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import ndimage

from coil2coil.denoising.neighbours import usable_neighbours
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.evaluation.repeats.motion import MAD_TO_SIGMA, Motion, estimate_motion
from coil2coil.series.geometry import VoxelSize
from coil2coil.series.smoothing import weighted_smooth
from coil2coil.series.valid_mask import valid_mask


@dataclass(frozen=True)
class MatchingThresholds:
    """The numbers that tell tissue from air, and change from noise, all empirical. Lengths are in pixels."""

    tissue_smoothing: float = 1.5
    """The standard deviation of the Gaussian that smooths the image before it is thresholded."""
    floor_percentile: float = 2
    """This percentile of the smoothed image is its darkest region."""
    tissue_level: float = 0.12
    """Tissue is brighter than this share of the mean intensity weighted by intensity."""
    tissue_sigmas: float = 1.5
    """It also lies this many standard deviations above the darkest region, which in air is the noise floor."""
    certain_tissue_level: float = 0.6
    """Above this share it is tissue in any case, as in an image with no air in view."""
    ratio_smoothing: float = 2
    """The standard deviation of the Gaussian that smooths two repeats before their ratio is taken."""
    noise_width: float = 8.0
    """The standard deviation of the Gaussian over which the local noise level is measured."""
    clip_sigmas: float = 2.5
    """Larger differences count as this large towards the local noise level."""
    change_widths: tuple[float, ...] = (1.0, 3.0)
    """Changes are looked for after smoothing the difference with each of these Gaussians."""
    change_sigmas: float = 4.0
    """Noise alone passes this in 6 of 100,000 voxels, so leaving those out hardly couples input and reference."""
    energy_window: int = 5
    energy_ratio: float = 3.0
    """The most that the difference's energy in that square window may be of its usual value."""
    lag: int = 6
    """Noise is uncorrelated over this distance, even after fourfold zero-filling. Anatomy is not."""
    max_correlation: float = 0.2
    """Two repeats whose difference correlates by more than this over `lag` show different things."""
    copy_tolerance: float = 1e-5
    copy_share: float = 0.5
    """Two images that agree to that relative tolerance in this share of the tissue have the same noise."""
    min_usable_share: float = 0.4
    """Of the tissue. Two repeats that agree on less have moved too much."""
    min_voxels: int = 500


THRESHOLDS = MatchingThresholds()


class Mismatch(StrEnum):
    """Why a volume is no repeat of another."""

    NO_TISSUE = "it shows too little tissue"
    COPY = "it is a copy, with the same noise"
    CHANGED = "no other volume shows the same with new noise: it has moved, or has another contrast"


@dataclass(frozen=True)
class RepeatPair:
    """One repeat and what it is compared with. Arrays are (n_slices, rows, columns).

    Attributes:
        input: The repeat as it was acquired.
        reference: The mean of the others, at the input's intensity scale and position. It keeps their noise floor.
        mask: The tissue in which the two differ by noise alone.
        noise_ratio: The reference's noise variance over the input's, about 1 / (n_repeats − 1).
    """

    input: np.ndarray
    reference: np.ndarray
    mask: np.ndarray
    noise_ratio: float


@dataclass(frozen=True)
class MatchedRepeats:
    """Volumes that proved to be repeats of each other.

    Attributes:
        members: Their places among the candidates.
        pairs: One for each member.
        voxel_size: From slice to slice, row to row and column to column, in mm, if the slices are evenly spaced.
        motion_voxels: The largest mean distance by which a member had moved from the first.
        changed_share: The share of the tissue that was left out because it had moved or changed.
    """

    members: tuple[int, ...]
    pairs: tuple[RepeatPair, ...]
    voxel_size: VoxelSize | None
    motion_voxels: float
    changed_share: float


@dataclass(frozen=True)
class _Aligned:
    """A repeat, and the same at the first one's intensity scale and position."""

    source: np.ndarray
    image: np.ndarray
    intensity_ratio: float  # of `source` to the first repeat
    motion: Motion
    valid: np.ndarray  # the voxels of `image` that were measured in both, and lie clear of masked regions
    own_valid: np.ndarray  # the same for `source` alone


def match_repeats(
    volumes: Sequence[np.ndarray], voxel_size: VoxelSize | None
) -> tuple[list[MatchedRepeats], dict[int, Mismatch]]:
    """Sort candidates, each (n_slices, rows, columns), into sets of true repeats.

    The first candidate collects all that agree with it, then the first of the rest, and so on.

    Returns:
        The sets, and why each remaining candidate belongs to none.
    """
    sets = []
    left_out = {}
    waiting = list(range(len(volumes)))
    while waiting:
        first, *others = waiting
        fixed = _prepare_for_alignment(volumes[first])
        tissue = _tissue_above_floor(fixed.image, fixed.valid)
        if tissue.sum() < THRESHOLDS.min_voxels:
            left_out[first] = Mismatch.NO_TISSUE
            waiting = others
            continue
        members = {first: fixed}
        waiting = []
        for index in others:
            if any(_is_copy(member.source, volumes[index], tissue) for member in members.values()):
                left_out[index] = Mismatch.COPY
            elif aligned := _align(fixed, volumes[index], tissue, across_slices=bool(usable_neighbours(voxel_size, 1))):
                members[index] = aligned
            else:
                waiting.append(index)
        if len(members) > 1:
            sets.append(_pair_up(members, tissue, voxel_size))
        else:
            left_out[first] = Mismatch.CHANGED
    return sets, left_out


def _prepare_for_alignment(volume: np.ndarray) -> _Aligned:
    """Prepare a volume for alignment: find its valid voxels, and replace the values that would ring when shifted."""
    valid = np.stack([valid_mask(plane) for plane in volume])
    # Lone zeros are rounded noise. Regions of them take the nearest value, since a shift would ring beside a step.
    masked = ndimage.binary_opening(~valid, np.ones((1, 2, 2))) | (~valid & (volume != 0))
    clear = ~ndimage.binary_dilation(masked, np.ones((1, 3, 3)))
    limit = np.abs(volume[valid]).max(initial=0)  # clipping tames fill values such as 3.4e38
    image = np.clip(np.nan_to_num(volume), -limit, limit)
    if (empty := masked & (image == 0)).any() and not empty.all():
        image = image[tuple(ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True))]
    return _Aligned(volume, image, 1.0, Motion.none(), clear, clear)


def _tissue_above_floor(image: np.ndarray, valid: np.ndarray, sigma: float = 0.0) -> np.ndarray:
    """The valid voxels that stand out of the air. `sigma` is the noise's standard deviation, where it is known."""
    smooth = ndimage.gaussian_filter(image, THRESHOLDS.tissue_smoothing, axes=(1, 2))
    _, scale = offset_and_scale(image, "scale")
    above_floor = 0.0
    if valid.any():
        above_floor = np.percentile(smooth[valid], THRESHOLDS.floor_percentile) + THRESHOLDS.tissue_sigmas * sigma
    threshold = np.clip(above_floor, THRESHOLDS.tissue_level * scale, THRESHOLDS.certain_tissue_level * scale)
    return valid & (smooth > threshold)


def _is_copy(one: np.ndarray, other: np.ndarray, tissue: np.ndarray) -> bool:
    """Whether the two are equal but for a scale factor, as when one scan was exported twice."""
    ratio = np.divide(other[tissue], one[tissue], out=np.zeros(tissue.sum()), where=one[tissue] != 0)
    factor = np.nanmedian(ratio)
    return bool(factor and np.mean(np.isclose(ratio, factor, rtol=THRESHOLDS.copy_tolerance)) > THRESHOLDS.copy_share)


def _align(fixed: _Aligned, volume: np.ndarray, tissue: np.ndarray, *, across_slices: bool) -> _Aligned | None:
    """Bring a volume to the position and the intensity scale of `fixed`. Returns None if it is no repeat of it.

    A repeat shares enough of the tissue, and its difference from `fixed` looks like noise, both locally and in its
    correlation over a distance.
    """
    own = _prepare_for_alignment(volume)
    shared = tissue & own.valid
    if shared.sum() < THRESHOLDS.min_usable_share * tissue.sum():
        return None
    _, scale = offset_and_scale(fixed.image, "scale")  # the fit works in single precision
    rough = own.image / np.float32(own.image[shared].mean() / fixed.image[shared].mean() * scale)
    with_edges = ndimage.binary_dilation(shared) & own.valid & fixed.valid
    motion = estimate_motion(fixed.image / scale, rough, with_edges, across_slices=across_slices)
    image = motion.undo(own.image)
    valid = fixed.valid & motion.undo(own.valid)
    if (shared := tissue & valid).sum() < THRESHOLDS.min_usable_share * tissue.sum():
        return None
    intensity_ratio = _intensity_ratio(image, fixed.image, shared)
    difference = _standardised(image / intensity_ratio - fixed.image, shared)
    unchanged = _unchanged(difference, shared)
    if unchanged.sum() < THRESHOLDS.min_usable_share * tissue.sum():
        return None
    if _long_range_correlation(difference, unchanged) > THRESHOLDS.max_correlation:
        return None
    return _Aligned(volume, image / intensity_ratio, intensity_ratio, motion, valid, own.valid)


def _intensity_ratio(image: np.ndarray, fixed: np.ndarray, mask: np.ndarray) -> float:
    """Return the median of `image` / `fixed` in the mask, after smoothing both. A median ignores local changes."""
    own = ndimage.gaussian_filter(image, THRESHOLDS.ratio_smoothing, axes=(1, 2))[mask]
    other = ndimage.gaussian_filter(fixed, THRESHOLDS.ratio_smoothing, axes=(1, 2))[mask]
    return float(np.median(own / other))


def _pair_up(members: dict[int, _Aligned], tissue: np.ndarray, voxel_size: VoxelSize | None) -> MatchedRepeats:
    """Give each member the mean of the others as its reference, at the member's own position and intensity scale."""
    total = np.sum([member.image for member in members.values()], axis=0)
    valid = np.all([member.valid for member in members.values()], axis=0)
    pairs = []
    n_tissue = 0
    noise_ratios = _noise_ratios([member.motion for member in members.values()], tissue & valid)
    for member, noise_ratio in zip(members.values(), noise_ratios, strict=True):
        reference = member.motion.apply(
            (total - member.image) * np.float32(member.intensity_ratio / (len(members) - 1))
        )
        measured = member.motion.apply(valid) & member.own_valid
        difference = np.where(measured, member.source - reference, 0)
        # The mean of all repeats is independent of their differences, so it may choose the voxels.
        mean = reference + difference / len(members)
        sigma = MAD_TO_SIGMA * np.median(np.abs(difference[tissue & measured])) * np.sqrt(1 - 1 / len(members))
        own_tissue = _tissue_above_floor(mean, measured, sigma)
        n_tissue += int(own_tissue.sum())
        mask = _unchanged(_standardised(difference, own_tissue), own_tissue)
        pairs.append(RepeatPair(member.source, reference, mask, noise_ratio))
    motion = max(member.motion.mean_distance(tissue) for member in members.values())
    changed = 1 - sum(int(pair.mask.sum()) for pair in pairs) / max(n_tissue, 1)
    return MatchedRepeats(tuple(members), tuple(pairs), voxel_size, motion, changed)


def _noise_ratios(motions: Sequence[Motion], mask: np.ndarray) -> list[float]:
    """Measure each reference's noise variance over its input's, by aligning and averaging generated noise alike.

    The mean of n − 1 repeats has 1 / (n − 1) of the variance. A Fourier shift of a line of N voxels by half a voxel
    takes off another 1 / N of it, which matters for a shift across a stack of few slices.
    """

    def probe(number: int) -> np.ndarray:
        return np.random.default_rng(number).standard_normal(mask.shape, np.float32)

    still = sum(probe(number) for number in range(len(motions)))
    aligned = sum(motion.undo(probe(number)) for number, motion in enumerate(motions))
    ratios = []
    for number, motion in enumerate(motions):
        own = probe(number)
        where = motion.apply(mask)
        moved = motion.apply(aligned - motion.undo(own))
        unmoved = still - own
        ratios.append(float(moved[where].var() / unmoved[where].var()) / (len(motions) - 1))
    return ratios


def _local_sigma(difference: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Estimate the local standard deviation of a difference d as √(π/2) · mean|d|, with a Gaussian mean in each slice.

    |d| is clipped at a multiple of the estimate so far, so that real changes do not count as noise. That estimate
    starts from the median of |d| in the mask, and is refined twice.
    """
    size = np.abs(difference)
    widths = (0, THRESHOLDS.noise_width, THRESHOLDS.noise_width)
    sigma = np.asarray(MAD_TO_SIGMA * np.median(size[mask]) or size[mask].mean(), np.float32)
    for _ in range(2):
        sigma = weighted_smooth(np.minimum(size, THRESHOLDS.clip_sigmas * sigma), mask, widths) * np.sqrt(np.pi / 2)
    return sigma


def _standardised(difference: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The difference over its local standard deviation, and zero outside the mask."""
    sigma = _local_sigma(difference, mask)
    return np.divide(difference, sigma, out=np.zeros(mask.shape, np.float32), where=mask & (sigma > 0))


def _unchanged(difference: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Find the voxels of the mask where a difference, in units of its noise, looks like noise alone.

    A voxel is left out, with its neighbours in the slice, if the local mean or the local energy is too large. The local
    means are measured against their own standard deviation, so that spatially correlated noise passes too.
    """
    changed = ndimage.uniform_filter(difference**2, THRESHOLDS.energy_window, axes=(1, 2)) > THRESHOLDS.energy_ratio
    for width in THRESHOLDS.change_widths:
        size = np.abs(ndimage.gaussian_filter(difference, width, axes=(1, 2)))
        changed |= size > THRESHOLDS.change_sigmas * MAD_TO_SIGMA * np.median(size[mask])
    return mask & ~ndimage.binary_dilation(changed, np.ones((1, 3, 3)))


def _long_range_correlation(difference: np.ndarray, mask: np.ndarray) -> float:
    """The autocorrelation of a difference at `MatchingThresholds.lag`, averaged over the two axes of the slices."""
    values, lag = np.where(mask, difference, 0), THRESHOLDS.lag
    products = np.sum(values[:, lag:] * values[:, :-lag]) + np.sum(values[..., lag:] * values[..., :-lag])
    n_products = np.sum(mask[:, lag:] & mask[:, :-lag]) + np.sum(mask[..., lag:] & mask[..., :-lag])
    return float(products / max(n_products, 1) / np.mean(values[mask] ** 2))
