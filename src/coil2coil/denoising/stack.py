"""Denoising a stack of slices with a model: prepare each slice, run the network, and finish what it gives."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from typing import Any

import numpy as np

from coil2coil.denoising.model import Model
from coil2coil.denoising.neighbours import reach, to_channels, with_neighbours
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.denoising.tiles import run_tiled, share_cores
from coil2coil.errors import InputError
from coil2coil.series.inside import inside
from coil2coil.series.series import Result

TISSUE = 0.4
"""For the SNR, tissue is what is brighter than this share of the mean intensity weighted by intensity."""


@dataclass(frozen=True)
class _Prepared:
    """One slice, cut to its non-zero part. That saves time, and makes the result independent of any padding."""

    index: int
    area: tuple[slice, ...]
    present: np.ndarray  # (rows, columns): the voxels that belong to the image
    noisy: np.ndarray  # (rows, columns)
    channels: np.ndarray  # the network's input


def check_strength(strength: float) -> None:
    if not 0 <= strength <= 1:
        raise InputError(f"the strength must lie between 0 and 1, not {strength}")


def denoise_stack(stack: np.ndarray, model: Model, **options: Any) -> np.ndarray:
    """The image alone of `estimate`, for those who score or train a model."""
    return estimate(stack, model, **options).image


def estimate(
    stack: np.ndarray,
    model: Model,
    *,
    voxel_size: tuple[float, ...] | None = None,
    strength: float = 1.0,
    noise_map: bool = False,
    only: Sequence[int] | None = None,
) -> Result:
    """Denoise evenly spaced slices, (n_slices, rows, columns), to float32, or complex64 for complex input.

    `voxel_size` is (slice spacing, row spacing, column spacing) in mm; without it the slices are unrelated. Voxels that
    are not `inside` the image stay as they are, and so do all slices but `only`. A magnitude model keeps the phase.
    """
    check_strength(strength)
    info, is_complex = model.info, np.iscomplexobj(stack)
    if info.complex and not is_complex:
        raise InputError("this model needs complex images and these are magnitude; use a model for magnitudes")
    image = np.array(stack, np.complex64 if is_complex else np.float32, order="C")
    if (strength == 0 and not noise_map) or image.size == 0:
        return Result(stack, image)
    noise = np.zeros(image.shape, np.float32) if noise_map else None
    by_magnitude = is_complex and not info.complex
    source, present = np.abs(image) if by_magnitude else stack, np.empty(image.shape, bool)
    for mask, plane in zip(present, image, strict=True):
        mask[:] = inside(plane)
    offset, scale = offset_and_scale(map(np.where, present, image, repeat(0)), info.normalisation)
    indices = [index for index in (range(len(image)) if only is None else only) if present[index].any()]
    size = max(1, model.batch_pixels // image[0].size)
    batches = [indices[first : first + size] for first in range(0, len(indices), size)]
    workers, cores_each = share_cores((len(batches), *image.shape[1:]), model.threads)
    graph, near = model.graph(cores_each), reach(voxel_size, info.neighbours)

    def prepare(index: int) -> _Prepared:
        window, filled = (with_neighbours(x, index, info.neighbours, near) for x in (source, present))
        return _prepare(index, window, filled, offset, scale)

    def denoise_batch(batch: list[int]) -> list[tuple[float, float]]:
        """Only slices of one size go in together, since padding would change their result."""
        sums = []
        for _, group in groupby(map(prepare, batch), lambda one: one.noisy.shape):
            alike = list(group)
            outputs = run_tiled(graph, info, [one.channels for one in alike])
            sums += [store(one, {name: outputs[name][n] for name in outputs}) for n, one in enumerate(alike)]
        return sums

    def store(one: _Prepared, outputs: dict[str, np.ndarray]) -> tuple[float, float]:
        """Gives the sums of the signal and of the noise deviation in tissue."""
        values = _finish(one, outputs["output"] * scale + offset, strength)
        target = image[one.index][one.area]
        target[one.present] = target[one.present] * (values / one.noisy[one.present]) if by_magnitude else values
        if "noise" not in outputs:
            return 0, 0
        deviation, tissue = outputs["noise"][0][one.present] * scale, np.abs(values) > TISSUE * scale
        if noise is not None:
            noise[one.index][one.area][one.present] = deviation
        return np.abs(values[tissue]).sum(dtype=float), deviation[tissue].sum(dtype=float)

    with ThreadPoolExecutor(workers) as pool:
        signal, deviation = np.sum([(0, 0), *chain(*pool.map(denoise_batch, batches))], 0)
    return Result(stack, image, noise, float(signal / deviation) if deviation else None)


def _prepare(index: int, window: np.ndarray, present: np.ndarray, offset: float, scale: float) -> _Prepared:
    """From a slice amid its neighbours, and which of their voxels belong to the image."""
    middle = len(window) // 2
    filled = (np.flatnonzero(present[middle].any(axis)) for axis in (1, 0))
    area = tuple(slice(found[0], found[-1] + 1) for found in filled)
    window = np.where(present[:, *area], window[:, *area], 0)
    return _Prepared(index, area, present[middle][area], window[middle], (to_channels(window) - offset) / scale)


def _finish(one: _Prepared, output: np.ndarray, share: float) -> np.ndarray:
    """The new values of the voxels that are present, `share` of the way to the network's output."""
    if not np.isfinite(output).all():
        raise InputError("the model gave values that are not finite; train it again or use the bundled model")
    values = output[0] + 1j * output[1] if len(output) == 2 else np.maximum(output[0], np.minimum(one.noisy, 0))
    return (one.noisy + share * (values - one.noisy))[one.present]
