"""A complex volume, (n_slices, rows, columns) in noise deviations, split along and across its local phase."""

import numpy as np
from scipy import ndimage

WIDE, NARROW = 3.0, 1.0
"""Widths in pixels of the neighbourhoods that a phase is read from."""
SURE = 5
"""From this many deviations on, a voxel's own phase is good, and its magnitude has next to no floor."""
LARGEST_TURN = 1.0
"""Radians. A voxel that lies further from its neighbours' phase is at a wrap or a vein, and keeps its own."""
COHERENT = 0.8


def along(volume: np.ndarray) -> np.ndarray:
    """The part along the local phase. Faint signal takes that phase from further around, but never from the voxel."""
    narrow, wide = (_around(volume, width) for width in (NARROW, WIDE))
    size = np.abs(volume)
    # Where the phase winds, a wide mean cancels.
    reference = np.where(np.abs(narrow) > 1.25 * np.abs(wide) + 0.9, narrow, wide)
    faint = np.real(volume * np.sign(reference).conj())
    level = ndimage.gaussian_filter(size, NARROW, axes=(1, 2))
    own = np.clip(level - SURE + 1, 0, 1)
    return own * (size - 0.5 / np.maximum(level, 1)) + (1 - own) * faint


def ramp(volume: np.ndarray) -> np.ndarray:
    """The linear phase in plane that an echo off the centre of k-space gives, (rows, columns)."""
    scaled = volume / (np.abs(volume).max() or 1)
    down, across = (np.angle(np.vdot(view[:, :-1], view[:, 1:])) for view in (scaled, scaled.swapaxes(1, 2)))
    return np.exp(1j * np.add.outer(down * np.arange(volume.shape[1]), across * np.arange(volume.shape[2])), dtype="c8")


def across(volume: np.ndarray) -> np.ndarray:
    """The arc from the neighbours' phase to the voxel's, whose noise is that of the image."""
    return np.abs(volume) * _angle(volume).clip(-LARGEST_TURN, LARGEST_TURN)


def turn(volume: np.ndarray, arc: np.ndarray) -> None:
    """Give `volume` the phase that makes `across` this arc, wherever it has a phase to speak of."""
    angle, size = _angle(volume), np.abs(volume)
    change = np.where((np.abs(angle) < LARGEST_TURN) & (size > 3), arc / np.maximum(size, 3) - angle, 0)
    volume *= np.exp(1j * change)


def evolves_smoothly(volumes: np.ndarray, bright: np.ndarray) -> bool:
    """Whether each step in phase is like the one before, as over evenly spaced echoes."""
    agreement = [
        np.sign(volumes[n][where] * volumes[n + 2][where] * volumes[n + 1][where].conj() ** 2).mean()
        for n in range(len(volumes) - 2)
        if (where := bright[n : n + 3].all(0)).any()
    ]
    return bool(agreement) and bool(np.abs(agreement).mean() > COHERENT)


def _angle(volume: np.ndarray) -> np.ndarray:
    return np.angle(volume * ndimage.gaussian_filter(volume, 2, axes=(1, 2)).conj())


def _around(volume: np.ndarray, width: float) -> np.ndarray:
    own = 1 / (2 * np.pi * width**2)
    return (ndimage.gaussian_filter(volume, width, axes=(1, 2), mode="constant") - own * volume) / (1 - own)
