"""Naming the axes of a bare array. An axis of length 1 needs no name, and gets the empty one."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.raw.layout import AXES_EXAMPLE
from coil2coil.raw.limits import MIN_MATRIX

MAX_INFERRED_COILS = 128
SLAB_AXES = ("z", "coil", "x", "y")
"""The order in which one slice, or one 3D slab, is held."""


def as_slab(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Put axes with these `names` in the order of `SLAB_AXES`, and give those that are missing a length of 1."""
    values = values.transpose([names.index(axis) for axis in SLAB_AXES if axis in names])
    return np.expand_dims(values, [place for place, axis in enumerate(SLAB_AXES) if axis not in names])


def long_axes(shape: tuple[int, ...]) -> list[int]:
    """List the axes that are longer than 1."""
    return [axis for axis, length in enumerate(shape) if length > 1]


def infer_axes(shape: tuple[int, ...]) -> tuple[str, ...]:
    """Guess the names. Two long axes are one coil's image. Of three, one at most half as long holds the coils."""
    sizes = [shape[axis] for axis in long_axes(shape)]
    if 0 in shape or len(sizes) < 2:
        raise Skip(f"an array of shape {shape} is no image; give k-space or coil images")
    names = ["x", "y"]
    if len(sizes) == 3 and min(sizes) <= MAX_INFERRED_COILS and 2 * min(sizes) <= sorted(sizes)[1]:
        names.insert(sizes.index(min(sizes)), "coil")
    if len(names) < len(sizes):
        raise InputError(f"the axes of shape {shape} are ambiguous; name them in order, as in {AXES_EXAMPLE}")
    return match_axes(shape, tuple(names))


def match_axes(shape: tuple[int, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """Name every axis, given `names` for all the long axes and perhaps for some of length 1.

    If it is open which short axes were meant, exactly one reading must give x and y the size of an image.
    """
    if len(names) == len(shape):
        return names
    long = long_axes(shape)
    if len(names) == len(long):
        return tuple(names[long.index(axis)] if axis in long else "" for axis in range(len(shape)))
    short = [axis for axis in range(len(shape)) if axis not in long]
    readings = set()
    choices = list(combinations(short, len(names) - len(long))) if len(names) > len(long) else []
    for also_named in choices:
        named = dict(zip(sorted([*long, *also_named]), names, strict=True))
        reading = tuple(named[axis] if axis in long else "" for axis in range(len(shape)))
        if all(name in reading and shape[reading.index(name)] >= MIN_MATRIX for name in "xy"):
            readings.add(reading)
    if len(readings) != 1:
        raise InputError(
            f"`axes` names {len(names)} axes, but the array's shape is {shape}; name just those longer than 1"
        )
    return readings.pop()
