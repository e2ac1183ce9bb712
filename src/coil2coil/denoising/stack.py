"""Denoising a stack of slices with a model: prepare each slice, run the network, and finish what it gives."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby, repeat, starmap
from typing import Any

import numpy as np
from msgspec.structs import replace as replace_fields

from coil2coil.denoising.model import Model
from coil2coil.denoising.neighbours import reach, to_channels, with_neighbours
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.denoising.tiles import run_tiled, share_cores
from coil2coil.errors import InputError
from coil2coil.series.geometry import spread
from coil2coil.series.inside import inside
from coil2coil.series.series import Result
from coil2coil.series.smoothing import weighted_smooth

LEAST_KEPT = 0.05
"""A positive voxel keeps at least this share of its value, since a zero would break a fit of logarithms."""
NOISE_SLICES, NOISE_SMOOTHING = 12, 4.0
"""A volume's noise map is estimated in this many slices, and smoothed in plane over this many pixels."""


@dataclass(frozen=True)
class _Pass:
    """One call of the network, cut to its non-zero part. That saves time, and makes any padding irrelevant."""

    channels: dict[int, int]  # for each slice that it denoises, that slice's place in the network's output
    area: tuple[slice, ...]
    inputs: dict[str, np.ndarray]


def check_strength(strength: float) -> None:
    if not 0 <= strength <= 1:
        raise InputError(f"the strength must lie between 0 and 1, not {strength}")


def denoise_stack(stack: np.ndarray, model: Model, **options: Any) -> np.ndarray:
    """The image alone of `estimate`, for those who score or train a model."""
    return estimate(stack, model, **options).image


def estimate_noise(stack: np.ndarray, model: Model, *, voxel_size: tuple[float, ...] | None = None) -> np.ndarray:
    """The network's estimate of σ as one smooth map, from a few slices and linear between them."""
    filled = np.flatnonzero([inside(plane).any() for plane in stack])
    if not len(filled):
        return np.zeros(stack.shape, np.float32)
    chosen = filled[spread(len(filled), NOISE_SLICES)]
    blind = replace(model, info=replace_fields(model.info, noise_apart=False))
    noise = estimate(stack, blind, voxel_size=voxel_size, noise_map=True, only=chosen.tolist()).noise
    assert noise is not None
    planes = weighted_smooth(noise[chosen], noise[chosen] > 0, (0, NOISE_SMOOTHING, NOISE_SMOOTHING))
    planes[planes == 0] = np.median(noise[noise > 0])
    shares = [np.interp(np.arange(len(stack)), chosen, unit) for unit in np.eye(len(chosen))]
    return np.tensordot(np.array(shares, np.float32).T, planes, 1)


def estimate(
    stack: np.ndarray,
    model: Model,
    *,
    voxel_size: tuple[float, ...] | None = None,
    strength: float = 1.0,
    noise_level: np.ndarray | float | None = None,
    noise_map: bool = False,
    only: Sequence[int] | None = None,
) -> Result:
    """Denoise evenly spaced slices, (n_slices, rows, columns), to float32, or complex64 for complex input.

    Voxels that are not `inside` the image stay as they are. A magnitude model keeps the phase.

    Args:
        voxel_size: (slice spacing, row spacing, column spacing) in mm. Without it the slices are unrelated.
        noise_level: σ, broadcastable to the stack. A model that cannot be told it makes its own estimate.
        only: The slices to denoise, if not all.
    """
    check_strength(strength)
    info, is_complex = model.info, np.iscomplexobj(stack)
    if info.complex and not is_complex:
        raise InputError("this model needs complex images and these are magnitude; use a model for magnitudes")
    image = np.array(stack, np.complex64 if is_complex else np.float32, order="C")
    if (strength == 0 and not noise_map) or image.size == 0:
        return Result(stack, image)
    if noise_level is None and info.noise_apart:
        noise_level = estimate_noise(stack, model, voxel_size=voxel_size)
    level = None if noise_level is None else np.broadcast_to(noise_level, image.shape)
    noise = np.zeros(image.shape, np.float32) if noise_map else None
    by_magnitude = is_complex and not info.complex
    source, present = np.abs(image) if by_magnitude else stack, np.empty(image.shape, bool)
    for mask, plane in zip(present, image, strict=True):
        mask[:] = inside(plane)
    offset, scale = offset_and_scale(map(np.where, present, image, repeat(0)), info.normalisation)

    near = reach(voxel_size, info.neighbours)
    indices = [index for index in (range(len(image)) if only is None else only) if present[index].any()]
    side = info.slices_per_pass // 2 if near and only is None else 0
    passes = list(_by_centre(indices, side, len(image)).items())
    size = max(1, model.batch_pixels // image[0].size)
    batches = [passes[first : first + size] for first in range(0, len(passes), size)]
    workers, cores_each = share_cores((len(batches), *image.shape[1:]), model.threads)
    graph = model.graph(cores_each)

    def prepare(centre: int, members: list[int]) -> _Pass:
        window, filled = (with_neighbours(x, centre, info.neighbours, near) for x in (source, present))
        covered = np.logical_or.reduce(present[members])
        extents = (np.flatnonzero(covered.any(axis)) for axis in (1, 0))
        area = tuple(slice(found[0], found[-1] + 1) for found in extents)
        inputs = {"input": (to_channels(np.where(filled[:, *area], window[:, *area], 0)) - offset) / scale}
        if level is not None and model.takes_noise_level:
            inputs["noise_level"] = level[centre][None, *area] / scale
        return _Pass({index: index - centre + info.slices_per_pass // 2 for index in members}, area, inputs)

    def denoise_batch(batch: list[tuple[int, list[int]]]) -> None:
        """Only slices of one size go in together, since padding would change their result."""
        for _, group in groupby(starmap(prepare, batch), lambda one: one.inputs["input"].shape):
            alike = list(group)
            outputs = run_tiled(graph, info, [one.inputs for one in alike])
            for number, one in enumerate(alike):
                store(one, {name: output[number] for name, output in outputs.items()})

    def store(one: _Pass, outputs: dict[str, np.ndarray]) -> None:
        planes = np.split(outputs["output"] * scale + offset, info.slices_per_pass)
        for index, place in one.channels.items():
            mask, target = present[index][one.area], image[index][one.area]
            noisy = source[index][one.area][mask]
            values = _finish(noisy, planes[place], mask, strength)
            target[mask] = target[mask] * (values / noisy) if by_magnitude else values
            if noise is not None and (level is not None or "noise" in outputs):
                sigma = outputs["noise"][0] * scale if level is None else level[index][one.area]
                noise[index][one.area][mask] = sigma[mask]

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(denoise_batch, batches))
    return Result(stack, image, noise)


def kept_positive(image: np.ndarray, noisy: np.ndarray) -> np.ndarray:
    """A positive voxel stays positive, and a negative one falls no further."""
    return np.maximum(image, np.minimum(noisy, LEAST_KEPT * noisy))


def _by_centre(indices: Sequence[int], side: int, n_slices: int) -> dict[int, list[int]]:
    """The slices that each pass denoises, by the slice at its centre. A pass reaches `side` slices either way."""
    step = 2 * side + 1
    return {centre: list(run) for centre, run in groupby(indices, lambda n: min(n - n % step + side, n_slices - 1))}


def _finish(noisy: np.ndarray, output: np.ndarray, present: np.ndarray, share: float) -> np.ndarray:
    """The new values of the voxels that are present, `share` of the way from `noisy` to the network's output."""
    if not np.isfinite(output).all():
        raise InputError("the model gave values that are not finite; train it again or use the bundled model")
    if len(output) == 2:
        values = output[0][present] + 1j * output[1][present]
    else:
        values = kept_positive(output[0][present], noisy)
    return noisy + share * (values - noisy)
