"""Holding a series so that it can be read by volume and by slice, in bounded memory."""

import tempfile
from contextlib import ExitStack
from math import prod
from typing import Any

import numpy as np

MAX_BYTES_IN_MEMORY = 200e6

VolumeStore = Any
"""A NumPy array or an HDF5 data set, (n_volumes, n_slices, rows, columns). Index it with numbers and slices alone."""


def new_store(shape: tuple[int, ...], dtype: type, cleanup: ExitStack) -> VolumeStore:
    """Allocate an uninitialised store, which lasts until `cleanup` is closed.

    A large one lies in a temporary file without a name, so that even a killed process leaves no images behind.
    """
    if prod(shape) * np.dtype(dtype).itemsize <= MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    import h5py

    stream = cleanup.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    file = cleanup.enter_context(h5py.File(stream, "w"))
    return file.create_dataset("series", shape, dtype)
