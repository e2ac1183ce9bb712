"""The linear phase of a complex volume, (n_slices, rows, columns)."""

import numpy as np


def ramp(volume: np.ndarray) -> np.ndarray:
    """The linear phase in plane that an echo off the centre of k-space gives, (rows, columns)."""
    scaled = volume / (np.abs(volume).max() or 1)
    down, across = (np.angle(np.vdot(view[:, :-1], view[:, 1:])) for view in (scaled, scaled.swapaxes(1, 2)))
    return np.exp(1j * np.add.outer(down * np.arange(volume.shape[1]), across * np.arange(volume.shape[2])), dtype="c8")
