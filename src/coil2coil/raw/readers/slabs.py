"""3D Cartesian k-space, transformed along its partitions so that the rest can go slice by slice."""

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import to_images
from coil2coil.coils.sampling import has_holes
from coil2coil.errors import InputError
from coil2coil.raw.scan import RawSlice


def slab_to_slices(kspace: np.ndarray, reference: np.ndarray | None = None, noise_gain: float = 1.0) -> list[RawSlice]:
    """Slices from k-space (n_partitions, n_coils, rows, cols), which is overwritten. One partition is a 2D slice."""
    if len(kspace) > 1 and kspace.any():
        measured = np.asarray(kspace.any((1, 3)))
        if has_holes(measured, 0):
            raise InputError(
                "undersampled along the partitions of a 3D scan; only acceleration along one phase axis is supported"
            )
        if reference is None:
            reference = _take_calibration(kspace, measured)
        noise_gain *= float(measured[:, measured.any(0)].mean())
        for part in (kspace,) if reference is None else (kspace, reference):
            for coil in range(part.shape[1]):
                part[:, coil] = to_images(part[:, coil], (0,))
    return [RawSlice(k, None if reference is None else reference[i], noise_gain) for i, k in enumerate(kspace)]


def _take_calibration(kspace: np.ndarray, measured: np.ndarray) -> np.ndarray | None:
    """Calibration lines that cover only the central partitions give thicker slices, so move them out of the image."""
    runs, n_runs = ndimage.label(measured.any(0))
    if n_runs < 2:
        return None
    block = runs == np.bincount(runs)[1:].argmax() + 1
    reference = kspace * np.outer(measured[:, block].all(1), block)[:, None, :, None]
    kspace[:, :, block & (measured.sum(0) < 0.8 * measured.sum(0).max())] = 0
    return reference
