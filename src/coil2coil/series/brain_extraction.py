"""Brain extraction by thresholding and morphology.

The dark skull separates the brain from the scalp, except for thin bridges. The tissue is eroded until those break, the
parts that lie deep in the head are kept, and they are grown back.

Reference: Brummer et al., IEEE Trans Med Imaging 12:153, 1993, for the approach.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class BrainParameters:
    """The numbers of the brain extraction. They are empirical, for an adult head. Lengths are in millimetres."""

    assumed_field_of_view: float = 240.0
    """It gives the voxel size where that is unknown."""
    max_slice_spacing: float = 10.0
    """Slices that lie further apart are treated one by one."""
    working_voxel_size: float = 1.6
    """Finer voxels are subsampled towards this size, since they only cost time."""
    smoothing: float = 0.8
    """The standard deviation of the Gaussian."""
    dark_quantile: float = 0.05
    bright_quantile: float = 0.98
    head_level: float = 0.12
    """The head is brighter than this share of the way from the dark quantile to the bright one."""
    head_closing: float = 4
    deep_tissue_depth: float = 25
    """The brain's typical intensity is the median below this depth, or below half the greatest depth."""
    tissue_level: float = 0.6
    """Tissue is brighter than this share of the way from the dark quantile to that typical intensity."""
    scalp_thickness: float = 6.0
    erosion_radii: tuple[float, ...] = (2.0, 3.0, 4.0, 5.0, 6.0, 8.0)
    max_scalp_share: float = 0.002
    """The radii are tried in turn, until no more than this share of what is left lies in the scalp."""
    max_depth_weight: float = 30
    """A connected part weighs the sum of its voxels' depths below the scalp, each counted up to this."""
    min_part_weight: float = 0.15
    """Parts with this share of the heaviest one's weight are kept: in one slice, the hemispheres may lie apart."""
    regrowth_margin: float = 2
    """The core grows back by this much more than it was eroded."""
    closing_dilation: float = 7.0
    closing_erosion: float = 6.0
    """The closing fills the sulci, and leaves a margin of the difference between the two."""


PARAMETERS = BrainParameters()


def brain_mask(stack: np.ndarray, voxel_size: tuple[float, ...] | None) -> np.ndarray:
    """Find the brain in magnitude images of a head.

    Args:
        stack: (n_slices, rows, cols).
        voxel_size: In millimetres along those axes, or None if it is unknown.

    Returns:
        A bool array of the same shape.
    """
    if voxel_size is None or voxel_size[0] > PARAMETERS.max_slice_spacing:
        size = np.array(voxel_size or (PARAMETERS.assumed_field_of_view / max(stack.shape[1:]),) * 3)
        return np.concatenate([_extract(plane[None], size) for plane in stack])
    return _extract(stack, np.array(voxel_size))


def _extract(stack: np.ndarray, voxel_size: np.ndarray) -> np.ndarray:
    """Extract the brain in 3D. Erosion and dilation by a sphere are thresholds of the distance transform."""
    step = np.maximum(1, (PARAMETERS.working_voxel_size / voxel_size).astype(int))
    smooth = ndimage.gaussian_filter(stack.astype(np.float32), PARAMETERS.smoothing / voxel_size)
    smooth = smooth[:: step[0], :: step[1], :: step[2]]

    def depth(mask: np.ndarray) -> np.ndarray:
        return np.full(mask.shape, np.inf) if mask.all() else ndimage.distance_transform_edt(mask, voxel_size * step)

    def dilate(mask: np.ndarray, radius: float) -> np.ndarray:
        return depth(~mask) <= radius

    dark, bright = np.quantile(smooth, (PARAMETERS.dark_quantile, PARAMETERS.bright_quantile))
    head = _fill_holes(smooth > dark + PARAMETERS.head_level * (bright - dark))
    if not head.any():
        return np.zeros(stack.shape, bool)
    head = _fill_holes(depth(dilate(head, PARAMETERS.head_closing)) > PARAMETERS.head_closing)
    below_skin = depth(head)
    typical = np.median(smooth[below_skin >= min(PARAMETERS.deep_tissue_depth, below_skin.max() / 2)])
    tissue = smooth > dark + PARAMETERS.tissue_level * (typical - dark)

    within_tissue = depth(tissue)
    weight = np.clip(below_skin - PARAMETERS.scalp_thickness, 0, PARAMETERS.max_depth_weight)
    for radius in PARAMETERS.erosion_radii:
        core = _heaviest_parts(within_tissue > radius, weight)
        in_scalp = core & (below_skin < PARAMETERS.scalp_thickness + radius)
        if in_scalp.sum() <= PARAMETERS.max_scalp_share * core.sum():
            break

    brain = dilate(core, radius + PARAMETERS.regrowth_margin) & tissue
    brain = _fill_holes(depth(dilate(brain, PARAMETERS.closing_dilation)) > PARAMETERS.closing_erosion)
    brain &= below_skin > PARAMETERS.scalp_thickness / 2
    nearest = [np.arange(length) // factor for length, factor in zip(stack.shape, step, strict=True)]
    return brain[np.ix_(*nearest)]


def _fill_holes(mask: np.ndarray) -> np.ndarray:
    """Fill the holes slice by slice, since a slab is open at both ends."""
    return np.stack([ndimage.binary_fill_holes(plane) for plane in mask])


def _heaviest_parts(mask: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Keep the connected part with the largest sum of `weight`, and those whose sums are comparable."""
    labels, _ = ndimage.label(mask)
    mass = np.bincount(labels.ravel(), (weight * mask).ravel())
    return mask & (mass > PARAMETERS.min_part_weight * mass.max())[labels]
