"""BART's .cfl and .hdr pair: complex64 in Fortran order, with fixed meanings for the axes."""

from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from coil2coil.coils.fourier import centred, to_images
from coil2coil.coils.sampling import relative_power
from coil2coil.errors import InputError, Skip
from coil2coil.formats import names
from coil2coil.formats.cfl import read_shape, stored_mark
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.arrays import scan_from_array
from coil2coil.raw.scan import Scan

_COIL, _SLICE = 3, 13


def read(path: Path, layout: Layout) -> Scan:
    header = names.parts(path)[1]
    if not header.is_file():
        raise InputError("its .hdr file is missing; keep BART's two files together")
    if stored_mark(path):
        raise Skip("already denoised: an output of coil2coil")
    shape = read_shape(header)
    if path.stat().st_size < 8 * prod(shape):
        raise InputError("the cfl file is truncated; copy it again")
    array = np.memmap(path, "<c8", "r", shape=shape, order="F")
    if layout.axes is None:
        layout = replace(layout, axes=_axes(array))
    while len(shape) > len(layout.axes or "xy") and shape[-1] == 1:  # BART pads every shape to 16 axes
        shape = shape[:-1]
    return scan_from_array(
        "BART cfl", shape, lambda at: np.memmap(path, "<c8", "r", shape=shape, order="F")[at], layout
    )


def _axes(array: np.ndarray) -> tuple[str, ...] | None:
    """BART's own meanings for the axes longer than 1, or None where the array does not follow them."""
    long = [axis for axis, n in enumerate(array.shape) if n > 1]
    space, others = [axis for axis in long if axis < _COIL], [axis for axis in long if _COIL < axis != _SLICE]
    if len(space) < 2 or len(others) > 1 or (len(space) == 3 and (_SLICE in long or _COIL not in long)):
        return None
    names = dict(zip(space, "xyz", strict=False)) | {_COIL: "coil", _SLICE: "slice"} | dict.fromkeys(others, "volume")
    if len(space) == 3 and not _is_encoded(array):
        names[2] = "slice"
    return tuple(names[axis] for axis in long)


def _is_encoded(array: np.ndarray) -> bool:
    """Whether the third axis is k-space. It also holds the slices of images, and by habit those of 2D scans."""
    x, y = (centred(n, min(n, 16)) for n in array.shape[:2])
    part = np.array(array.reshape(*array.shape[:4], -1, order="F")[x, y, :, :, 0]).T  # (coil, z, y, x)
    as_given, transformed = (np.mean(relative_power(p).mean((1, 2)) ** 2) for p in (part, to_images(part, (1,))))
    if 0.8 < as_given / transformed < 1.25:
        raise InputError(
            'cannot tell slices from 3D k-space here; give `axes=("x", "y", "slice", "coil")`, or z for slice'
        )
    return bool(as_given > transformed)
