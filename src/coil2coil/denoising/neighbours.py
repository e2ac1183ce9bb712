"""How neighbouring slices reach a network, in training and in use."""

import numpy as np

WIDEST_SPACING = 8.0
"""Slices further apart than this, in mm, are unrelated."""
THIN_SPACING = 1.3
"""Slices are thin if their spacing is at most this many times the longer side of a pixel."""


def usable_neighbours(voxel_size: tuple[float, ...] | None, neighbours: int) -> int:
    """How many slices on each side may be drawn on. `voxel_size` starts with the slice spacing."""
    return neighbours if voxel_size is not None and 0 < voxel_size[0] <= WIDEST_SPACING else 0


def are_thin(voxel_size: tuple[float, ...] | None) -> bool:
    """Whether adjacent slices are about as alike as adjacent rows. `voxel_size` starts with the slice spacing."""
    return voxel_size is not None and voxel_size[0] <= THIN_SPACING * max(voxel_size[1:])


def with_neighbours(stack: np.ndarray, index: int, neighbours: int, reach: int) -> np.ndarray:
    """Slice `index` amid its neighbours, (2·neighbours + 1, rows, columns). Absent and unrelated ones are zero."""
    first, last = max(0, index - reach), min(len(stack), index + reach + 1)
    window = np.zeros((2 * neighbours + 1, *stack.shape[1:]), stack.dtype)
    window[neighbours + first - index : neighbours + last - index] = stack[first:last]
    return window


def to_channels(images: np.ndarray) -> np.ndarray:
    """(n, rows, columns) as float32 channels. A complex image takes two: real, then imaginary."""
    if np.iscomplexobj(images):
        images = np.stack([images.real, images.imag], axis=1).reshape(-1, *images.shape[1:])
    return images.astype(np.float32, copy=False)
