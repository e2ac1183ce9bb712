"""Choosing the reader for an HDF5 file: ISMRMRD, fastMRI's layout, or a bare array such as MATLAB 7.3 writes."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from coil2coil.errors import Skip
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import fastmri, mrd, mrd_stream
from coil2coil.raw.readers.array_variables import Variable, scan_from_variables
from coil2coil.raw.scan import Scan

_PATIENT_FIELDS = rb"<(?:\w+:)?(?:patient(?:Name|ID|Birthdate)|accessionNumber|referringPhysicianName)>([^<]*)"
_SEARCHED_BYTES = 2**22


def read(path: Path, layout: Layout) -> Scan:
    """Read the file by its content. Stated axes or companion files make fastMRI's `kspace` a bare array."""
    if not h5py.is_hdf5(path):
        if mrd_stream.matches(path):
            return mrd_stream.read(path, layout)
        raise Skip(
            "neither HDF5 nor an ISMRMRD stream; if it is not damaged, it is another program's format, such as that of "
            "MR Solutions, so save its k-space as a NumPy or MATLAB array"
        )
    with h5py.File(path) as file:
        group = mrd.find_group(file)
        is_fastmri = fastmri.matches(file) and not (layout.axes or layout.files) and layout.variable in (None, "kspace")
    if group is not None:
        return mrd.read(path, group, layout)
    return fastmri.read(path) if is_fastmri else read_array(path, layout)


def patient_fields(path: Path) -> list[bytes]:
    """Search for the patient's identifiers in the XML header, which lies as plain text near one end of the file."""
    with path.open("rb") as stream:
        start = stream.read(_SEARCHED_BYTES)
        stream.seek(max(stream.tell(), path.stat().st_size - _SEARCHED_BYTES))
        return re.findall(_PATIENT_FIELDS, start + stream.read())


def read_array(path: Path, layout: Layout, *, matlab: bool = False) -> Scan:
    """Read a bare array among the datasets. A `matlab` file stores the axes in reverse, and a struct as a group."""
    step = -1 if matlab else 1
    variables = {}

    def take(name: str, index: tuple[Any, ...]) -> np.ndarray:
        with h5py.File(path) as file:
            values = file[name][index[::step]]
        return values.T if matlab else values

    def collect(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            variables[name] = Variable(item.shape[::step], item.dtype, partial(take, name))

    with h5py.File(path) as file:
        file.visititems(collect)
    return scan_from_variables("MATLAB 7.3" if matlab else "HDF5 array", variables, layout)
