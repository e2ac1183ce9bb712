"""Slabs of true signal, cut from real volumes as if they had been scanned with other voxels and contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from coil2coil.denoising.neighbours import WIDEST_SPACING
from coil2coil.simulation.random_draws import log_uniform

TISSUE = 0.4
"""Brighter voxels are taken as tissue, whose mean is about 1."""
LARGEST_PIXEL = 3.8
"""In mm. No image is made coarser than this."""


@dataclass(frozen=True)
class Volume:
    """A real magnitude volume, with an estimate of the noise that it came with."""

    image: np.ndarray
    """(slices, rows, columns), scaled so that tissue averages about 1."""
    voxel_size: tuple[float, ...]
    """(slice spacing, row spacing, column spacing) in mm."""
    residual: np.ndarray
    """What a denoiser takes out of the image: the scan's own noise, and some fine texture with it."""
    own_noise: float
    """The standard deviation of the residual in tissue."""

    @property
    def is_3d(self) -> bool:
        """Whether its slices are thin enough for it to be cut in any plane."""
        return self.voxel_size[0] <= min(1.6, 4 * self.voxel_size[1])


@dataclass(frozen=True)
class Slab:
    """The noise-free object of one simulated scan."""

    image: np.ndarray
    """(slices, rows, columns), with tissue near 1."""
    snr: float
    """The SNR to scan it at, so that σ is 1 / snr."""
    related: bool = True
    """Whether its slices lie close enough to tell something about each other."""
    thin: bool = True
    """Whether its slices are about as thin as its pixels are wide."""


def crop_kspace(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Lower the in-plane resolution to `shape` as a scanner does, sharply and with Gibbs ringing."""
    kept = fft.dctn(image, axes=(1, 2), norm="forward")[:, : shape[0], : shape[1]]
    return fft.idctn(kept, axes=(1, 2), norm="forward")


def slice_profiles(n_in: int, n_out: int, step: float, thickness: float) -> np.ndarray:
    """Weights (n_out, n_in) that average thin slices into thicker ones with a rectangular profile.

    `step` is their spacing and `thickness` their width, both counted in thin slices.
    """
    starts, edges = step * np.arange(n_out)[:, None], np.arange(n_in)
    overlap = np.clip(np.minimum(starts + thickness, edges + 1) - np.maximum(starts, edges), 0, None)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)


def change_contrast(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random gamma, or a piecewise linear grey scale under which tissues may swap places. Air stays dark."""
    if rng.random() < 0.6:
        return image ** np.float32(log_uniform(rng, 0.75, 1.4))
    knots = np.array([0, 0.25, 0.6, 0.9, 1.3, 2, 10])
    values = knots * np.exp(rng.normal(0, 0.3, len(knots)))
    return np.interp(image, knots, values).astype(np.float32)


def _pixel_size(voxel: tuple[float, ...], thin: bool, large_voxels: bool, rng: np.random.Generator) -> float:
    """The simulated scan's pixel size in mm."""
    if large_voxels:
        return min(rng.uniform(2.0, LARGEST_PIXEL), 6 * max(voxel[1:]))
    if thin:
        return max(voxel) * (1.0 if rng.random() < 0.5 else log_uniform(rng, 1, 1.8))
    return min(max(voxel[1:]) * log_uniform(rng, 1, 2.8), LARGEST_PIXEL)


def _slice_step(spacing: float, pixel: float, thin: bool, is_3d: bool, rng: np.random.Generator) -> float:
    """The simulated scan's slice spacing, in slices of the volume."""
    if thin:
        step = max(1.0, pixel / spacing)
        return round(step) if step < 1.3 else step
    if is_3d:
        return rng.uniform(2, 7) / spacing
    return 2 if 2 * spacing <= WIDEST_SPACING and rng.random() < 0.55 else 1


def _block_around_tissue(image: np.ndarray, extent: np.ndarray, rng: np.random.Generator) -> tuple[slice, ...]:
    points = rng.integers(0, image.shape, (64, 3))
    centre = points[np.argmax(image[tuple(points.T)] > TISSUE)]
    start = np.clip(centre - extent // 2, 0, image.shape - extent)
    return tuple(slice(first, first + n) for first, n in zip(start, extent, strict=True))


def draw_slab(
    volumes: Sequence[Volume], shape: tuple[int, int, int], snr: float, large_voxels: bool, rng: np.random.Generator
) -> Slab:
    """A block of at most `shape` around some tissue. Large and three-dimensional volumes are chosen more often.

    The anatomy keeps as much of its residual, and so of its texture, as the noise to be added will drown. The SNR is
    lowered to the anatomy's own where need be, or the anatomy's noise would be taught as signal.
    """
    odds = np.array([volume.image.size ** (1 / 3) * (4 if volume.is_3d else 1) for volume in volumes])
    volume = volumes[rng.choice(len(volumes), p=odds / odds.sum())]
    thin = volume.is_3d and rng.random() < 0.75
    order = rng.permutation(3) if volume.is_3d else np.arange(3)
    image, residual = volume.image.transpose(order), volume.residual.transpose(order)
    voxel = tuple(volume.voxel_size[axis] for axis in order)

    pixel = _pixel_size(voxel, thin, large_voxels, rng)
    step = _slice_step(voxel[0], pixel, thin, volume.is_3d, rng)
    thickness = step * (rng.uniform(0.7, 1) if step > 2 else 1)
    factors = np.array([step, max(1, pixel / voxel[1]), max(1, pixel / voxel[2])])
    size = np.clip(np.array(image.shape) / factors, 1, shape).astype(int)
    place = _block_around_tissue(image, np.minimum(np.ceil(size * factors).astype(int), image.shape), rng)

    own_snr = (thickness * factors[1] * factors[2]) ** 0.5 / volume.own_noise
    if snr > own_snr:
        snr = log_uniform(rng, 0.35 * own_snr, own_snr)
    kept = np.float32(np.clip(own_snr / snr / log_uniform(rng, 2, 6) / (1.5 if thin else 1), 0.12, 1))
    block = image[place] - (1 - kept) * residual[place]
    if rng.random() < 0.5:
        block = change_contrast(np.maximum(block, 0), rng)
    block = np.tensordot(slice_profiles(len(block), size[0], step, thickness), block, 1)
    return Slab(np.abs(crop_kspace(block, tuple(size[1:]))), float(snr), voxel[0] <= WIDEST_SPACING, thin)
