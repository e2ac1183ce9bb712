"""fastMRI's HDF5 layout, which M4Raw and `coil2coil simulate` share: `kspace` is (slice, coil, readout, phase)."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from coil2coil.errors import InputError
from coil2coil.raw.layout import AXES_EXAMPLE
from coil2coil.raw.readers.encoding import LINE, READOUT
from coil2coil.raw.readers.kspace_assembly import crop_readout
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.scan import Geometry, RawSlice, Scan

AFFINE = "coil2coil_affine"  # an attribute of simulated files; fastMRI's own give no orientation


def matches(file: h5py.File) -> bool:
    """Tell whether the file has complex `kspace`, and one of the other members of fastMRI's layout."""
    kspace = file.get("kspace")
    is_complex = isinstance(kspace, h5py.Dataset) and kspace.dtype.kind == "c" and kspace.ndim in (3, 4)
    return is_complex and any(key in file for key in ("ismrmrd_header", "reconstruction_rss", "mask"))


def read(path: Path) -> Scan:
    """Read the file's one volume, cropped to the size of its own reconstruction or to the header's field of view."""
    with h5py.File(path) as file:
        n_slices, *coils, samples, rows = file["kspace"].shape
        encoding = MrdHeader(file.get("ismrmrd_header")).encoding()
        shown_shape = file["reconstruction_rss"].shape[-2:] if "reconstruction_rss" in file else None
        affine = file.attrs.get(AFFINE)
    n_coils = coils[0] if coils else 1
    # Some headers are off along the phase axis, but none along the readout.
    is_swapped = samples != encoding.matrix[READOUT] == rows
    if is_swapped:
        samples, rows = rows, samples
    elif encoding.matrix[READOUT] not in (0, samples) and encoding.kept(READOUT, samples) < samples:
        raise InputError(
            f"its header states a readout of {encoding.matrix[READOUT]} samples, "
            f"and its k-space is {samples} × {rows}; "
            f"to read it without the header, name the axes, as in {AXES_EXAMPLE}"
        )
    encoding = replace(encoding, matrix=(1, rows, samples))
    cols = encoding.kept(READOUT, samples)
    kept_rows = encoding.kept(LINE, rows)
    voxel_size = encoding.voxel_size((1, rows, cols))
    if shown_shape is not None and is_swapped and shown_shape[0] != shown_shape[1]:
        shown_shape = None  # which way round it lies is unknown
    if (
        shown_shape is not None
    ):  # the size at which the data set shows its images; some headers state more than there is
        cols, kept_rows = min(shown_shape[0], samples), min(shown_shape[1], rows)

    def load(volume: int, index: int) -> RawSlice:
        with h5py.File(path) as file:
            kspace = np.array(file["kspace"][index], np.complex64, ndmin=3)
        return RawSlice(crop_readout(np.ascontiguousarray(kspace if is_swapped else kspace.swapaxes(1, 2)), cols))

    geometry = Geometry(voxel_size, affine, (kept_rows, cols))
    notes = ("its k-space is stored with the readout last, as its header shows",) if is_swapped else ()
    return Scan("fastMRI layout", (1, n_slices, n_coils, rows, cols), load, geometry, notes=notes)
