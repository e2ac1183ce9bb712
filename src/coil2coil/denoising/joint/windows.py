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


def overlap_add(squares: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The sum of squares that lie as `split` cut them from images of this (rows, columns)."""
    hop = squares.shape[-1] // 2
    quarters = (
        squares[..., :-1, :-1, hop:, hop:]
        + squares[..., :-1, 1:, hop:, :hop]
        + squares[..., 1:, :-1, :hop, hop:]
        + squares[..., 1:, 1:, :hop, :hop]
    )
    whole = quarters.swapaxes(-3, -2).reshape(*quarters.shape[:-4], quarters.shape[-4] * hop, -1)
    return whole[..., : shape[0], : shape[1]]
