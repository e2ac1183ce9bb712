"""fastMRI's HDF5 layout, which M4Raw and `coil2coil simulate` share: `kspace` is (slice, coil, readout, phase)."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from coil2coil.errors import InputError
from coil2coil.raw.layout import AXES_EXAMPLE
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.readers.readouts import crop_readout
from coil2coil.raw.scan import Geometry, RawSlice, Scan

AFFINE = "coil2coil_affine"  # an attribute of simulated files; fastMRI's own give no orientation


def matches(file: h5py.File) -> bool:
    kspace = file.get("kspace")
    is_complex = isinstance(kspace, h5py.Dataset) and kspace.dtype.kind == "c" and kspace.ndim in (3, 4)
    return is_complex and any(key in file for key in ("ismrmrd_header", "reconstruction_rss", "mask"))


def read(path: Path) -> Scan:
    with h5py.File(path) as file:
        n_slices, *coils, samples, rows = file["kspace"].shape
        encoding = MrdHeader(file.get("ismrmrd_header")).encoding()
        picture = file["reconstruction_rss"].shape[-2:] if "reconstruction_rss" in file else None
        affine = file.attrs.get(AFFINE)
    n_coils = coils[0] if coils else 1
    # Some headers are off along the phase axis, but none along the readout.
    is_swapped = samples != encoding.matrix[2] == rows
    if is_swapped:
        samples, rows = rows, samples
    elif encoding.matrix[2] not in (0, samples) and encoding.kept(2, samples) < samples:
        raise InputError(
            f"its header states a readout of {encoding.matrix[2]} samples, and its k-space is {samples} × {rows}; "
            f"to read it without the header, name the axes, as in {AXES_EXAMPLE}"
        )
    encoding = replace(encoding, matrix=(1, rows, samples))
    cols, kept_rows = encoding.kept(2, samples), encoding.kept(1, rows)
    voxel_size = encoding.voxel_size((1, rows, cols))
    if picture is not None and is_swapped and picture[0] != picture[1]:
        picture = None  # which way round it lies is unknown
    if picture is not None:  # the size at which the data set shows its images; some headers state more than there is
        cols, kept_rows = min(picture[0], samples), min(picture[1], rows)

    def load(volume: int, index: int) -> RawSlice:
        with h5py.File(path) as file:
            kspace = np.array(file["kspace"][index], np.complex64, ndmin=3)
        return RawSlice(crop_readout(np.ascontiguousarray(kspace if is_swapped else kspace.swapaxes(1, 2)), cols))

    geometry = Geometry(voxel_size, affine, (kept_rows, cols))
    notes = ("its k-space is stored with the readout last, as its header shows",) * is_swapped
    return Scan("fastMRI layout", (1, n_slices, n_coils, rows, cols), load, geometry, notes=notes)
