"""Denoising a stack of slices with a model, and estimating its noise."""

from typing import Any

import numpy as np

from coil2coil.denoising.model import Model
from coil2coil.denoising.neighbours import are_thin, usable_neighbours
from coil2coil.denoising.network_passes import Pass, PassOutput, plan_passes, run_passes
from coil2coil.errors import InputError
from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.series import Result
from coil2coil.series.smoothing import weighted_smooth
from coil2coil.series.valid_mask import valid_mask

LEAST_KEPT = 0.05
"""A positive voxel keeps at least this share of its value, since a zero would break a fit of logarithms."""
NOISE_SLICES = 12
"""A volume's noise map is estimated in this many slices."""
NOISE_SMOOTHING = 4.0
"""The width in pixels of the Gaussian that smooths it in plane."""


def check_strength(strength: float) -> None:
    if not 0 <= strength <= 1:
        raise InputError(f"the strength must lie between 0 and 1, not {strength}")


def denoise_stack(stack: np.ndarray, model: Model, **options: Any) -> np.ndarray:
    """The image alone of `estimate_stack`, for those who score or train a model."""
    return estimate_stack(stack, model, **options).image


def noise_of_slices(
    stack: np.ndarray, indices: list[int], model: Model, *, voxel_size: tuple[float, ...] | None = None
) -> np.ndarray:
    """The network's estimate of σ in some slices, (len(indices), rows, columns). It is zero outside the image.

    Nothing is denoised, so this takes about a fifteenth of the time of `estimate_stack`.
    """
    return _run_noise_passes(stack, _present(stack), indices, model, voxel_size)


def _run_noise_passes(
    stack: np.ndarray, present: np.ndarray, indices: list[int], model: Model, voxel_size: tuple[float, ...] | None
) -> np.ndarray:
    noise = np.zeros((len(indices), *stack.shape[1:]), np.float32)

    def store(one: Pass, output: PassOutput) -> None:
        noise[indices.index(one.centre)][output.area] = output.noise * present[one.centre][output.area]

    passes = [Pass(index, ()) for index in indices if present[index].any()]
    neighbours = usable_neighbours(voxel_size, model.info.neighbours)
    run_passes(passes, model, _as_input(stack, model), present, neighbours, None, store)
    return noise


def estimate_noise(stack: np.ndarray, model: Model, *, voxel_size: tuple[float, ...] | None = None) -> np.ndarray:
    """The network's estimate of σ as one smooth map in the stack's shape, from a few slices and linear between them."""
    present = _present(stack)
    filled = np.flatnonzero(present.any((1, 2)))
    if not len(filled):
        return np.zeros(stack.shape, np.float32)
    chosen = filled[evenly_spaced_indices(len(filled), NOISE_SLICES)].tolist()
    noise = _run_noise_passes(stack, present, chosen, model, voxel_size)
    planes = weighted_smooth(noise, noise > 0, (0, NOISE_SMOOTHING, NOISE_SMOOTHING))
    planes[planes == 0] = np.median(noise[noise > 0])
    shares = [np.interp(np.arange(len(stack)), chosen, unit) for unit in np.eye(len(chosen))]
    return np.tensordot(np.array(shares, np.float32).T, planes, 1)


def estimate_stack(
    stack: np.ndarray,
    model: Model,
    *,
    voxel_size: tuple[float, ...] | None = None,
    strength: float = 1.0,
    noise_level: np.ndarray | float | None = None,
    noise_map: bool = False,
    only: list[int] | None = None,
    present: np.ndarray | None = None,
    share_passes: bool | None = None,
) -> Result:
    """Denoise evenly spaced slices, (n_slices, rows, columns), to float32, or complex64 for complex input.

    Voxels that are not inside the image stay as they are. A magnitude model keeps the phase.

    Args:
        voxel_size: (slice spacing, row spacing, column spacing) in mm. Without it the slices are unrelated.
        strength: The share of the network's change that is applied.
        noise_level: σ, broadcastable to the stack. A model that cannot be told it makes its own estimate.
        noise_map: Whether the result holds σ.
        only: The slices to denoise, in ascending order, if not all.
        present: The voxels that are inside the image, if the caller has found them already.
        share_passes: Whether each pass of the network denoises several related slices, if the model can. That is
            faster, and less exact in the outer slices of each pass. By default it is done where slices are thin.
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
    source = _as_input(stack, model)
    inside = _present(image) if present is None else present

    def store(one: Pass, output: PassOutput) -> None:
        for index, plane in output.planes.items():
            mask, target = inside[index][output.area], image[index][output.area]
            noisy = source[index][output.area][mask]
            values = _finish(noisy, plane, mask, strength)
            target[mask] = target[mask] * (values / noisy) if is_complex and not info.complex else values
            sigma = output.noise if level is None else level[index][output.area]
            if noise is not None and sigma is not None:
                noise[index][output.area][mask] = sigma[mask]

    neighbours = usable_neighbours(voxel_size, info.neighbours)
    indices = [index for index in (range(len(image)) if only is None else only) if inside[index].any()]
    are_shared = neighbours > 0 and (are_thin(voxel_size) if share_passes is None else share_passes)
    passes = plan_passes(inside, indices, info.slices_per_pass if are_shared else 1)
    run_passes(passes, model, source, inside, neighbours, level, store)
    return Result(stack, image, noise)


def kept_positive(image: np.ndarray, noisy: np.ndarray) -> np.ndarray:
    """Raise `image` to LEAST_KEPT times `noisy` where that is positive, and to `noisy` itself where it is negative."""
    return np.maximum(image, np.minimum(noisy, LEAST_KEPT * noisy))


def _present(stack: np.ndarray) -> np.ndarray:
    """The voxels that are inside the image, found slice by slice to bound the memory."""
    present = np.empty(stack.shape, bool)
    for mask, plane in zip(present, stack, strict=True):
        mask[:] = valid_mask(plane)
    return present


def _as_input(stack: np.ndarray, model: Model) -> np.ndarray:
    """A magnitude model is given the magnitude of a complex stack."""
    return np.abs(stack) if np.iscomplexobj(stack) and not model.info.complex else stack


def _finish(noisy: np.ndarray, output: np.ndarray, present: np.ndarray, share: float) -> np.ndarray:
    """The new values of the voxels that are present, `share` of the way from `noisy` to the network's output."""
    if not np.isfinite(output).all():
        raise InputError("the model gave values that are not finite; train it again or use the bundled model")
    if len(output) == 2:
        values = output[0][present] + 1j * output[1][present]
    else:
        values = kept_positive(output[0][present], noisy)
    return noisy + share * (values - noisy)
