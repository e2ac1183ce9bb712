"""Reading a series once, and noting what the later stages need to know of the whole."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coil2coil.denoising.joint.volume_store import VolumeStore
from coil2coil.denoising.signed_data import NegativeValues, Signs, classify_signs

NOISE_MAP_STRIDE = 4
"""Noise maps are smooth, so their ratio is sampled at only every fourth row and column."""


@dataclass(frozen=True)
class InputVolume:
    """One volume on its way into the joint denoiser.

    Attributes:
        image: (n_slices, rows, columns), with zeros outside the image.
        sigma: Its noise map, if that is known. The maps of one series differ only by a factor.
        may_join: False if an earlier pass has found that this volume is better denoised on its own.
    """

    image: np.ndarray
    sigma: np.ndarray | None = None
    may_join: bool = True


@dataclass(frozen=True)
class LoadedSeries:
    """A real-valued series with its statistics.

    Attributes:
        volumes: (n_volumes, n_slices, rows, columns).
        brightness: The mean absolute value over the volumes, (n_slices, rows, columns).
        valid: Where the brightness is not zero.
        coverage: Each slice's signal over that of the brightest slice, in the volume where this ratio is lowest,
            (n_slices,). It is low for a slice that drops out in any volume.
        signs: Whether the series as a whole holds magnitudes.
        volume_signs: The same for each volume.
        sigma: The first volume's noise map, if it is known.
        sigma_ratios: Each volume's known noise level over the first one's, (n_volumes,).
        may_join: Each volume's `InputVolume.may_join`.
    """

    volumes: VolumeStore
    brightness: np.ndarray
    valid: np.ndarray
    coverage: np.ndarray
    signs: Signs
    volume_signs: list[Signs]
    sigma: np.ndarray | None
    sigma_ratios: np.ndarray
    may_join: np.ndarray


def load_series(inputs: Iterable[InputVolume], store: VolumeStore) -> LoadedSeries:
    """Fill `store` with the volumes, and gather their statistics in the same pass."""
    n_volumes, n_slices = store.shape[:2]
    brightness = np.zeros(store.shape[1:], np.float32)
    coverage = np.ones(n_slices)
    sigma_ratios = np.ones(n_volumes, np.float32)
    may_join = np.ones(n_volumes, bool)
    first_sigma = None
    negative_values = []
    sampled = np.s_[:, ::NOISE_MAP_STRIDE, ::NOISE_MAP_STRIDE]
    for number, volume in enumerate(inputs):
        store[number] = volume.image
        may_join[number] = volume.may_join
        magnitude = np.abs(volume.image)
        brightness += magnitude / n_volumes
        slice_sums = magnitude.sum((1, 2), dtype=float)
        if slice_sums.any():
            coverage = np.minimum(coverage, slice_sums / slice_sums.max())
        negative_values.append(NegativeValues.of(volume.image))
        if volume.sigma is not None:
            first_sigma = volume.sigma if first_sigma is None else first_sigma
            sigma_ratios[number] = np.median(volume.sigma[sampled] / first_sigma[sampled])
    return LoadedSeries(
        volumes=store,
        brightness=brightness,
        valid=brightness > 0,
        coverage=coverage,
        signs=classify_signs(*negative_values),
        volume_signs=[classify_signs(values) for values in negative_values],
        sigma=first_sigma,
        sigma_ratios=sigma_ratios,
        may_join=may_join,
    )
