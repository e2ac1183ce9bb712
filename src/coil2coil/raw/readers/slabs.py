"""3D Cartesian k-space, transformed along a fully sampled axis so that the rest can go slice by slice."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import to_images
from coil2coil.coils.partial_fourier import band_of
from coil2coil.coils.sampling import has_holes, span
from coil2coil.raw.scan import RawSlice

T = TypeVar("T")


def skips_partitions(measured: np.ndarray) -> bool:
    """From (n_partitions, rows) bool. Such a slab is turned: its slices lie across the readout."""
    return has_holes(measured, 0)


def slab_to_slices(
    kspace: np.ndarray, reference: np.ndarray | None = None, noise_gain: float = 1.0, *, turned: bool = False
) -> list[RawSlice]:
    """Slices from k-space (n_partitions, n_coils, rows, cols), which is overwritten. One partition is a 2D slice.

    `reference` may have fewer rows. A `turned` slab gives one slice (n_coils, rows, n_partitions) for each column.
    """
    if turned:
        kspace, reference = kspace.swapaxes(0, 3), None if reference is None else reference.swapaxes(0, 3)
    band = None
    if len(kspace) > 1 and kspace.any():
        measured = np.asarray(kspace.any((1, 3)))
        if reference is None and not turned:
            reference = _take_calibration(kspace, measured)
        noise_gain *= float(measured[:, measured.any(0)].mean())
        band = band_of(np.asarray(measured.any(1)))
        for part in (kspace,) if reference is None else (kspace, reference):
            for coil in range(part.shape[1]):
                part[:, coil] = to_images(part[:, coil], (0,))
    return [RawSlice(k, None if reference is None else reference[i], noise_gain, band) for i, k in enumerate(kspace)]


def one_at_a_time(load: Callable[..., T]) -> Callable[..., T]:
    """Remember the last slab. Unlike `lru_cache`, forget it before the next is loaded: two may not fit."""
    last: dict[tuple[Any, ...], T] = {}

    def remembering(*key: Any) -> T:
        if key not in last:
            last.clear()
            last[key] = load(*key)
        return last[key]

    return remembering


def _take_calibration(kspace: np.ndarray, measured: np.ndarray) -> np.ndarray | None:
    """Calibration lines that cover only the central partitions give thicker slices, so move them out of the image."""
    runs, n_runs = ndimage.label(measured.any(0))
    if n_runs < 2:
        return None
    block = runs == np.bincount(runs)[1:].argmax() + 1
    reference = kspace[:, :, span(block)] * np.reshape(measured[:, block].all(1), (-1, 1, 1, 1))
    kspace[:, :, block & (measured.sum(0) < 0.8 * measured.sum(0).max())] = 0
    return reference
