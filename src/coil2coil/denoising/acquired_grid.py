"""Denoising an interpolated image on the grid that it was acquired on.

Let D sample an image y at the acquired voxels, U interpolate back by zero-filling, and f denoise. The result is

    y − U(Dy − f(Dy))

so only what was removed is interpolated. D filters nothing, so σ is the same on both grids, and a magnitude's noise is
still Rician. After a crop of k-space, the network would no longer recognise air, and would leave its floor.

A magnitude has a little noise beyond the band too. For a signal s, the modulus turns the noise n across the phase into
n²/2s, which is of the order of σ²/s and has twice the band. That much of y − UDy is removed as well.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from coil2coil.denoising.band_edge import acquired_shape, lies_within
from coil2coil.denoising.stack import kept_positive
from coil2coil.series.geometry import spread
from coil2coil.series.inside import inside
from coil2coil.series.series import Result, Series

CHECKED_VOLUMES = 5
"""The first volume gives the grid, and this many of the others must bear it out."""
MODULUS_NOISE = 2.0
"""The most that is removed from beyond the band of a magnitude, in units of σ²/√(s² + σ²)."""


@dataclass(frozen=True)
class AcquiredGrid:
    """A series and the coarser grid within its slices. Volumes come and go as they are stored."""

    exported: Series
    shape: tuple[int, int]  # the rows and columns of an upright slice, as acquired
    signed_share: float  # a real volume with a smaller share of negative voxels is a magnitude

    @classmethod
    def find(cls, series: Series, indices: list[int], signed_share: float) -> "AcquiredGrid | None":
        """The grid of these volumes. None unless they were interpolated; raw data come on their own grid already."""
        if series.physics or 0 in series.shape:
            return None
        first = series.upright(series.read(indices[0]))
        shape = acquired_shape(first)
        others = (series.upright(series.read(indices[1 + n])) for n in spread(len(indices) - 1, CHECKED_VOLUMES))
        if shape == first.shape[1:] or not all(lies_within(stack, shape) for stack in others):
            return None
        return cls(series, shape, signed_share)

    @property
    def series(self) -> Series:
        """The series on this grid. It has no position, since masks and maps are placed on the exported one."""
        exported = self.exported
        n_slices = exported.shape[::-1][exported.slicing.axes[0]]
        shape = exported.as_stored(np.broadcast_to(0, (n_slices, *self.shape))).shape
        steps = None if exported.steps is None else exported.steps * np.divide(exported.shape, shape)[::-1]
        return replace(exported, shape=shape, steps=steps, origin=None, read=self._read)

    def sampled(self, smooth_map: np.ndarray) -> np.ndarray:
        """A smooth map, such as σ, on this grid."""
        return self.exported.as_stored(_nearest(self.exported.upright(smooth_map), self.shape))

    def restored(self, index: int, result: Result) -> Result:
        """The result for one volume of `series`, on the exported grid."""
        source, coarse = self.exported.read(index), result.map(self.exported.upright)
        image = np.array(self.exported.upright(source), result.image.dtype, order="C")
        noise = None if coarse.noise is None else np.zeros(image.shape, np.float32)
        is_magnitude = self._is_magnitude(image)
        for number, plane in enumerate(image):
            before, after, present = coarse.source[number], coarse.image[number], inside(plane)
            sigma = None if coarse.noise is None else coarse.noise[number]
            if noise is not None and sigma is not None:
                noise[number] = _nearest(sigma, plane.shape) * present
            if is_magnitude:
                denoised = _denoised_magnitude(plane, before, after, sigma)
            else:
                denoised = plane - _resized(before - after, plane.shape)
            if np.iscomplexobj(plane):  # The phase keeps noise, which would cancel signal between the coarse voxels.
                size = _denoised_magnitude(np.abs(np.where(present, plane, 0)), np.abs(before), np.abs(after), sigma)
                denoised = size * np.exp(1j * np.angle(denoised))
            np.copyto(plane, denoised, where=present)
        return replace(replace(result, image=image, noise=noise).map(self.exported.as_stored), source=source)

    def _read(self, index: int) -> np.ndarray:
        stack = self.exported.upright(self.exported.read(index))
        coarse = np.stack([_reduced(np.ascontiguousarray(plane), self.shape) for plane in stack])
        # Ringing must not make a magnitude pass for a signed image.
        return self.exported.as_stored(np.abs(coarse) if self._is_magnitude(stack) else coarse)

    def _is_magnitude(self, volume: np.ndarray) -> bool:
        if np.iscomplexobj(volume):
            return False
        return bool(np.count_nonzero(volume < 0) < self.signed_share * np.count_nonzero(volume != 0))


def _denoised_magnitude(
    exported: np.ndarray, before: np.ndarray, after: np.ndarray, sigma: np.ndarray | None
) -> np.ndarray:
    """A slice less what was removed on the coarse grid, and less what noise explains beyond the band if σ is known."""
    removed = _resized(before - after, exported.shape)
    if sigma is not None:
        share = np.divide(sigma, np.hypot(after, sigma), out=np.zeros_like(sigma), where=sigma > 0)
        bound = _nearest(MODULUS_NOISE * sigma * share, exported.shape)
        in_band, _ = _resized_within(before, before != 0, exported.shape)
        removed += np.clip(exported - in_band, -bound, bound)
    return kept_positive(exported - removed, exported)


@lru_cache(8)
def _resizing(old: int, new: int) -> np.ndarray:
    """The matrix, (old, new), that evaluates a line's cosine series at other points. Its two ends stay apart."""
    frequencies = np.arange(old)
    before, after = (np.cos(np.pi * np.outer((np.arange(n) + 0.5) / n, frequencies)) for n in (old, new))
    return ((before * np.where(frequencies, 2, 1) / old) @ after.T).astype(np.float32)


def _resized_rows(plane: np.ndarray, length: int) -> np.ndarray:
    if np.iscomplexobj(plane):
        return _resized_rows(plane.real.copy(), length) + 1j * _resized_rows(plane.imag.copy(), length)
    return plane if length == plane.shape[1] else plane @ _resizing(plane.shape[1], length)


def _resized(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return _resized_rows(_resized_rows(plane.T, shape[0]).T, shape[1])


def _reduced(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    values, present = _resized_within(plane, inside(plane), shape)
    return values * present


def _resized_within(plane: np.ndarray, present: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Resize the pixels that are present, and that mask. A new pixel is present if any that it covers is."""
    for length in shape[::-1]:
        nearest = _nearest_indices(length, plane.shape[1])
        plane = _resized_rows(_extended(plane, present), length).T
        first, after = (np.searchsorted(nearest, np.arange(length), side) for side in ("left", "right"))
        columns, last = np.ascontiguousarray(present.T), np.maximum(after - 1, 0)
        present = np.logical_or.reduce([columns[np.minimum(first + n, last)] for n in range(max(after - first))])
    return plane, present


def _extended(plane: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each absent pixel takes the nearest value in its row, so that the rim of a mask does not ring."""
    if present.all():
        return plane
    if not present.any():
        return np.zeros_like(plane)
    values, known, absent = plane.flatten(), np.flatnonzero(present), np.flatnonzero(~present)
    n_before, width = absent - np.arange(len(absent)), plane.shape[1]
    left, right = known.take(n_before - 1, mode="clip"), known.take(n_before, mode="clip")
    to_left, to_right = (np.abs(side - absent) + width * (side // width != absent // width) for side in (left, right))
    values[absent] = values[np.where(to_left <= to_right, left, right)]
    return values.reshape(plane.shape)


def _nearest_indices(old: int, new: int) -> np.ndarray:
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _nearest(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = map(_nearest_indices, planes.shape[-2:], shape)
    return planes.take(rows, -2).take(columns, -1)
