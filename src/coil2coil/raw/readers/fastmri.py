"""fastMRI's HDF5 layout, which M4Raw and `coil2coil simulate` share: `kspace` is (slice, coil, readout, phase)."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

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
    encoding = replace(encoding, matrix=(1, rows, samples))
    cols, kept_rows = encoding.kept(2, samples), encoding.kept(1, rows)
    voxel_size = encoding.voxel_size((1, rows, cols))
    if picture is not None:  # the size at which the data set shows its images; some headers state more than there is
        cols, kept_rows = min(picture[0], samples), min(picture[1], rows)

    def load(volume: int, index: int) -> RawSlice:
        with h5py.File(path) as file:
            kspace = file["kspace"][index].astype(np.complex64).reshape(n_coils, samples, rows)
        return RawSlice(crop_readout(np.ascontiguousarray(kspace.swapaxes(1, 2)), cols))

    geometry = Geometry(voxel_size, affine, (kept_rows, cols))
    return Scan("fastMRI layout", (1, n_slices, n_coils, rows, cols), load, geometry)
