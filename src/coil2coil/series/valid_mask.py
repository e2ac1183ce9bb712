"""The mask of a slice's valid pixels, which hold measured data and not padding, masking or a fill value.

Invalid pixels pass through the denoiser unchanged, and no noise level is estimated from them.
"""

import numpy as np

BLOCK_SIDE = 4
"""Noise never leaves a square of this many pixels a side constant, so such a square was filled in."""
MAX_CONSTANTS = 8
"""Only this many of the most frequent constant values are masked, which bounds the time that a slice can take."""
FILL_RATIO = 1000
"""The largest value marks missing data if it is more than this many times the next largest."""
EROSION_PIXELS, DILATION_PIXELS = 1, 3
"""Erosion removes tissue pixels that equal a constant by chance. Dilation then restores the real regions' rims."""


def valid_mask(plane: np.ndarray) -> np.ndarray:
    """Return a mask of the pixels that hold measured data.

    It leaves out zero, NaN and infinity; regions of one constant value, which defacing and padding leave behind; and
    fill values such as 3.4e38.

    Args:
        plane: One real or complex slice, (rows, columns).
    """
    valid = np.isfinite(plane) & (plane != 0)
    for constant in _block_constants(plane):
        filled = plane == constant
        others = np.abs(plane[valid & ~filled])
        may_occur_in_tissue = others.size and others.min() < abs(constant) < others.max()
        if may_occur_in_tissue:
            eroded = ~_dilate(~filled, EROSION_PIXELS)
            filled &= _dilate(eroded, DILATION_PIXELS)
        valid &= ~filled

    magnitudes = np.abs(plane[valid])
    if magnitudes.size:
        largest = magnitudes.max()
        is_comparable = (magnitudes >= largest / FILL_RATIO) & (magnitudes < largest)
        if not is_comparable.any():
            valid &= np.abs(plane) < largest
    return valid


def _block_constants(plane: np.ndarray) -> np.ndarray:
    """Find the non-zero values that fill a whole block of the slice, with the most frequent first."""
    n_down, n_across = plane.shape[0] // BLOCK_SIDE, plane.shape[1] // BLOCK_SIDE
    cropped = plane[: n_down * BLOCK_SIDE, : n_across * BLOCK_SIDE]
    blocks = cropped.reshape(n_down, BLOCK_SIDE, n_across, BLOCK_SIDE).swapaxes(1, 2)
    # Comparing two corners first rules out nearly every block at little cost.
    first_corners, last_corners = blocks[..., 0, 0], blocks[..., -1, -1]
    candidates = blocks[(first_corners != 0) & (first_corners == last_corners)]
    found = candidates[(candidates == candidates[:, :1, :1]).all(axis=(1, 2)), 0, 0]
    if not found.size:
        return found
    constants, counts = np.unique(found, return_counts=True)
    return constants[np.argsort(-counts)[:MAX_CONSTANTS]]


def _dilate(mask: np.ndarray, n_pixels: int) -> np.ndarray:
    """Dilate a 2D mask with a square of side 2·n_pixels + 1. This spares a small job the import of SciPy."""
    mask = mask.copy()
    for view in [mask, mask.T] * n_pixels:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return mask
