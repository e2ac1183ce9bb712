"""Sorting a series' slices into volumes by geometry, echo and time, and cutting volumes at their gaps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from coil2coil.formats.dicom.instance import MOSAIC, Slice
from coil2coil.series.geometry import LPS_TO_RAS

SAME_POSITION = 0.01  # mm
SAME_DIRECTION = 2e-3  # per direction cosine
LONG_SERIES = 10  # volumes of each echo. From here on an echo is a series over time, whose statistics must hold.
GAP = 1.1  # a step this many times longer than the one beside it


def volumes(slices: Iterable[Slice]) -> Iterator[list[Slice]]:
    """Groups of parallel slices of one contrast and time, at most one at each position, in spatial order."""
    seen: Counter[Hashable] = Counter()

    def key(one: Slice) -> Hashable:
        identity = (one.instance.uid, one.frame, one.position, one.echo, one.contrast, one.labels, one.time)
        seen[identity] += 1  # a second version of an instance joins the other second versions
        whole = (one.instance, one.frame) if one.contrast[-1] == MOSAIC else None
        spacing = tuple(round(size, 3) for size in one.spacing)
        return one.shape, spacing, one.echo, one.contrast, bool(one.position), whole, seen[identity]

    for alike in _group(slices, key):
        if not alike[0].position:
            yield from ([one] for one in alike)
            continue
        for parallel in _by_orientation(alike):
            yield from _separate(parallel)


def stacks(volume: list[Slice]) -> Iterator[list[Slice]]:
    """Runs of evenly spaced slices that lie straight above one another."""
    start = 0
    if len(volume) > 1:
        moves = np.diff([one.position for one in volume], axis=0)
        lengths = moves @ _normal(volume[0])
        sideways = np.linalg.norm(moves - np.outer(lengths, _normal(volume[0])), axis=1)
        beside = np.pad(lengths, 1, constant_values=np.inf)
        cuts = (lengths > GAP * np.minimum(beside[:-2], beside[2:])) | (sideways > min(volume[0].spacing))
        for end in (np.flatnonzero(cuts) + 1).tolist():
            yield volume[start:end]
            start = end
    if volume:
        yield volume[start:]


def by_geometry(found: Iterable[list[Slice]]) -> list[list[list[Slice]]]:
    """Stacks that lie in one place, in the order of their series' numbers, their times and their echoes."""

    def order(stack: list[Slice]) -> tuple[object, ...]:
        first = stack[0]
        return first.instance.number or 0, first.instance.series, first.time, first.echo

    groups = defaultdict(list)
    for stack in found:
        groups[_place(stack)].append(stack)
    series = defaultdict(list)
    for key, group in groups.items():
        is_over_time = len(group) >= LONG_SERIES * len({stack[0].echo for stack in group})
        for stack in sorted(group, key=order):
            series[key, stack[0].echo if is_over_time else ()].append(stack)
    return list(series.values())


def grids(found: Iterable[list[Slice]]) -> frozenset[Hashable]:
    """The places that these volumes fill. Two series can be denoised together if theirs are equal."""
    return frozenset(_place(stack) for volume in found for stack in stacks(volume))


def has_repeats(found: list[list[Slice]]) -> bool:
    """Whether some position was imaged more than once at one echo time, as in diffusion and fMRI."""
    instances = defaultdict(set)
    for first, *_ in found:
        if first.position:
            instances[first.position, first.orientation, first.echo].add((first.instance.uid, first.frame))
    return any(len(repeats) > 1 for repeats in instances.values())


def origin(stack: list[Slice]) -> np.ndarray | None:
    """Where the first voxel lies, in RAS millimetres. A Siemens mosaic does not say."""
    first = stack[0]
    is_relative = first.contrast[-1] == MOSAIC and not any(first.position)
    return LPS_TO_RAS @ first.position if first.position and not is_relative else None


def voxel_steps(stack: list[Slice]) -> np.ndarray | None:
    """(3, 3): the move in RAS millimetres along each axis of the stack's (columns, rows, n_slices) volume."""
    first = stack[0]
    if not first.position:
        return None
    through = np.subtract(stack[-1].position, first.position) / (len(stack) - 1) if stack[1:] else _normal(first)
    along_row, along_column = np.reshape(first.orientation, (2, 3))
    return LPS_TO_RAS @ np.column_stack([along_row * first.spacing[1], along_column * first.spacing[0], through])


def _place(stack: list[Slice]) -> Hashable:
    """Equal for stacks on one grid from one coil. A slice with no position shares its place with no other."""
    first = stack[0]
    lengths = (*first.position, *stack[-1].position, *first.spacing)
    where = (tuple(round(x, 1) for x in lengths), tuple(round(x, 2) for x in first.orientation))
    return len(stack), first.shape, first.labels[0], where if first.position else id(first)


def _separate(slices: list[Slice]) -> Iterator[list[Slice]]:
    """Split parallel slices until no two share a position."""
    positions = _by_position(slices)
    for index in range(len(slices[0].labels)):
        if any(one.labels[index] != here[0].labels[index] for here in positions for one in here):
            for part in _group(slices, lambda one, index=index: one.labels[index]):  # type: ignore[misc]
                yield from _separate(part)
            return
    if all(len({one.time for one in here}) == len(here) == len(positions[0]) for here in positions):
        yield from map(list, zip(*(sorted(here, key=lambda one: one.time) for here in positions), strict=True))
    else:  # nothing says which belong together
        yield from ([one] for one in slices)


def _by_position(slices: list[Slice]) -> list[list[Slice]]:
    heights = np.array([one.position for one in slices]) @ _normal(slices[0])
    order = np.argsort(heights, kind="stable")
    edges = [0, *(np.flatnonzero(np.diff(heights[order]) > SAME_POSITION) + 1), len(slices)]
    return [[slices[index] for index in order[start:end]] for start, end in pairwise(edges)]


def _by_orientation(slices: list[Slice]) -> list[list[Slice]]:
    groups: list[list[Slice]] = []
    directions = np.empty((0, 6))
    for same in _group(slices, lambda one: one.orientation):
        close = np.flatnonzero(np.abs(directions - same[0].orientation).max(axis=1) < SAME_DIRECTION)
        if close.size:
            groups[close[0]] += same
        else:
            groups.append(same)
            directions = np.vstack([directions, same[0].orientation])
    return groups


def _group(slices: Iterable[Slice], key: Callable[[Slice], Hashable]) -> list[list[Slice]]:
    groups = defaultdict(list)
    for one in slices:
        groups[key(one)].append(one)
    return list(groups.values())


def _normal(one: Slice) -> np.ndarray:
    return np.cross(one.orientation[:3], one.orientation[3:])
