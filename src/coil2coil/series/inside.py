"""Which voxels of a slice belong to the image. The rest stay as they are, and nothing is learned from them."""

import numpy as np

BLOCK = 4
"""Noise never leaves a square of this side constant."""
MOST_CONSTANTS = 8
FILL_RATIO = 1000
"""A value this many times the next largest marks missing data."""


def inside(plane: np.ndarray) -> np.ndarray:
    """All but zero, NaN and infinity, regions of one constant value, and fill values such as 3.4e38."""
    present = np.isfinite(plane) & (plane != 0)
    rows, columns = (n // BLOCK * BLOCK for n in plane.shape)
    corners = plane[:rows:BLOCK, :columns:BLOCK]
    flat = (corners != 0) & (corners == plane[BLOCK - 1 : rows : BLOCK, BLOCK - 1 : columns : BLOCK])
    blocks = plane[:rows, :columns].reshape(len(corners), BLOCK, corners.shape[1], BLOCK).swapaxes(1, 2)[flat]
    constants, counts = np.unique(corners[flat][(blocks == blocks[:, :1, :1]).all((1, 2))], return_counts=True)
    for constant in constants[np.argsort(-counts)[:MOST_CONSTANTS]]:
        same = plane == constant
        others = np.abs(plane[present & ~same])
        by_chance = others.size and others.min() < abs(constant) < others.max()  # some tissue may have this value too
        present &= ~(same & _spread(~_spread(~same, 1), 3) if by_chance else same)
    size = np.abs(plane[present])
    if size.size and not (size >= size.max() / FILL_RATIO)[size < size.max()].any():
        present &= np.abs(plane) < size.max()
    return present


def _spread(mask: np.ndarray, steps: int) -> np.ndarray:
    mask = mask.copy()
    for view in [mask, mask.T] * steps:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return mask
