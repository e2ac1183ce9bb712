"""Calling the network on a stack of slices: which slices share a pass, and running the passes on all cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from coil2coil.denoising.model import Model
from coil2coil.denoising.neighbours import to_channels, with_neighbours
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.denoising.tiles import run_tiled, share_cores

LEAST_COVERED = 0.9
"""A slice shares the pass of another only if that one has voxels beside this share of its own, to guide it."""


@dataclass(frozen=True)
class Pass:
    """One call of the network, which looks at slice `centre` amid its neighbours."""

    centre: int
    members: tuple[int, ...]
    """The slices that it denoises. With none, it only estimates the noise of the centre."""


@dataclass(frozen=True)
class PassOutput:
    """What a pass gave within `area`, the box around its slices' voxels, in the image's units."""

    area: tuple[slice, ...]
    planes: dict[int, np.ndarray]
    """Each member by its index, (1, rows, columns), or two channels for a complex model."""
    noise: np.ndarray | None
    """σ, (rows, columns), if the model gives it."""


def plan_passes(present: np.ndarray, indices: Sequence[int], slices_per_pass: int) -> list[Pass]:
    """Group `indices` into runs of `slices_per_pass` adjacent slices. Those that fit no run get a pass each."""
    passes, position = [], 0
    while position < len(indices):
        run = tuple(indices[position : position + slices_per_pass])
        centre = run[len(run) // 2]
        if run != tuple(range(run[0], run[0] + slices_per_pass)) or not _covers(present, centre, run):
            centre, run = run[0], run[:1]
        passes.append(Pass(centre, run))
        position += len(run)
    return passes


def _covers(present: np.ndarray, centre: int, run: tuple[int, ...]) -> bool:
    others = (present[index] for index in run if index != centre)
    return all(np.count_nonzero(own & present[centre]) >= LEAST_COVERED * np.count_nonzero(own) for own in others)


def run_passes(
    passes: Sequence[Pass],
    model: Model,
    stack: np.ndarray,
    present: np.ndarray,
    reach: int,
    noise_level: np.ndarray | None,
    store: Callable[[Pass, PassOutput], None],
) -> None:
    """Run the passes side by side, and hand each one's output to `store` on the thread that made it.

    The stack is normalised as the model asks, and outputs are mapped back. Small passes go in as one batch.
    Each pass is cropped to the voxels that are present. That saves time, and makes any padding irrelevant.

    Args:
        stack: (n_slices, rows, columns), complex only for a complex model.
        present: The voxels that the network sees; all others are zero to it.
        reach: How many neighbours on each side it may draw on.
        noise_level: σ in the stack's shape, if known.
    """
    info, dtype = model.info, np.complex64 if model.info.complex else np.float32
    planes = (np.where(mask, plane.astype(dtype), 0) for mask, plane in zip(present, stack, strict=True))
    offset, scale = offset_and_scale(planes, info.normalisation)
    size = max(1, model.batch_pixels // stack[0].size)
    batches = [passes[first : first + size] for first in range(0, len(passes), size)]
    workers, cores_each = share_cores((len(batches), *stack.shape[1:]), model.threads)
    graph = model.graph(cores_each)

    def area_of(one: Pass) -> tuple[slice, ...]:
        covered = np.logical_or.reduce(present[[one.centre, *one.members]])
        extents = (np.flatnonzero(covered.any(axis)) for axis in (1, 0))
        return tuple(slice(found[0], found[-1] + 1) for found in extents)

    def inputs_of(one: Pass, area: tuple[slice, ...]) -> dict[str, np.ndarray]:
        window, filled = (with_neighbours(x[:, *area], one.centre, info.neighbours, reach) for x in (stack, present))
        inputs = {"input": (to_channels(np.where(filled, window, 0)) - offset) / scale}
        if noise_level is not None and model.takes_noise_level:
            inputs["noise_level"] = noise_level[one.centre][None, *area] / scale
        return inputs

    def kind(cropped: tuple[Pass, tuple[slice, ...]]) -> tuple[int, ...]:
        """Only passes of one kind go in together, since padding would change their result."""
        one, area = cropped
        return len(one.members), *(span.stop - span.start for span in area)

    def run(batch: Sequence[Pass]) -> None:
        for (n_slices, *_), group in groupby([(one, area_of(one)) for one in batch], kind):
            alike = list(group)
            outputs = run_tiled(graph, info, [inputs_of(one, area) for one, area in alike], n_slices)
            for number, (one, area) in enumerate(alike):
                channels = outputs["output"][number] * scale + offset
                given = channels.reshape(len(channels) // info.components, info.components, *channels.shape[1:])
                members = {index: given[len(given) // 2 + index - one.centre] for index in one.members}
                noise = outputs["noise"][number, 0] * scale if "noise" in outputs else None
                store(one, PassOutput(area, members, noise))

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(run, batches))
