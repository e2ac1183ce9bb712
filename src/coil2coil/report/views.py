"""A series before and after, as the data that the page's script shows. data.js describes each field."""

from concurrent.futures import Executor
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from coil2coil.report.packing import pack
from coil2coil.report.places import places
from coil2coil.report.residual import Residual, measure_residual
from coil2coil.series.geometry import spread
from coil2coil.series.inside import inside
from coil2coil.series.series import Series
from coil2coil.study.measures import Comparison, shown_volumes

N_PLACES = 10
N_MEASURED = 4
"""The residual is measured in this many of a series' volumes."""
IMAGE_BITS, NOISE_BITS = 16, 10
"""Significant bits, for the five and three digits that the page shows."""


@dataclass(frozen=True)
class View:
    data: dict[str, Any]
    residuals: list[Residual]  # of some volumes; none for a phase image, whose values are no intensities


def view(comparison: Comparison, most_voxels: int, pool: Executor) -> View:
    """Every slice of as many volumes as fit. The steps for one volume run side by side in `pool`."""
    series, slicing = comparison.before, comparison.before.slicing
    available = shown_volumes(series)
    indices = [available[n] for n in spread(len(available), max(1, most_voxels // prod(series.shape)))]
    measured = spread(len(indices), N_MEASURED)
    volumes, found, residuals = [], [], []
    noise_maps: list[dict[str, Any]] = []
    last_noise = None
    for number, index in enumerate(indices):
        before, after = _read(series, index), _read(comparison.after, index)
        present = np.stack([inside(plane) for plane in before])
        noise = comparison.noise.get(index)
        old, new = (series.upright(np.where(present, image, 0)) for image in (before, after))
        sigma = None if noise is None else series.upright(noise)
        search = residual = None
        if not comparison.is_phase:
            search = pool.submit(places, old, new, 1 if sigma is None else sigma, N_PLACES)
            residual = pool.submit(measure_residual, old, new, sigma) if number in measured else None
        packed_before, packed_after = (pool.submit(pack, image, IMAGE_BITS) for image in (before, after))
        window, reach = pool.submit(_window, before, present), pool.submit(_reach, old, new, present)
        if noise is not None and noise is not last_noise:  # a volume file has one map for all its volumes
            packed_noise, noise_window = pool.submit(pack, noise, NOISE_BITS), pool.submit(_window, noise, noise > 0)
            noise_maps.append({"data": packed_noise.result(), "window": noise_window.result()})
            last_noise = noise
        if residual:
            residuals.append(residual.result())
        for place in search.result() if search else []:
            found.append({"score": round(place.score, 1), "volume": number, "voxel": slicing.voxel(place.voxel)})
        volumes.append(
            {
                "index": index,
                "echoTime": series.volumes[index].echo_time,
                "bValue": series.volumes[index].b_value,
                "instances": series.volumes[index].instances,
                "window": window.result(),
                "reach": reach.result(),
                "before": {"data": packed_before.result()},
                "after": {"data": packed_after.result()},
                "noise": None if noise is None else len(noise_maps) - 1,
            }
        )
    data = {
        "size": series.shape[::-1],
        "spacing": slicing.sizes,
        "order": slicing.order,
        "flips": [axis in slicing.flips for axis in range(3)],
        "plane": slicing.order.index(slicing.axes[0]),
        "is3d": slicing.voxel_size is not None,
        "oriented": series.is_oriented,
        "count": len(series.volumes),
        "volumes": volumes,
        "noiseMaps": noise_maps,
        "places": sorted(found, key=lambda one: -abs(one["score"]))[:N_PLACES],  # type: ignore[arg-type]
    }
    return View(data, residuals)


def _read(series: Series, index: int) -> np.ndarray:
    return np.abs(series.read(index)) if series.is_complex else series.read(index)


def _reach(before: np.ndarray, after: np.ndarray, present: np.ndarray) -> float:
    """Three times the root mean square of the residual, which is the range that it is drawn in at first."""
    mean_square = np.mean(np.square(before[:, ::2, ::2] - after[:, ::2, ::2], dtype=float)) / max(present.mean(), 1e-9)
    return 3 * float(np.sqrt(mean_square))


def _window(volume: np.ndarray, present: np.ndarray) -> list[float]:
    """The values that are drawn black and white at first."""
    values = volume[:, ::2, ::2][present[:, ::2, ::2]]
    if not values.size:
        return [0, 1]
    low, high = np.percentile(values, (0.5, 99.9)).tolist()
    return [min(0, low), high + 0.15 * abs(high)]
