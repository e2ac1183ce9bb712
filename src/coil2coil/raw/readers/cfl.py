"""Reading BART's .cfl and .hdr pair: complex64 in Fortran order, with fixed meanings for the axes."""

from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from coil2coil.coils.fourier import centred, to_images
from coil2coil.coils.sampling import relative_power
from coil2coil.errors import InputError, Skip
from coil2coil.formats import file_types
from coil2coil.formats.volumes.cfl import read_shape, stored_mark
from coil2coil.raw.layout import Layout
from coil2coil.raw.limits import BYTES_PER_SAMPLE
from coil2coil.raw.readers.arrays import scan_from_array
from coil2coil.raw.scan import Scan

_COIL = 3
_SLICE = 13
"""BART's COIL_DIM and SLICE_DIM. The axes before the coils are those of space."""
_TESTED_SAMPLES = 16
"""The side of the central square in which the third axis is tested."""
_UNDECIDED_RATIO = (0.8, 1.25)
"""Between these ratios of the two concentrations, the test cannot tell. Empirical."""


def read(path: Path, layout: Layout) -> Scan:
    """Map the file into memory, and name its axes by BART's conventions unless the user has named them."""
    header = file_types.parts(path)[1]
    if not header.is_file():
        raise InputError("its .hdr file is missing; keep BART's two files together")
    if stored_mark(path):
        raise Skip("already denoised: an output of coil2coil")
    shape = read_shape(header)
    if path.stat().st_size < BYTES_PER_SAMPLE * prod(shape):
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
    space = [axis for axis in long if axis < _COIL]
    others = [axis for axis in long if _COIL < axis != _SLICE]
    if len(space) < 2 or len(others) > 1 or (len(space) == 3 and (_SLICE in long or _COIL not in long)):
        return None
    names = dict(zip(space, "xyz", strict=False)) | {_COIL: "coil", _SLICE: "slice"} | dict.fromkeys(others, "volume")
    if len(space) == 3 and not _is_third_axis_kspace(array):
        names[2] = "slice"
    return tuple(names[axis] for axis in long)


def _is_third_axis_kspace(array: np.ndarray) -> bool:
    """Tell whether the third axis is Fourier-encoded. By habit, it also holds the slices of 2D scans and of images.

    Energy is more concentrated along an axis of k-space than along its transform. With the energy e of each plane,
    the concentration is mean(e²) / mean(e)².
    """
    x, y = (centred(n, min(n, _TESTED_SAMPLES)) for n in array.shape[:2])
    part = np.array(array.reshape(*array.shape[:4], -1, order="F")[x, y, :, :, 0]).T  # (coil, z, y, x)

    def concentration(values: np.ndarray) -> float:
        return np.mean(relative_power(values).mean((1, 2)) ** 2)

    as_given = concentration(part)
    transformed = concentration(to_images(part, (1,)))
    if min(_UNDECIDED_RATIO) < as_given / transformed < max(_UNDECIDED_RATIO):
        raise InputError(
            'cannot tell slices from 3D k-space here; give `axes=("x", "y", "slice", "coil")`, or z for slice'
        )
    return bool(as_given > transformed)
