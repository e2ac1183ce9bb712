"""Cutting images into half-overlapping square windows, and adding those up again without a seam (overlap-add)."""

from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def taper(side: int) -> np.ndarray:
    """Return the sine window w(i)·w(j), (side, side), with w(i) = sin(π(i + ½) / side).

    The squares of its half-overlapping copies add up to 1. An image that is tapered once when it is split, and once
    more before the overlap-add, therefore comes back unchanged.
    """
    profile = np.sin(np.pi * (np.arange(side) + 0.5) / side).astype(np.float32)
    return np.outer(profile, profile)


def split(planes: np.ndarray, side: int) -> np.ndarray:
    """Cut (..., rows, columns) into windows, (..., n_down, n_across, side, side).

    The images are padded with zeros, so that every pixel lies in exactly four windows. The result is read-only.
    """
    hop = side // 2
    margins = [(hop, hop + -length % hop) for length in planes.shape[-2:]]
    padded = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + margins)
    return sliding_window_view(padded, (side, side), (-2, -1))[..., ::hop, ::hop, :, :]


def add_at(positions: np.ndarray, windows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Add some of the windows that `split` cut into images of zeros, (n_planes, rows, columns).

    Args:
        positions: Each window's index down and across, (n_windows, 2). No position may occur twice.
        windows: (n_windows, n_planes, side, side).
        shape: The images' (rows, columns).
    """
    rows, columns = shape
    n_planes = windows.shape[1]
    hop = windows.shape[-1] // 2
    down, across = positions.T
    n_down = ceil(rows / hop) + 2
    n_across = ceil(columns / hop) + 2
    # A window covers 2 × 2 cells. The same quarter of two windows never meets one cell, so each quarter is one sum.
    cells = np.zeros((n_planes, n_down, hop, n_across, hop), windows.dtype)
    for i, j in np.ndindex(2, 2):
        cells[:, down + i, :, across + j] += windows[..., i * hop : (i + 1) * hop, j * hop : (j + 1) * hop]
    padded = cells.reshape(n_planes, n_down * hop, n_across * hop)
    return padded[:, hop : hop + rows, hop : hop + columns]


def overlap_add(windows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Add up all the windows, (n_down, n_across, side, side), that `split` cut from one image of this shape."""
    positions = np.indices(windows.shape[:2]).reshape(2, -1).T
    return add_at(positions, windows.reshape(len(positions), 1, *windows.shape[2:]), shape)[0]
