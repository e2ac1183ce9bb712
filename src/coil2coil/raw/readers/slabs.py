"""3D Cartesian k-space, transformed along a fully sampled axis so that the rest can go slice by slice."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import to_images
from coil2coil.coils.partial_fourier import measured_band
from coil2coil.coils.sampling import has_holes, span
from coil2coil.raw.scan import RawSlice

T = TypeVar("T")
MIN_IMAGE_LINE_SHARE = 0.8
"""A line that was measured in a smaller share of the partitions than the fullest line is only a calibration line."""


def skips_partitions(measured: np.ndarray) -> bool:
    """Tell from (n_partitions, rows) bool whether a slab is accelerated along its partitions, and must be turned."""
    return has_holes(measured, 0)


def slab_to_slices(
    kspace: np.ndarray, reference: np.ndarray | None = None, noise_gain: float = 1.0, *, turned: bool = False
) -> list[RawSlice]:
    """Transform a slab along its partitions, or along its readout, into 2D slices of k-space.

    Args:
        kspace: (n_partitions, n_coils, rows, cols), which is overwritten. One partition is a 2D slice.
        reference: Calibration lines with the same axes, and perhaps fewer rows.
        noise_gain: The noise variance of a sample of `kspace`, over that of one readout.
        turned: Transform along the readout. That gives one slice (n_coils, rows, n_partitions) for each column.
    """
    if turned:
        kspace = kspace.swapaxes(0, 3)
        reference = None if reference is None else reference.swapaxes(0, 3)
    band = None
    if len(kspace) > 1 and kspace.any():
        measured = np.asarray(kspace.any((1, 3)))
        if reference is None and not turned:
            reference = _take_calibration(kspace, measured)
        noise_gain *= float(measured[:, measured.any(0)].mean())
        band = measured_band(np.asarray(measured.any(1)))
        for part in (kspace,) if reference is None else (kspace, reference):
            for coil in range(part.shape[1]):
                part[:, coil] = to_images(part[:, coil], (0,))
    return [RawSlice(k, None if reference is None else reference[i], noise_gain, band) for i, k in enumerate(kspace)]


def cache_last_slab(load: Callable[..., T]) -> Callable[..., T]:
    """Remember the last slab. Unlike `lru_cache`, forget it before the next is loaded: two may not fit."""
    last: dict[tuple[Any, ...], T] = {}

    def remembering(*key: Any) -> T:
        if key not in last:
            last.clear()
            last[key] = load(*key)
        return last[key]

    return remembering


def _take_calibration(kspace: np.ndarray, measured: np.ndarray) -> np.ndarray | None:
    """Move the calibration lines of an accelerated slab out of `kspace`, and return them.

    Lines that cover only the central partitions would give thicker slices than the rest. `measured` is
    (n_partitions, rows) bool.
    """
    runs, n_runs = ndimage.label(measured.any(0))
    if n_runs < 2:
        return None
    block = runs == np.bincount(runs)[1:].argmax() + 1
    reference = kspace[:, :, span(block)] * np.reshape(measured[:, block].all(1), (-1, 1, 1, 1))
    kspace[:, :, block & (measured.sum(0) < MIN_IMAGE_LINE_SHARE * measured.sum(0).max())] = 0
    return reference
