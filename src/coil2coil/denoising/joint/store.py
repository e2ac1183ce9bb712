"""Holding a series so that it can be read by volume and by slice, in bounded memory."""

import tempfile
from contextlib import ExitStack
from math import prod
from typing import Any

import numpy as np

MAX_BYTES_IN_MEMORY = 200e6

Store = Any
"""A NumPy array or an HDF5 data set, (n_volumes, n_slices, rows, columns). Index it with numbers and slices alone."""


def new_store(shape: tuple[int, ...], dtype: type, cleanup: ExitStack) -> Store:
    """Uninitialised. A large one lies in a temporary file without a name, of which even a kill leaves nothing."""
    if prod(shape) * np.dtype(dtype).itemsize <= MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    import h5py

    stream = cleanup.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    return cleanup.enter_context(h5py.File(stream, "w")).create_dataset("series", shape, dtype)
