"""Naming the axes of a bare array. An axis of length 1 needs no name, and gets the empty one."""

from itertools import combinations

from coil2coil.errors import InputError, Skip
from coil2coil.raw.layout import AXES_EXAMPLE
from coil2coil.raw.scan import SMALLEST_MATRIX

MOST_INFERRED_COILS = 128


def long_axes(shape: tuple[int, ...]) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length > 1]


def infer_axes(shape: tuple[int, ...]) -> tuple[str, ...]:
    """Two long axes are one coil's image. Of three, a clearly shortest one holds the coils."""
    sizes = [shape[axis] for axis in long_axes(shape)]
    if 0 in shape or len(sizes) < 2:
        raise Skip(f"an array of shape {shape} is no image; give k-space or coil images")
    names = ["x", "y"]
    if len(sizes) == 3 and min(sizes) <= MOST_INFERRED_COILS and 2 * min(sizes) <= sorted(sizes)[1]:
        names.insert(sizes.index(min(sizes)), "coil")
    if len(names) < len(sizes):
        raise InputError(f"the axes of shape {shape} are ambiguous; name them in order, as in {AXES_EXAMPLE}")
    return match_axes(shape, tuple(names))


def match_axes(shape: tuple[int, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """A name for every axis, from the names of the long ones and of any of the others."""
    if len(names) == len(shape):
        return names
    long = long_axes(shape)
    if len(names) == len(long):
        return tuple(names[long.index(axis)] if axis in long else "" for axis in range(len(shape)))
    short = [axis for axis in range(len(shape)) if axis not in long]
    readings = set()
    for also_named in combinations(short, len(names) - len(long)) if len(names) > len(long) else ():
        named = dict(zip(sorted([*long, *also_named]), names, strict=True))
        reading = tuple(named[axis] if axis in long else "" for axis in range(len(shape)))
        if all(name in reading and shape[reading.index(name)] >= SMALLEST_MATRIX for name in "xy"):
            readings.add(reading)
    if len(readings) != 1:
        raise InputError(
            f"`axes` names {len(names)} axes, but the array's shape is {shape}; name just those longer than 1"
        )
    return readings.pop()
