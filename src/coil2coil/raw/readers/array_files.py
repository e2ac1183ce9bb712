"""Reading NumPy's .npy and .npz files, and MATLAB's .mat files. Nothing is unpickled."""

import re
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from scipy import io

from coil2coil.errors import InputError, Skip
from coil2coil.raw.layout import Layout
from coil2coil.raw.limits import check_memory, check_samples
from coil2coil.raw.readers import hdf5
from coil2coil.raw.readers.array_variables import Variable, scan_from_variables
from coil2coil.raw.scan import Scan

_MATLAB_CLASSES = ("single", "double", "int16", "int32", "struct", "cell")


def read(path: Path, layout: Layout) -> Scan:
    if path.suffix.lower() == ".npy":
        return scan_from_variables("NumPy array", {"": _npy_variable(path)}, layout)
    if path.suffix.lower() == ".npz":
        return scan_from_variables("NumPy archive", _npz_variables(path), layout)
    if h5py.is_hdf5(path):
        return hdf5.read_array(path, layout, matlab=True)
    return scan_from_variables("MATLAB", _matlab_variables(path, layout.variable), layout)


def _shape_and_type(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype


def _npy_variable(path: Path) -> Variable:
    """Describe a .npy file's array from its header, without reading the values.

    The file is mapped anew for each read, which releases its pages, and on Windows its lock.
    """
    with path.open("rb") as stream:
        return Variable(*_shape_and_type(stream), lambda index: np.load(path, "r", allow_pickle=False)[index])


def _npz_variables(path: Path) -> dict[str, Variable]:
    """List the arrays from their headers. One is decompressed, whole, only when it is first read."""

    @cache
    def inflated(member: str) -> np.ndarray:
        check_samples(variables[member.removesuffix(".npy")].complex_shape)
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    def take(member: str, index: tuple[Any, ...]) -> np.ndarray:
        return inflated(member)[index]

    variables = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    variables[member.removesuffix(".npy")] = Variable(*_shape_and_type(stream), partial(take, member))
    return variables


def _matlab_variables(path: Path, wanted: str | None) -> dict[str, Variable]:
    """Load the `wanted` variable, or else all of them: whether an array is complex shows only once it is loaded."""
    with path.open("rb") as stream:
        if stream.read(6) != b"MATLAB":  # FSL and ANTs keep their transforms under this ending
            raise Skip("not a MATLAB file of version 5 or later; save it again with -v7")
    try:
        shapes = {name: shape for name, shape, kind in io.whosmat(path) if kind in _MATLAB_CLASSES}
        if (outermost := re.split(r"[.({]", wanted or "")[0]) in shapes:
            shapes = {outermost: shapes[outermost]}
        check_memory(np.dtype(np.complex128).itemsize * sum(prod(shape) for shape in shapes.values()))
        loaded = io.loadmat(path, variable_names=list(shapes))
    except io.matlab.MatReadError as error:
        raise InputError("the MATLAB file is truncated or damaged; copy it again") from error
    arrays = (found for name in shapes for found in _arrays_within(name, loaded[name]))
    return {name: Variable(array.shape, array.dtype, array.__getitem__) for name, array in arrays}


def _arrays_within(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays in a struct or a cell array, at any depth, named as in MATLAB: `scan.kspace`, `scans{2}.data`."""
    if not isinstance(value, np.ndarray):
        return
    if not value.dtype.hasobject:
        yield name, value
        return
    for number, element in enumerate(value.ravel("F"), 1):
        if value.dtype.names is None:
            yield from _arrays_within(f"{name}{{{number}}}", element)
        for field in value.dtype.names or ():
            struct = name if value.size == 1 else f"{name}({number})"
            yield from _arrays_within(f"{struct}.{field}", element[field])
