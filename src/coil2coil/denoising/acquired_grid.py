"""Denoising an interpolated image on the grid that it was acquired on.

Let D sample an image y at the acquired voxels, U interpolate back by zero-filling, and f denoise. The result is

    y − U(Dy − f(Dy))

so only what was removed is interpolated. D filters nothing, so σ is the same on both grids, and a magnitude's noise is
still Rician. After a crop of k-space, the network would no longer recognise air, and would leave its floor.

A magnitude has a little noise beyond the band too. For a signal s, the modulus turns the noise n across the phase into
n²/2s, which is of the order of σ²/s and has twice the band. That much of y − UDy is removed as well.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coil2coil.denoising.band_edge import acquired_shape, lies_within
from coil2coil.denoising.resampling import resample, resample_masked, resample_nearest
from coil2coil.denoising.signed_data import NegativeValues, Signs, classify_signs
from coil2coil.denoising.stack import kept_positive
from coil2coil.resources import single_threaded_blas
from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.series import UNSTATED_MATRIX, Result, Series
from coil2coil.series.valid_mask import valid_mask

N_CHECKED_VOLUMES = 5
"""The first volume gives the grid, and up to this many of the others must bear it out."""
MAX_MODULUS_NOISE = 2.0
"""The most that is removed from beyond the band of a magnitude, in units of σ²/√(s² + σ²)."""


@dataclass(frozen=True)
class AcquiredGrid:
    """An interpolated series, and the coarser grid in plane that it was acquired on.

    The methods take and return volumes in the series' stored orientation.

    Attributes:
        exported: The series as it came.
        shape: The rows and columns of an upright slice, as acquired.
        threads: How many slices are resampled side by side.
    """

    exported: Series
    shape: tuple[int, int]
    threads: int = 1

    @classmethod
    def find(cls, series: Series, indices: list[int], threads: int = 1) -> "AcquiredGrid | None":
        """Find the grid of these volumes. Return None if they were not interpolated, as raw data never are.

        The header's acquisition matrix is used where the images' spectrum bears it out.
        """
        if series.reconstruction_maps or 0 in series.shape:
            return None
        first = series.upright(series.read(indices[0]))
        stated = series.upright_acquisition_matrix
        shape = acquired_shape(first, stated)
        if shape == first.shape[1:]:
            return None
        others = indices[1:]
        for position in evenly_spaced_indices(len(others), N_CHECKED_VOLUMES):
            if not lies_within(series.upright(series.read(others[position])), shape, stated):
                return None
        return cls(series, shape, threads)

    @property
    def series(self) -> Series:
        """The series on this grid, Dy. It has no position, since masks and maps are placed on the exported one."""
        exported = self.exported
        n_slices = len(exported.upright(np.broadcast_to(0, exported.shape)))
        shape = exported.as_stored(np.broadcast_to(0, (n_slices, *self.shape))).shape
        steps = None if exported.steps is None else exported.steps * np.divide(exported.shape, shape)[::-1]
        return replace(
            exported, shape=shape, steps=steps, origin=None, read=self._read, acquisition_matrix=UNSTATED_MATRIX
        )

    def sample_map(self, smooth_map: np.ndarray) -> np.ndarray:
        """Bring a smooth map, such as σ, from the exported grid to this one."""
        return self.exported.as_stored(resample_nearest(self.exported.upright(smooth_map), self.shape))

    def to_exported_grid(self, index: int, result: Result) -> Result:
        """Turn the result for volume `index` of `series` into the result for that volume as it was exported."""
        source = self.exported.read(index)
        coarse = result.map(self.exported.upright)
        image = np.array(self.exported.upright(source), result.image.dtype, order="C")
        noise = np.zeros(image.shape, np.float32)
        is_magnitude = _is_magnitude(image)

        def carry_over(number: int) -> None:
            plane = image[number]
            valid = valid_mask(plane)
            sigma = None if coarse.noise is None else coarse.noise[number]
            if sigma is not None:
                noise[number] = resample_nearest(sigma, plane.shape) * valid
            noisy, denoised = coarse.source[number], coarse.image[number]
            if is_magnitude:
                new_plane = _denoise_magnitude(plane, noisy, denoised, sigma)
            else:
                new_plane = plane - resample(noisy - denoised, plane.shape)
            if np.iscomplexobj(plane):
                # The phase keeps some noise, which would cancel signal between the coarse voxels.
                magnitude = np.abs(np.where(valid, plane, 0))
                magnitude = _denoise_magnitude(magnitude, np.abs(noisy), np.abs(denoised), sigma)
                new_plane = magnitude * np.exp(1j * np.angle(new_plane))
            np.copyto(plane, new_plane, where=valid)

        self._for_each_slice(carry_over, len(image))
        upright = replace(result, image=image, noise=None if coarse.noise is None else noise)
        return replace(upright.map(self.exported.as_stored), source=source)

    def _read(self, index: int) -> np.ndarray:
        stack = self.exported.upright(self.exported.read(index))
        coarse = np.stack(self._for_each_slice(lambda number: self._sample_slice(stack[number]), len(stack)))
        # Ringing must not make a magnitude pass for a signed image.
        return self.exported.as_stored(np.abs(coarse) if _is_magnitude(stack) else coarse)

    def _sample_slice(self, plane: np.ndarray) -> np.ndarray:
        plane = np.ascontiguousarray(plane)
        values, valid = resample_masked(plane, valid_mask(plane), self.shape)
        return values * valid

    def _for_each_slice(self, work: Callable[[int], Any], n_slices: int) -> list[Any]:
        with single_threaded_blas, ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, range(n_slices)))


def _is_magnitude(volume: np.ndarray) -> bool:
    return np.isrealobj(volume) and classify_signs(NegativeValues.of(volume)) is Signs.MAGNITUDE


def _denoise_magnitude(
    exported: np.ndarray, noisy: np.ndarray, denoised: np.ndarray, sigma: np.ndarray | None
) -> np.ndarray:
    """Carry the denoising of one magnitude slice from the acquired grid to the exported one.

    The result is y − U(Dy − f(Dy)) − clip(y − UDy, ±b), with the bound b = 2σ²/√(f(Dy)² + σ²) on the noise that the
    modulus puts beyond the band.

    Args:
        exported: y, (rows, columns).
        noisy: Dy, on the acquired grid.
        denoised: f(Dy).
        sigma: The noise map on the acquired grid. Without it, nothing is removed from beyond the band.
    """
    removed = resample(noisy - denoised, exported.shape)
    if sigma is not None:
        inverse_snr = np.divide(sigma, np.hypot(denoised, sigma), out=np.zeros_like(sigma), where=sigma > 0)
        bound = resample_nearest(MAX_MODULUS_NOISE * sigma * inverse_snr, exported.shape)
        in_band, _ = resample_masked(noisy, noisy != 0, exported.shape)
        removed += np.clip(exported - in_band, -bound, bound)
    return kept_positive(exported - removed, exported)
