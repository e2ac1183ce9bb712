"""NumPy's .npy and .npz, and MATLAB's .mat. Nothing is unpickled."""

import zipfile
from functools import partial
from math import prod
from pathlib import Path
from typing import IO

import h5py
import numpy as np
from scipy import io

from coil2coil.errors import InputError, Skip
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import hdf5
from coil2coil.raw.readers.arrays import choose_variable, scan_from_array
from coil2coil.raw.scan import Scan, check_memory


def read(path: Path, layout: Layout) -> Scan:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as stream:
            choose_variable(_complex_shape("", stream), Layout())
        mapped = partial(np.load, path, mmap_mode="r", allow_pickle=False)  # anew each time, to release its pages
        return scan_from_array("NumPy array", mapped().shape, lambda index: mapped()[index], layout)
    if path.suffix.lower() == ".npz":
        format, (name, array) = "NumPy archive", _from_npz(path, layout)
    elif h5py.is_hdf5(path):
        return hdf5.read_array(path, layout, matlab=True)
    else:
        format, (name, array) = "MATLAB", _from_mat(path, layout)
    return scan_from_array(format, array.shape, array.__getitem__, layout, name)


def _complex_shape(name: str, stream: IO[bytes]) -> dict[str, tuple[int, ...]]:
    old = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
    return {name: shape} if dtype.kind == "c" else {}


def _from_npz(path: Path, layout: Layout) -> tuple[str, np.ndarray]:
    shapes: dict[str, tuple[int, ...]] = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    shapes |= _complex_shape(member.removesuffix(".npy"), stream)
        name = choose_variable(shapes, layout)
        check_memory(8.0 * prod(shapes[name]))
        with archive.open(f"{name}.npy") as stream:
            return name, np.lib.format.read_array(stream, allow_pickle=False)


def _from_mat(path: Path, layout: Layout) -> tuple[str, np.ndarray]:
    with path.open("rb") as stream:
        if stream.read(6) != b"MATLAB":  # FSL and ANTs keep their transforms under this ending
            raise Skip("not a MATLAB file of version 5 or later; save it again with -v7")
    try:
        shapes = {name: shape for name, shape, kind in io.whosmat(path) if kind in ("single", "double")}
        if layout.variable in shapes:
            shapes = {layout.variable: shapes[layout.variable]}
        check_memory(16.0 * sum(prod(shape) for shape in shapes.values()))
        arrays = io.loadmat(path, variable_names=list(shapes))
    except io.matlab.MatReadError as error:
        raise InputError("the MATLAB file is truncated or damaged; copy it again") from error
    name = choose_variable({name: shapes[name] for name in shapes if np.iscomplexobj(arrays[name])}, layout)
    return name, arrays[name]
