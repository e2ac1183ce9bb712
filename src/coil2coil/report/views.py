"""A series before and after, as the data that the page's script shows. data.js describes each field."""

from base64 import b64encode
from math import prod
from typing import Any

import numpy as np
from isal import isal_zlib
from scipy import ndimage

from coil2coil.denoising.model import Model
from coil2coil.denoising.stack import estimate
from coil2coil.report.places import places
from coil2coil.report.residual import Residual, measure_residual
from coil2coil.series.geometry import spread
from coil2coil.series.inside import inside
from coil2coil.series.series import Series

N_PLACES, N_MEASURED = 10, 4
SLICES_PER_ESTIMATE, NOISE_STRIDE = 10, 4
"""The noise is smooth, so it is estimated in one of this many slices, and stored for one of this many pixels."""
NOT_FINITE = 2**16 - 1


def view(before: Series, after: Series, model: Model, most_voxels: int) -> tuple[dict[str, Any], Residual]:
    """Every slice of as many volumes as fit, and the residual of the sampled volume in which anatomy shows most."""
    indices = spread(len(before.volumes), max(1, most_voxels // prod(before.shape)))
    measured, volumes, found, residuals = spread(len(indices), N_MEASURED), [], [], []
    middle = before.read(indices[len(indices) // 2])  # the first may be of another kind, as in diffusion
    noise = _noise(before.upright(np.abs(middle) if before.is_complex else middle), before, model)
    shown = middle[:, ::NOISE_STRIDE, ::NOISE_STRIDE] != 0
    del middle
    for number, index in enumerate(indices):
        old, new = (np.abs(x) if series.is_complex else x for series in (before, after) for x in [series.read(index)])
        present = np.stack([inside(plane) for plane in old])
        stacks = [before.upright(np.where(present, image, 0)) for image in (old, new)]
        residuals += [measure_residual(*stacks)] if number in measured else []
        for place in places(stacks[0], stacks[1], 1 if noise is None else noise, N_PLACES):
            found.append({"score": round(place.score, 1), "volume": number, "voxel": before.slicing.voxel(place.voxel)})
        facts, values = before.volumes[index], old[:, ::2, ::2][present[:, ::2, ::2]]
        window = np.percentile(values, (0.5, 99.9)).tolist() if values.size else [0, 1]
        labels = ("TE {:g} ms", facts.echo_time), ("b {:g}", facts.b_value)
        removed = np.mean(np.square((stacks[0] - stacks[1])[:, ::2, ::2], dtype=float)) / max(present.mean(), 1e-9)
        volumes.append(
            {
                "index": index,
                "about": ", ".join(text.format(x) for text, x in labels if x is not None),
                "instances": facts.instances,
                "window": [min(0, window[0]), 1.15 * window[1]],
                "reach": 3 * float(np.sqrt(removed)),
                "before": _packed(old, present),
                "after": _packed(new, present),
            }
        )
    coarse = None if noise is None else before.as_stored(noise)[:, ::NOISE_STRIDE, ::NOISE_STRIDE] * shown
    slicing = before.slicing
    return {
        "size": before.shape[::-1],
        "spacing": slicing.sizes,
        "order": slicing.order,
        "flips": [axis in slicing.flips for axis in range(3)],
        "plane": slicing.order.index(slicing.axes[0]),
        "is3d": slicing.voxel_size is not None,
        "oriented": before.is_oriented,
        "count": len(before.volumes),
        "volumes": volumes,
        "noise": None if coarse is None else _packed(coarse, coarse > 0) | {"stride": NOISE_STRIDE},
        "places": sorted(found, key=lambda one: -abs(one["score"]))[:N_PLACES],  # type: ignore[arg-type]
    }, max(residuals, key=lambda one: (one.edge_loss, one.rms))


def _noise(stack: np.ndarray, series: Series, model: Model) -> np.ndarray | None:
    """From the input, so that a report can follow a finished run. Each slice takes the nearest estimate."""
    if "noise" not in model.outputs or model.info.complex:
        return None
    filled = np.flatnonzero(stack.any((1, 2)))
    chosen = filled[spread(len(filled), max(2, len(filled) // SLICES_PER_ESTIMATE))]
    noise = estimate(stack, model, voxel_size=series.slicing.voxel_size, noise_map=True, only=chosen.tolist()).noise
    if noise is None or not noise.any():
        return None
    sums, weights = (ndimage.gaussian_filter(x, 4, axes=(1, 2)) for x in (noise[chosen], np.sign(noise[chosen])))
    planes = (sums + 1e-3 * np.median(noise[noise > 0])) / (weights + 1e-3)
    return planes[np.abs(np.arange(len(stack))[:, None] - chosen).argmin(1)]


def _packed(volume: np.ndarray, present: np.ndarray) -> dict[str, Any]:
    """16 bits a voxel, which is exact for whole numbers. The high bytes come first, since they compress."""
    low, high = (float(extreme(volume, initial=0, where=present & np.isfinite(volume))) for extreme in (np.min, np.max))
    is_whole = high - low < NOT_FINITE and np.array_equal(volume, np.rint(volume), equal_nan=True)
    step = 1.0 if is_whole else (high - low) / (NOT_FINITE - 1) or 1.0
    codes = np.empty((2, *volume.shape), np.uint8)
    for index, plane in enumerate(volume):
        with np.errstate(invalid="ignore", over="ignore"):
            numbers = np.rint((plane - low) / step)
            numbers = np.where((numbers >= 0) & (numbers < NOT_FINITE), numbers, NOT_FINITE).astype(np.uint16)
        codes[:, index] = numbers >> 8, numbers & 255
    return {"low": low, "step": step, "data": b64encode(isal_zlib.compress(codes.data, 1)).decode()}
