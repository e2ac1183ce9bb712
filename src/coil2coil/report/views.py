"""A stack of slices before and after denoising, as the data that the page's viewer shows.

The structs here are written into the page as JSON, with their names in camel case. data.js describes each field.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from math import prod

import numpy as np
from msgspec import Struct

from coil2coil.report.hotspots import Hotspot, find_hotspots
from coil2coil.report.residual import Residual, measure_residual
from coil2coil.report.volume_encoding import pack
from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.series import Series
from coil2coil.series.valid_mask import valid_mask
from coil2coil.study.measures import Comparison, shown_volumes

N_HOTSPOTS = 10
N_MEASURED_VOLUMES = 4
"""The residual is measured in this many of a series' volumes."""
IMAGE_BITS = 16
NOISE_BITS = 10
"""The significant bits that are kept of images and of noise maps, for the five and three digits that the page shows."""
WINDOW_PERCENTILES = (0.5, 99.9)
WINDOW_HEADROOM = 0.15
"""White lies this fraction above the upper percentile, so that the brightest tissue does not saturate."""
RESIDUAL_WINDOW_RMS = 3
"""The residual is first drawn from minus to plus this many times its RMS."""
SAMPLED_PIXELS = np.s_[:, ::2, ::2]
"""The display windows are set from every second row and column, to save time."""


class PackedVolume(Struct, frozen=True):
    data: str


class PackedNoiseMap(Struct, frozen=True):
    data: str
    window: list[float]


class VolumeData(Struct, frozen=True, rename="camel"):
    index: int
    echo_time: float | None
    b_value: float | None
    instances: Sequence[int]
    window: list[float]
    reach: float
    before: PackedVolume
    after: PackedVolume
    noise: int | None


class HotspotData(Struct, frozen=True):
    score: float
    volume: int
    voxel: list[int]


class ViewData(Struct, frozen=True, rename="camel"):
    size: Sequence[int]
    spacing: Sequence[float]
    order: Sequence[int]
    flips: list[bool]
    plane: int
    is3d: bool
    oriented: bool
    count: int
    volumes: list[VolumeData]
    noise_maps: list[PackedNoiseMap]
    places: list[HotspotData]


@dataclass(frozen=True)
class View:
    """What the page shows of one stack, and what was measured of its residual."""

    data: ViewData
    residuals: list[Residual]  # of a few volumes; none for a phase image, whose values are not intensities


def make_view(comparison: Comparison, max_voxels: int, pool: Executor) -> View:
    """Prepare every slice of as many evenly spaced volumes as fit into `max_voxels`, and of at least one.

    The independent steps for one volume run side by side in `pool`. Only one volume is held unpacked at a time.
    """
    series = comparison.before
    available = shown_volumes(series)
    n_fitting = max(1, max_voxels // prod(series.shape))
    indices = [available[number] for number in evenly_spaced_indices(len(available), n_fitting)]
    measured = evenly_spaced_indices(len(indices), N_MEASURED_VOLUMES)

    volumes: list[VolumeData] = []
    hotspots: list[HotspotData] = []
    residuals: list[Residual] = []
    noise_maps: list[PackedNoiseMap] = []
    previous_noise = None
    for number, index in enumerate(indices):
        before = _read_real(series, index)
        reading_after = pool.submit(_read_real, comparison.after, index)
        packed_before = pool.submit(pack, before, IMAGE_BITS)
        noise = comparison.noise.get(index)
        packed_noise = None
        if noise is not None and noise is not previous_noise:  # A volume file has one map for all its volumes.
            packed_noise = pool.submit(_pack_noise_map, noise)
            previous_noise = noise
        valid = np.stack([valid_mask(plane) for plane in before])
        window = pool.submit(_display_window, before, valid)
        upright_before = series.upright(_zero_outside(valid, before))

        after = reading_after.result()
        packed_after = pool.submit(pack, after, IMAGE_BITS)
        upright_after = series.upright(_zero_outside(valid, after))
        residual_window = pool.submit(_residual_window, upright_before, upright_after, valid)
        if not comparison.is_phase:
            sigma = None if noise is None else series.upright(noise)
            residual = (
                pool.submit(measure_residual, upright_before, upright_after, sigma) if number in measured else None
            )
            found = find_hotspots(upright_before, upright_after, 1 if sigma is None else sigma, N_HOTSPOTS, pool.map)
            hotspots += [_hotspot_data(hotspot, series, number) for hotspot in found]
            if residual:
                residuals.append(residual.result())

        if packed_noise:
            noise_maps.append(packed_noise.result())
        volumes.append(
            VolumeData(
                index=index,
                echo_time=series.volumes[index].echo_time,
                b_value=series.volumes[index].b_value,
                instances=series.volumes[index].instances,
                window=window.result(),
                reach=residual_window.result(),
                before=PackedVolume(packed_before.result()),
                after=PackedVolume(packed_after.result()),
                noise=None if noise is None else len(noise_maps) - 1,
            )
        )

    slicing = series.slicing
    data = ViewData(
        size=series.shape[::-1],
        spacing=slicing.sizes,
        order=slicing.order,
        flips=[axis in slicing.flips for axis in range(3)],
        plane=slicing.order.index(slicing.axes[0]),
        is3d=slicing.voxel_size is not None,
        oriented=series.is_oriented,
        count=len(series.volumes),
        volumes=volumes,
        noise_maps=noise_maps,
        places=sorted(hotspots, key=lambda one: -abs(one.score))[:N_HOTSPOTS],
    )
    return View(data, residuals)


def _read_real(series: Series, index: int) -> np.ndarray:
    """Read one volume, as its magnitude if it is complex."""
    return np.abs(series.read(index)) if series.is_complex else series.read(index)


def _zero_outside(valid: np.ndarray, volume: np.ndarray) -> np.ndarray:
    """Set what is not `valid`, such as NaN and fill values, to zero. Most volumes have none, and are not copied."""
    return np.where(valid, volume, 0) if np.any((volume != 0) & ~valid) else volume


def _hotspot_data(hotspot: Hotspot, series: Series, volume: int) -> HotspotData:
    """Address a hotspot of the upright stack by the stored axes, as the page does."""
    return HotspotData(round(hotspot.score, 1), volume, series.slicing.voxel(hotspot.voxel))


def _pack_noise_map(noise: np.ndarray) -> PackedNoiseMap:
    return PackedNoiseMap(pack(noise, NOISE_BITS), _display_window(noise, noise > 0))


def _residual_window(before: np.ndarray, after: np.ndarray, valid: np.ndarray) -> float:
    """Return half the width of the residual's first display window. Both stacks are zero where they are not `valid`."""
    if not valid.any():
        return 0.0
    mean_square = np.mean(np.square(before[SAMPLED_PIXELS] - after[SAMPLED_PIXELS], dtype=float))
    valid_fraction = np.count_nonzero(valid) / valid.size
    return RESIDUAL_WINDOW_RMS * float(np.sqrt(mean_square / valid_fraction))


def _display_window(volume: np.ndarray, valid: np.ndarray) -> list[float]:
    """Return the values that are first drawn black and white. Black is zero unless the image has negative values."""
    values = volume[SAMPLED_PIXELS][valid[SAMPLED_PIXELS]]
    if not values.size:
        return [0, 1]
    low, high = np.percentile(values, WINDOW_PERCENTILES).tolist()
    return [min(0, low), high + WINDOW_HEADROOM * abs(high)]
