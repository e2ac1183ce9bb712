"""A brain mask by thresholding and morphology (after Brummer et al., IEEE Trans Med Imaging 1993; 12:153).

The dark skull parts the brain from the scalp, but for thin bridges. Erode until they break, keep what lies deep
in the head, and grow it back.
"""

import numpy as np
from scipy import ndimage

_ASSUMED_FOV = 240.0  # mm, where the voxel size is unknown
_THICKEST = 10.0  # mm; slices further apart are taken one by one
_SCALP = 6.0  # mm; no brain lies nearer to the air
_RADII = (2.0, 3.0, 4.0, 5.0, 6.0, 8.0)  # mm
_CLOSING = 7.0  # mm


def brain_mask(stack: np.ndarray, voxel_size: tuple[float, ...] | None) -> np.ndarray:
    """Bool (slices, rows, cols) from magnitude images of a head."""
    if voxel_size is None or voxel_size[0] > _THICKEST:
        size = np.array(voxel_size or (_ASSUMED_FOV / max(stack.shape[1:]),) * 3)
        return np.concatenate([_extract(plane[None], size) for plane in stack])
    return _extract(stack, np.array(voxel_size))


def _extract(stack: np.ndarray, size: np.ndarray) -> np.ndarray:
    step = np.maximum(1, (1.6 / size).astype(int))  # finer voxels than about 1 mm only cost time
    smooth = ndimage.gaussian_filter(stack.astype(np.float32), 0.8 / size)[:: step[0], :: step[1], :: step[2]]
    size = size * step

    def depth(mask: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(mask, size) if not mask.all() else np.full(mask.shape, np.inf)

    def grown(mask: np.ndarray, radius: float) -> np.ndarray:
        return depth(~mask) <= radius

    floor, bright = np.quantile(smooth, (0.05, 0.98))
    head = _filled(smooth > floor + 0.12 * (bright - floor))
    if not head.any():
        return np.zeros(stack.shape, bool)
    head = _filled(depth(grown(head, 4)) > 4)
    below_skin = depth(head)
    typical = np.median(smooth[below_skin >= min(25, 0.5 * below_skin.max())])
    tissue = smooth > floor + 0.6 * (typical - floor)
    thickness = depth(tissue)
    for radius in _RADII:
        core = _main_parts(thickness > radius, np.clip(below_skin - _SCALP, 0, 30))
        if (core & (below_skin < _SCALP + radius)).sum() <= 0.002 * core.sum():
            break
    brain = grown(core, radius + 2) & tissue
    brain = _filled(depth(grown(brain, _CLOSING)) > _CLOSING - 1) & (below_skin > _SCALP / 2)
    return brain[np.ix_(*(np.arange(n) // s for n, s in zip(stack.shape, step, strict=True)))]


def _filled(mask: np.ndarray) -> np.ndarray:
    return np.stack([ndimage.binary_fill_holes(plane) for plane in mask])


def _main_parts(mask: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The heaviest connected part, and any that come near it: in one slice the hemispheres may lie apart."""
    labels, _ = ndimage.label(mask)
    mass = np.bincount(labels.ravel(), (weight * mask).ravel())
    return mask & (mass > 0.15 * mass.max())[labels]
