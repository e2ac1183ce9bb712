"""Cutting images into half-overlapping squares, and putting those together without a seam."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def taper(side: int) -> np.ndarray:
    """A sine window, (side, side). The squares of its half-overlapping copies add up to 1."""
    profile = np.sin(np.pi * (np.arange(side) + 0.5) / side).astype(np.float32)
    return np.outer(profile, profile)


def split(planes: np.ndarray, side: int) -> np.ndarray:
    """From (..., rows, columns) to a view (..., n_down, n_across, side, side). Each pixel lies in four squares."""
    hop = side // 2
    margins = [(hop, hop + -length % hop) for length in planes.shape[-2:]]
    padded = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + margins)
    return sliding_window_view(padded, (side, side), (-2, -1))[..., ::hop, ::hop, :, :]


def add_at(places: np.ndarray, squares: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The sum of some squares that `split` cut, as (n_planes, rows, columns).

    Args:
        places: Each square's number down and across, (n_squares, 2). None stands twice.
        squares: (n_squares, n_planes, side, side).
        shape: The images' (rows, columns).
    """
    hop, (down, across) = squares.shape[-1] // 2, places.T
    n_down, n_across = (-(-length // hop) + 2 for length in shape)
    cells = np.zeros((squares.shape[1], n_down, hop, n_across, hop), squares.dtype)
    for i, j in np.ndindex(2, 2):
        cells[:, down + i, :, across + j] += squares[..., i * hop : (i + 1) * hop, j * hop : (j + 1) * hop]
    return cells.reshape(len(cells), n_down * hop, -1)[:, hop : hop + shape[0], hop : hop + shape[1]]


def overlap_add(squares: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The sum of all the squares, (n_down, n_across, side, side), that `split` cut from one image of this shape."""
    places = np.indices(squares.shape[:2]).reshape(2, -1).T
    return add_at(places, squares.reshape(len(places), 1, *squares.shape[2:]), shape)[0]
