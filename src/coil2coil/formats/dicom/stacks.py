"""Sorting the slices of a DICOM series into volumes, stacks and groups.

A *volume* is a set of parallel slices of one contrast and one time point. A *stack* is a run of its slices with no gap,
which the denoiser can treat as 3D. A *group* is a list of stacks on one grid, and becomes a `Series`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import attrgetter

import numpy as np

from coil2coil.formats.dicom.slices import Labels, Slice
from coil2coil.series.geometry import LPS_TO_RAS
from coil2coil.series.stacking import SAME_POSITION, find_gaps, split_at

SAME_DIRECTION = 2e-3
"""Two slices are parallel if none of their direction cosines differs by this much."""
SPACING_DECIMALS = 3
"""The slices of one volume agree in their pixel spacing, in millimetres, to this many decimals."""
GRID_LENGTH_DECIMALS, GRID_COSINE_DECIMALS = 1, 2
"""Stacks on one grid agree to so many decimals in their lengths, in millimetres, and in their direction cosines."""
MIN_TIME_SERIES_VOLUMES = 10
"""With this many volumes for each echo, each echo is a time series of its own, whose statistics must be preserved."""


def volumes(slices: Iterable[Slice]) -> Iterator[list[Slice]]:
    """Sort slices into volumes, each in spatial order with at most one slice at a position.

    A slice without geometry is a volume by itself.
    """
    n_versions: Counter[Hashable] = Counter()

    def volume_key(one: Slice) -> Hashable:
        # A folder may hold two versions of one instance. The second versions then form volumes of their own.
        identity = (one.instance.uid, one.frame, one.position, one.echo, one.contrast, one.labels, one.time)
        n_versions[identity] += 1
        mosaic = (one.instance, one.frame) if one.is_mosaic_tile else None
        spacing = tuple(round(size, SPACING_DECIMALS) for size in one.spacing)
        return one.shape, spacing, one.echo, one.contrast, bool(one.position), mosaic, n_versions[identity]

    for alike in _group_by(slices, volume_key):
        if not alike[0].position:
            yield from ([one] for one in alike)
            continue
        for parallel in _by_orientation(alike):
            yield from _separate_repeats(parallel)


def stacks(volume: list[Slice]) -> Iterator[list[Slice]]:
    """Cut a volume into stacks, at each gap and wherever a slice is shifted sideways by more than a pixel."""
    if len(volume) > 1:
        normal = volume[0].normal
        displacements = np.diff([one.position for one in volume], axis=0)
        steps = displacements @ normal
        sideways = np.linalg.norm(displacements - np.outer(steps, normal), axis=1)
        yield from split_at(volume, find_gaps(steps) | (sideways > min(volume[0].spacing)))
    elif volume:
        yield list(volume)


def by_geometry(all_stacks: Iterable[list[Slice]]) -> list[list[list[Slice]]]:
    """Group the stacks that lie on one grid, in the order of their series' numbers, their times and their echoes.

    The echoes of a long time series form a group each.
    """

    def acquisition_order(stack: list[Slice]) -> tuple[object, ...]:
        first = stack[0]
        return first.instance.series_number or 0, first.instance.series, first.time, first.echo

    on_grid = defaultdict(list)
    for stack in all_stacks:
        on_grid[_grid_key(stack)].append(stack)
    groups = defaultdict(list)
    for grid, members in on_grid.items():
        n_echoes = len({stack[0].echo for stack in members})
        is_time_series = len(members) >= MIN_TIME_SERIES_VOLUMES * n_echoes
        for stack in sorted(members, key=acquisition_order):
            echo = stack[0].echo if is_time_series else ()
            groups[grid, echo].append(stack)
    return list(groups.values())


def grids(all_volumes: Iterable[list[Slice]]) -> frozenset[Hashable]:
    """Return keys for the grids that some volumes fill. Two series can be denoised together if theirs are equal."""
    return frozenset(_grid_key(stack) for volume in all_volumes for stack in stacks(volume))


def has_repeats(all_volumes: list[list[Slice]]) -> bool:
    """Whether some position was imaged more than once at one echo time, as in diffusion and fMRI."""
    frames_at = defaultdict(set)
    for first, *_ in all_volumes:
        if first.position:
            frames_at[first.position, first.orientation, first.echo].add((first.instance.uid, first.frame))
    return any(len(frames) > 1 for frames in frames_at.values())


def origin(stack: list[Slice]) -> np.ndarray | None:
    """Return the position of a stack's first voxel in RAS millimetres. That of a Siemens mosaic is not known."""
    first = stack[0]
    is_relative = first.is_mosaic_tile and not any(first.position)
    return LPS_TO_RAS @ first.position if first.position and not is_relative else None


def voxel_steps(stack: list[Slice]) -> np.ndarray | None:
    """Return the displacements in RAS millimetres to the next column, row and slice, as the columns of a (3, 3) array.

    The first two follow from ImageOrientationPatient and PixelSpacing (DICOM PS3.3, C.7.6.2.1.1). The third is the
    mean step between the slices, or the unit normal of a single slice.
    """
    first = stack[0]
    if not first.position:
        return None
    along_row, down_column = np.reshape(first.orientation, (2, 3))
    row_spacing, column_spacing = first.spacing
    slice_step = first.normal
    if len(stack) > 1:
        slice_step = np.subtract(stack[-1].position, first.position) / (len(stack) - 1)
    return LPS_TO_RAS @ np.column_stack([along_row * column_spacing, down_column * row_spacing, slice_step])


def _grid_key(stack: list[Slice]) -> Hashable:
    """Return a key that is equal for stacks on one grid from one coil. A slice with no position shares it with none."""
    first = stack[0]
    lengths = tuple(round(x, GRID_LENGTH_DECIMALS) for x in (*first.position, *stack[-1].position, *first.spacing))
    cosines = tuple(round(x, GRID_COSINE_DECIMALS) for x in first.orientation)
    geometry = (lengths, cosines) if first.position else id(first)
    return len(stack), first.shape, first.labels.coil, geometry


def _separate_repeats(slices: list[Slice]) -> Iterator[list[Slice]]:
    """Split parallel slices into volumes, in none of which two slices share a position.

    The first of the `Labels` that differs among the slices at one position splits them. If none does, and every
    position has as many slices, the n-th volume takes the n-th slice in time at each. Otherwise nothing says which
    slices belong together, so each stands alone.
    """
    positions = _by_position(slices)
    for name in Labels._fields:
        label = attrgetter(f"labels.{name}")
        if any(label(one) != label(here[0]) for here in positions for one in here):
            for part in _group_by(slices, label):
                yield from _separate_repeats(part)
            return
    n_repeats = len(positions[0])
    if all(len({one.time for one in here}) == len(here) == n_repeats for here in positions):
        in_temporal_order = [sorted(here, key=attrgetter("time")) for here in positions]
        yield from map(list, zip(*in_temporal_order, strict=True))
    else:
        yield from ([one] for one in slices)


def _by_position(slices: list[Slice]) -> list[list[Slice]]:
    """Group parallel slices by their position along the normal, in ascending order."""
    heights = np.array([one.position for one in slices]) @ slices[0].normal
    order = np.argsort(heights, kind="stable")
    return split_at([slices[index] for index in order], np.diff(heights[order]) > SAME_POSITION)


def _by_orientation(slices: list[Slice]) -> list[list[Slice]]:
    """Group slices whose direction cosines agree to within `SAME_DIRECTION` with those of the group's first."""
    groups: list[list[Slice]] = []
    directions = np.empty((0, 6))
    for same in _group_by(slices, attrgetter("orientation")):
        close = np.flatnonzero(np.abs(directions - same[0].orientation).max(axis=1) < SAME_DIRECTION)
        if close.size:
            groups[close[0]] += same
        else:
            groups.append(same)
            directions = np.vstack([directions, same[0].orientation])
    return groups


def _group_by(slices: Iterable[Slice], key: Callable[[Slice], Hashable]) -> list[list[Slice]]:
    groups = defaultdict(list)
    for one in slices:
        groups[key(one)].append(one)
    return list(groups.values())
