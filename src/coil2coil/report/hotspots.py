"""Finding hotspots: the places in tissue where the residual is least like noise, as it is at a weakened lesion."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

SPOT_WIDTHS = (2, 3, 5)
"""The sides, in pixels, of the squares over which the residual is averaged. They match lesions of these sizes."""
BACKGROUND_WIDTH = 15
"""The side, in pixels, of the square that gives the residual's local mean and its local RMS."""
TISSUE_WIDTH = 7
"""The side, in pixels, of the square over which the image is averaged before it is thresholded."""
DIM_TISSUE_FRACTION = 0.25
"""The search covers what is brighter than this fraction of the intensity-weighted mean, so dark lesions count too."""
MIN_SCORE = 3
"""A spot that scores fewer standard deviations than this is never listed."""
MIN_SEPARATION = 5
"""Spots within this many pixels of each other, in the same slice or the next, count as one."""
CANDIDATES_PER_HOTSPOT = 30
"""Neighbouring pixels score alike, so this many are considered at each width for every hotspot that is wanted."""
MEAN_STRIDE = 3
MEDIAN_STRIDE = 7
"""Means and medians over the whole volume are taken from every nth value, to save time."""
SLAB_VOXELS = 2**17
"""Slices are filtered in slabs of about this size, which stay in the processor's cache."""
TINY = 1e-30
"""Stands in for a divisor of zero."""


@dataclass(frozen=True)
class Hotspot:
    """A hotspot of the residual."""

    score: float  # z, in standard deviations; positive where brightness was removed
    voxel: tuple[int, ...]  # (slice, row, column)


@dataclass(frozen=True)
class _Slab:
    """A few consecutive slices of the residual, each array (n_slices, rows, columns)."""

    residual: np.ndarray  # in units of σ, less its local mean
    local_rms: np.ndarray  # of that
    tissue: np.ndarray  # where the search looks


def find_hotspots(
    before: np.ndarray,
    after: np.ndarray,
    noise: np.ndarray | float,
    count: int,
    parallel_map: Callable[..., Iterable[Any]] = map,
) -> list[Hotspot]:
    """Find the strongest hotspots of the residual, with a matched filter for small squares.

    1. The residual is put in units of the noise, r = (before - after) / σ, and its local mean is subtracted. That mean
       is the Rician noise floor, which was removed on purpose.
    2. r is divided by its local RMS, or by the median of that RMS in tissue if this is larger. σ is only an estimate,
       and a region where the residual is stronger throughout is no hotspot.
    3. For each of `SPOT_WIDTHS`, r is averaged over squares in plane. The score z is that mean over its own RMS in
       tissue, which allows for correlated noise.
    4. The largest |z| are listed, leaving out any that lie next to a larger one.

    Args:
        before: The input, (n_slices, rows, columns), with zeros outside the image.
        after: The denoised image, of the same shape.
        noise: σ, as one number or as a map of the same shape.
        count: The largest number of hotspots to return.
        parallel_map: Works like `map`. An executor's spreads the work over its threads.

    Returns:
        The hotspots, strongest first.
    """
    sigma = np.broadcast_to(np.float32(noise), before.shape)
    sample = np.abs(after[:, ::MEAN_STRIDE, ::MEAN_STRIDE], dtype=np.float64)
    threshold = DIM_TISSUE_FRACTION * float(np.average(sample, weights=sample + TINY))
    thickness = max(1, SLAB_VOXELS // before[0].size)
    ranges = [slice(start, start + thickness) for start in range(0, len(before), thickness)]
    slabs = list(parallel_map(lambda part: _detrend(before[part], after[part], sigma[part], threshold), ranges))

    tissue = [slab.tissue for slab in slabs]
    rms_sample = _every_nth((slab.local_rms[slab.tissue] for slab in slabs), MEDIAN_STRIDE)
    if not rms_sample.size:
        return []
    typical_rms = max(float(np.median(rms_sample)), TINY)

    # Each slab is let go once it has been averaged, so that the means can take its memory.
    unaveraged = (slabs.pop(0) for _ in ranges)
    means_by_slab = list(parallel_map(lambda slab: _spot_means(slab, typical_rms), unaveraged))
    means_by_width = zip(*means_by_slab, strict=True)
    n_candidates = CANDIDATES_PER_HOTSPOT * count
    candidates = parallel_map(lambda means: _candidates(means, tissue, n_candidates), means_by_width)
    return _strongest_apart(list(chain.from_iterable(candidates)), count)


def box_mean(stack: np.ndarray, width: int) -> np.ndarray:
    """Average each slice of (n_slices, rows, columns) over squares of `width` pixels, mirroring it at its edges.

    This equals `scipy.ndimage.uniform_filter(stack, (1, width, width))` up to rounding. It adds whole shifted arrays,
    which is several times as fast as SciPy's loop over lines, and the search is most of what a report costs.
    """
    margins = (width // 2, (width - 1) // 2)
    padded = np.pad(stack / np.float32(width**2), ((0, 0), margins, margins), mode="symmetric")
    flat = padded.ravel()
    along_rows = _window_sums(flat, width, stride=1)
    sums = _window_sums(along_rows, width, stride=padded.shape[2])
    flat[: sums.size] = sums  # Each sum lies at its square's first corner.
    return flat.reshape(padded.shape)[:, : stack.shape[1], : stack.shape[2]]


def _window_sums(values: np.ndarray, width: int, stride: int) -> np.ndarray:
    """Return s[i] = Σ values[i + k × stride] over 0 ≤ k < `width`, for every i whose window fits in the 1D array.

    The window is doubled, and extended by one where needed, so this takes at most 2 log₂(width) additions.
    """
    if width == 1:
        return values
    if width % 2:
        return _window_sums(values, width - 1, stride)[:-stride] + values[(width - 1) * stride :]
    halves = _window_sums(values, width // 2, stride)
    shift = width // 2 * stride
    return halves[:-shift] + halves[shift:]


def _detrend(before: np.ndarray, after: np.ndarray, sigma: np.ndarray, threshold: float) -> _Slab:
    """Put one slab's residual in units of σ, subtract its local mean, and measure its local RMS.

    Tissue is what is brighter than `threshold` and was changed by the denoiser.
    """
    tissue = (box_mean(np.abs(after), TISSUE_WIDTH) > threshold) & (before != after)
    residual = np.where(before != 0, before - after, 0) / np.maximum(sigma, TINY)
    residual -= box_mean(residual, BACKGROUND_WIDTH)
    local_rms = np.sqrt(box_mean(np.square(residual), BACKGROUND_WIDTH))
    return _Slab(residual, local_rms, tissue)


def _spot_means(slab: _Slab, typical_rms: float) -> list[np.ndarray]:
    """Return, for each of `SPOT_WIDTHS`, the mean of the normalised residual around each tissue voxel of the slab."""
    normalised = slab.residual / np.maximum(slab.local_rms, typical_rms)
    return [box_mean(normalised, width)[slab.tissue] for width in SPOT_WIDTHS]


def _candidates(means: Sequence[np.ndarray], tissue: Sequence[np.ndarray], count: int) -> list[Hotspot]:
    """Return up to `count` voxels with the largest scores |z|, of those above `MIN_SCORE`, with the strongest first.

    z is the residual's mean over a square around the voxel, divided by the RMS of all such means in tissue.

    Args:
        means: For each slab of slices, that mean at each of its tissue voxels, (n_tissue_voxels,).
        tissue: For each slab, where those voxels lie, (n_slices, rows, columns).
    """
    mean_square = np.mean(np.square(_every_nth(means, MEAN_STRIDE), dtype=float))
    std = max(float(np.sqrt(mean_square)), TINY)
    scores_by_slab = []
    voxels_by_slab = []
    first_slice = 0
    for values, mask in zip(means, tissue, strict=True):
        strong = np.flatnonzero(np.abs(values) > MIN_SCORE * std)
        slices, rows, columns = np.unravel_index(np.flatnonzero(mask)[strong], mask.shape)
        scores_by_slab.append(values[strong] / std)
        voxels_by_slab.append(np.column_stack([first_slice + slices, rows, columns]))
        first_slice += len(mask)
    scores = np.concatenate(scores_by_slab)
    voxels = np.concatenate(voxels_by_slab)
    return [Hotspot(float(scores[n]), tuple(voxels[n].tolist())) for n in np.argsort(-np.abs(scores))[:count]]


def _every_nth(parts: Iterable[np.ndarray], n: int) -> np.ndarray:
    """Return `np.concatenate(parts)[::n]` without making the whole concatenation."""
    samples = []
    n_passed = 0
    for part in parts:
        samples.append(part[-n_passed % n :: n].copy())
        n_passed += len(part)
    return np.concatenate(samples)


def _strongest_apart(candidates: list[Hotspot], count: int) -> list[Hotspot]:
    """Pick up to `count` candidates by non-maximum suppression: strongest first, and none next to an earlier pick."""
    chosen: list[Hotspot] = []
    for candidate in sorted(candidates, key=lambda one: -abs(one.score)):
        if len(chosen) < count and not any(_are_neighbours(candidate, other) for other in chosen):
            chosen.append(candidate)
    return chosen


def _are_neighbours(one: Hotspot, other: Hotspot) -> bool:
    slices, rows, columns = np.abs(np.subtract(one.voxel, other.voxel))
    return bool(slices <= 1 and max(rows, columns) <= MIN_SEPARATION)
