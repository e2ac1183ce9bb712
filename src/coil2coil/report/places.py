"""Where to look: the places where the residual is least like noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

SIDES = (2, 3, 5)
"""Squares, in pixels, that the residual is averaged over."""
APART = 5
"""Places closer than this many pixels, in the same slice or the next, count as one."""


@dataclass(frozen=True)
class Place:
    score: float  # in deviations of such a mean; above 0 where brightness was removed
    voxel: tuple[int, ...]  # slice, row, column


def places(before: np.ndarray, after: np.ndarray, noise: np.ndarray | float, count: int) -> list[Place]:
    """The strongest in the tissue of (n_slices, rows, columns) stacks."""
    sample = np.abs(after[:, ::3, ::3])
    bright = 0.25 * np.average(sample, weights=sample + 1e-30)
    residual = np.where(before != 0, before - after, 0) / np.maximum(noise, 1e-30, dtype=np.float32)
    tissue = (ndimage.uniform_filter(np.abs(after), (1, 7, 7)) > bright) & (before != after)
    if not tissue.any():
        return []
    residual -= ndimage.uniform_filter(residual, (1, 15, 15))  # the noise floor, which was removed on purpose
    # The noise map is only an estimate, so where the residual is stronger all around, that counts as its level.
    level = np.sqrt(np.maximum(ndimage.uniform_filter(residual**2, (1, 15, 15)), 0))
    residual /= np.maximum(level, max(float(np.median(level[tissue][::7])), 1e-30))
    found = []
    for side in SIDES:
        means = ndimage.uniform_filter(residual, (1, side, side)) * tissue
        unit = max(float(np.sqrt(np.mean(np.square(means[tissue][::3], dtype=float)))), 1e-30)
        strong = np.flatnonzero(np.abs(means) > 3 * unit)
        strong = strong[np.argsort(-np.abs(means.flat[strong]))[: 30 * count]]
        found += [Place(float(means.flat[n] / unit), tuple(map(int, np.unravel_index(n, means.shape)))) for n in strong]
    chosen: list[Place] = []
    for place in sorted(found, key=lambda one: -abs(one.score)):
        gaps = (np.abs(np.subtract(place.voxel, other.voxel)) for other in chosen)
        if len(chosen) < count and all(gap[0] > 1 or gap[1:].max() > APART for gap in gaps):
            chosen.append(place)
    return chosen
