"""Choosing, among the arrays of a file, the one that holds the coil data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.arrays import scan_from_array
from coil2coil.raw.scan import Scan

MAX_LISTED = 12
"""A message names at most so many variables."""


@dataclass(frozen=True)
class Variable:
    """An array in a file. `take` reads a part of it, given an integer or a slice for every axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[[tuple[Any, ...]], np.ndarray]

    @property
    def is_complex(self) -> bool:
        """MATLAB and some HDF5 writers store a complex number as a record of two fields."""
        return self.dtype.kind == "c" or self.dtype.names in (("real", "imag"), ("re", "im"))

    @property
    def is_paired(self) -> bool:
        """Whether its last axis may hold the real and the imaginary part, as PyTorch and fastMRI have them."""
        return self.dtype.kind in "fi" and len(self.shape) > 2 and self.shape[-1] == 2

    @property
    def complex_shape(self) -> tuple[int, ...]:
        return self.shape if self.is_complex else self.shape[:-1]

    def take_complex(self, index: tuple[Any, ...]) -> np.ndarray:
        """Read a part as complex numbers, however they are stored. `index` refers to the axes of `complex_shape`."""
        if self.is_complex:
            values = self.take(index)
            if values.dtype.names is None:
                return values
            real, imaginary = values.dtype.names
            return values[real] + 1j * values[imaginary]
        pairs = np.ascontiguousarray(self.take((*index, slice(None))), np.float32)
        if pairs.any() and not (pairs < 0).any():
            raise Skip("holds pairs of magnitudes, not real and imaginary parts; give complex k-space or coil images")
        return pairs.view(np.complex64)[..., 0]


def scan_from_variables(format: str, variables: Mapping[str, Variable], layout: Layout) -> Scan:
    """A scan over the one array that could be coil data, or over the one that the user named."""
    name = _choose(variables, layout.variable)
    chosen = variables[name]
    label = name if chosen.is_complex else f"the real and imaginary parts of {name or 'the array'}"
    return scan_from_array(format, chosen.complex_shape, chosen.take_complex, layout, label)


def _choose(variables: Mapping[str, Variable], wanted: str | None) -> str:
    """Pick the `wanted` array, or else the only candidate. Three long axes rank above two, and complex above paired."""
    usable = {name: variable for name, variable in variables.items() if variable.is_complex or variable.is_paired}
    if not usable:
        raise Skip(
            "holds no complex array, nor one with real and imaginary parts on its last axis; "
            "give complex k-space or coil images, or save magnitudes as NIfTI"
        )
    listing = ", ".join(f"{name} {usable[name].shape}" for name in list(usable)[:MAX_LISTED])
    if wanted is not None and "" not in usable:  # the one array of a .npy file has no name
        # HDF5 parts a struct from its field by a slash, and MATLAB by a dot.
        spellings = {name.replace("/", "."): name for name in usable} | {name: name for name in usable}
        if wanted not in spellings:
            raise InputError(f"has no complex array named {wanted}; give `variable` one of: {listing}")
        return spellings[wanted]
    for fewest_axes in (3, 2):
        names = [name for name in usable if sum(n > 1 for n in usable[name].complex_shape) >= fewest_axes]
        names = [name for name in names if usable[name].is_complex] or names
        if len(names) == 1:
            return names[0]
        if names:
            raise InputError(f"say with `variable` which array holds the coil data: {listing}")
    raise Skip(f"holds no complex array with two axes or more, only {listing}; give k-space or coil images")
