"""Denoising a stack of slices with a model: prepare each slice, run the network, and finish what it gives."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from coil2coil.denoising.model import Model
from coil2coil.denoising.neighbours import reach, to_channels, with_neighbours
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.denoising.patterns import doubt
from coil2coil.denoising.tiles import run_tiled, share_cores
from coil2coil.errors import InputError
from coil2coil.series.series import Result


@dataclass(frozen=True)
class _Prepared:
    """One slice, cut to its non-zero part. That saves time, and makes the result independent of any padding."""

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
    keep_patterns: bool = True,
) -> Result:
    """Denoise evenly spaced slices, (n_slices, rows, columns), to float32, or complex64 for complex input.

    `voxel_size` is (slice spacing, row spacing, column spacing) in mm; without it the slices are unrelated.
    Zero and non-finite voxels count as outside the image and stay as they are. A magnitude model keeps the phase.
    With `keep_patterns`, a region where the model would erase a fine regular pattern stays as it is too.
    """
    check_strength(strength)
    info, is_complex = model.info, np.iscomplexobj(stack)
    if info.complex and not is_complex:
        raise InputError("this model needs complex images and these are magnitude; use a model for magnitudes")
    image = np.array(stack, np.complex64 if is_complex else np.float32, order="C")
    if strength == 0 or image.size == 0:
        return Result(stack, image)
    by_magnitude = is_complex and not info.complex
    source = np.abs(image) if by_magnitude else stack
    offset, scale = offset_and_scale(source, info.normalisation)
    workers, cores_each = share_cores(image.shape, model.threads)
    graph = model.graph(cores_each)

    def denoise_slice(index: int) -> None:
        window = with_neighbours(source, index, info.neighbours, reach(voxel_size, info.neighbours))
        if not (one := _prepare(window, offset, scale)):
            return
        output = run_tiled(graph, info, one.channels)["output"]
        given = np.split(one.channels, len(window))[info.neighbours]
        trust = 1 - doubt(given, np.where(one.present, output, given)) if keep_patterns else 1
        values = _finish(one, output * scale + offset, strength * trust)
        target = image[index][one.area]
        target[one.present] = target[one.present] * (values / one.noisy[one.present]) if by_magnitude else values

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(denoise_slice, range(len(image))))
    return Result(stack, image)


def _prepare(window: np.ndarray, offset: float, scale: float) -> _Prepared | None:
    """From a slice amid its neighbours. None where the slice is blank or constant."""
    window[~np.isfinite(window)] = 0
    middle = len(window) // 2
    present = window[middle] != 0
    values = window[middle][present]
    if np.all(values == values[:1]):
        return None
    area = tuple(slice(found[0], found[-1] + 1) for found in (np.flatnonzero(present.any(axis)) for axis in (1, 0)))
    window = window[:, *area]
    return _Prepared(area, present[area], window[middle], (to_channels(window) - offset) / scale)


def _finish(one: _Prepared, output: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """The new values of the voxels that are present, `share` of the way to the network's output."""
    if not np.isfinite(output).all():
        raise InputError("the model gave values that are not finite; train it again or use the bundled model")
    values = output[0] + 1j * output[1] if len(output) == 2 else np.maximum(output[0], np.minimum(one.noisy, 0))
    return (one.noisy + share * (values - one.noisy))[one.present]
