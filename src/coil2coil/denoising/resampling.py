"""Resampling a slice to another matrix over the same field of view, without filtering it."""

from functools import lru_cache

import numpy as np

N_CACHED_MATRICES = 8


@lru_cache(N_CACHED_MATRICES)
def _resampling_matrix(old: int, new: int) -> np.ndarray:
    """Return the matrix, (old, new), that evaluates a line's cosine series (DCT-II) at `new` pixel centres.

    M(i, j) = (1/old)·Σₖ cₖ·cos(πk(i + ½)/old)·cos(πk(j + ½)/new), for k < old, with c₀ = 1 and otherwise cₖ = 2.
    For new > old this is zero-filling. Unlike a Fourier series, it does not wrap one end of the line into the other.
    """

    def cosines(length: int) -> np.ndarray:
        return np.cos(np.pi * np.outer((np.arange(length) + 0.5) / length, frequencies))

    frequencies = np.arange(old)
    analysis = cosines(old) * np.where(frequencies, 2, 1) / old
    return (analysis @ cosines(new).T).astype(np.float32)


def _resample_rows(plane: np.ndarray, length: int) -> np.ndarray:
    if np.iscomplexobj(plane):
        return _resample_rows(plane.real.copy(), length) + 1j * _resample_rows(plane.imag.copy(), length)
    return plane if length == plane.shape[1] else plane @ _resampling_matrix(plane.shape[1], length)


def resample(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Evaluate the cosine series of a real or complex slice, (rows, columns), on a matrix of this shape."""
    rows, columns = shape
    return _resample_rows(_resample_rows(plane.T, rows).T, columns)


def resample_masked(plane: np.ndarray, valid: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Resample a slice from its valid pixels alone, so that the rim of a mask does not ring.

    Returns:
        The new slice, and its mask. A new pixel is valid if any old pixel that it covers is.
    """
    for length in shape[::-1]:  # Each pass resamples the rows and transposes.
        plane = _resample_rows(_fill_from_nearest(plane, valid), length).T
        valid = _resample_mask_columns(np.ascontiguousarray(valid.T), length)
    return plane, valid


def _resample_mask_columns(valid: np.ndarray, length: int) -> np.ndarray:
    """Give a mask `length` rows, each the union of the old rows that are nearest to it."""
    nearest_new_row = _nearest_indices(length, len(valid))
    first = np.searchsorted(nearest_new_row, np.arange(length), "left")
    stop = np.searchsorted(nearest_new_row, np.arange(length), "right")
    last = np.maximum(stop - 1, 0)
    return np.logical_or.reduce([valid[np.minimum(first + offset, last)] for offset in range(max(stop - first))])


def _fill_from_nearest(plane: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give each invalid pixel the value of the nearest valid pixel in its row, or in another row if it has none."""
    if valid.all():
        return plane
    if not valid.any():
        return np.zeros_like(plane)
    width = plane.shape[1]
    known = np.flatnonzero(valid)
    missing = np.flatnonzero(~valid)

    def distance_to(neighbours: np.ndarray) -> np.ndarray:
        in_another_row = neighbours // width != missing // width
        return np.abs(neighbours - missing) + width * in_another_row

    n_known_before = missing - np.arange(len(missing))
    left = known.take(n_known_before - 1, mode="clip")
    right = known.take(n_known_before, mode="clip")
    values = plane.flatten()
    values[missing] = values[np.where(distance_to(left) <= distance_to(right), left, right)]
    return values.reshape(plane.shape)


def _nearest_indices(old: int, new: int) -> np.ndarray:
    """Return, for each of `new` pixels along a line, the one of `old` pixels that holds its centre."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def resample_nearest(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample smooth maps, (..., rows, columns), by taking the nearest pixel."""
    rows, columns = map(_nearest_indices, planes.shape[-2:], shape)
    return planes.take(rows, -2).take(columns, -1)
