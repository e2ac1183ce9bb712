"""A bare array that holds the readouts of a Pulseq sequence, unsorted."""

from dataclasses import replace

import numpy as np

from coil2coil.errors import InputError
from coil2coil.raw.layout import Domain, Layout
from coil2coil.raw.readers.array_axes import long_axes, match_axes
from coil2coil.raw.readers.array_extras import ArrayExtras
from coil2coil.raw.readers.encoding import Encoding
from coil2coil.raw.readers.kspace_assembly import assemble, with_noise
from coil2coil.raw.readers.pulseq import Trajectory, read_trajectory
from coil2coil.raw.readers.readout_table import Readouts
from coil2coil.raw.scan import Scan


def scan_from_readout_array(format: str, array: np.ndarray, layout: Layout, extras: ArrayExtras) -> Scan:
    """Sort an array's readouts by the sequence. Samples run along x, and readouts along y as they were acquired."""
    assert layout.sequence is not None
    shape = array.shape
    if extras.reference_lines is not None or layout.domain == Domain.IMAGES:
        raise InputError("`sequence` orders readouts as they were acquired; leave out `reference_lines` and `domain`")
    axes = match_axes(shape, layout.axes or _readout_axes(shape, read_trajectory(layout.sequence)))
    if any(shape[axis] > 1 for axis, name in enumerate(axes) if name not in ("coil", "x", "y")):
        raise InputError("with `sequence`, `axes` are x for the samples, y for all the readouts, and coil")
    places = [axes.index(name) for name in ("y", "coil", "x") if name in axes]
    values = np.moveaxis(array, places, range(len(places)))
    values = values.reshape(shape[places[0]], -1, shape[places[-1]])
    readouts = Readouts.unlabelled(values.shape, lambda indices: list(values[indices]))
    scan = assemble(format, readouts, Encoding(), layout=layout)
    return with_noise(replace(scan, geometry=extras.with_voxel_size(scan.geometry)), extras.noise(scan.n_coils))


def _readout_axes(shape: tuple[int, ...], trajectory: Trajectory) -> tuple[str, ...]:
    """Tell the long axes apart by their lengths."""
    n_readouts, n_samples = len(trajectory.n_samples), int(trajectory.n_samples[-1])
    names = tuple({n_readouts: "y", n_samples: "x"}.get(shape[axis], "coil") for axis in long_axes(shape))
    if sorted(names) not in (["x", "y"], ["coil", "x", "y"]):
        raise InputError(
            f"the sequence has {n_readouts} readouts of {n_samples} samples, and the array's shape is {shape}; if they "
            'belong together, name the samples x and the readouts y, as in `axes=("x", "coil", "y")`'
        )
    return names
