"""Slabs of true signal: real anatomy at many resolutions and contrasts."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import fft

from coil2coil.denoising.neighbours import WIDEST_SPACING
from coil2coil.simulation.coil_arrays import log_uniform

HELD_OUT = ("ms12", "px0001", "uiha")
"""People who are kept for validation."""


@dataclass(frozen=True)
class Volume:
    name: str
    image: np.ndarray
    """(slices, rows, columns), scaled so that tissue averages about 1."""
    voxel_size: tuple[float, ...]
    removed: np.ndarray | None = None
    """What an earlier model takes out of the image: the scan's own noise, and some fine texture with it."""
    own_noise: float = 0

    @property
    def is_3d(self) -> bool:
        return self.voxel_size[0] <= min(1.6, 4 * self.voxel_size[1])


@dataclass(frozen=True)
class Slab:
    image: np.ndarray
    """(slices, rows, columns)"""
    related: bool
    snr: float
    thin: bool = True


def load_volumes(folder: Path, *, held_out: bool) -> list[Volume]:
    volumes = []
    for path in sorted(folder.glob("*.nii.gz")):
        if path.name.startswith(HELD_OUT) == held_out:
            source = nib.load(path)
            image = np.ascontiguousarray(np.moveaxis(source.get_fdata(dtype=np.float32), 2, 0))
            sample = image[:, ::4, ::4]
            image /= sample[sample > 0.15 * np.percentile(sample, 99)].mean()
            rows, columns, spacing = map(float, source.header.get_zooms()[:3])
            volumes.append(Volume(path.name.split(".")[0], image, (spacing, rows, columns)))
    return volumes


def crop_kspace(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Lower the in-plane resolution as a scanner does: sharply, with ringing."""
    kept = fft.dctn(image, axes=(1, 2), norm="forward")[:, : shape[0], : shape[1]]
    return fft.idctn(kept, axes=(1, 2), norm="forward")


def slice_profiles(n_in: int, n_out: int, step: float, thickness: float) -> np.ndarray:
    """Weights (n_out, n_in) that average thin slices into thicker ones."""
    starts, edges = step * np.arange(n_out)[:, None], np.arange(n_in)
    overlap = np.clip(np.minimum(starts + thickness, edges + 1) - np.maximum(starts, edges), 0, None)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)


def change_contrast(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bend the grey scale, at times so far that tissues swap places. Air stays dark."""
    if rng.random() < 0.6:
        return image ** np.float32(log_uniform(rng, 0.75, 1.4))
    knots = np.array([0, 0.25, 0.6, 0.9, 1.3, 2, 10])
    values = knots * np.exp(rng.normal(0, 0.3, len(knots)))
    return np.interp(image, knots, values).astype(np.float32)


def draw_slab(volume: Volume, shape: tuple[int, int, int], coarse: bool, snr: float, rng: np.random.Generator) -> Slab:
    """A block of at most `shape` around some tissue, as if scanned with other voxels. `coarse` asks for large ones.

    The anatomy keeps as much of its own noise, and so of its texture, as the noise to be added will drown.
    """
    image, removed, voxel = volume.image, volume.removed, volume.voxel_size
    thin = volume.is_3d and rng.random() < 0.75
    if volume.is_3d:
        order = rng.permutation(3)
        image, removed, voxel = image.transpose(order), removed.transpose(order), tuple(voxel[n] for n in order)
    if coarse:
        pixel = min(rng.uniform(2.0, 3.8), 6 * max(voxel[1:]))
    elif thin:
        pixel = max(voxel) * (1.0 if rng.random() < 0.5 else log_uniform(rng, 1, 1.8))
    else:
        pixel = max(voxel[1:]) * log_uniform(rng, 1, 2.8)

    related = voxel[0] <= WIDEST_SPACING
    if thin:
        step = max(1.0, pixel / voxel[0])
        step = round(step) if step < 1.3 else step
    elif volume.is_3d:
        step = rng.uniform(2, 7) / voxel[0]
    else:
        step = 2 if 2 * voxel[0] <= WIDEST_SPACING and rng.random() < 0.55 else 1
    thickness = step * (rng.uniform(0.7, 1) if step > 2 else 1)

    factors = np.array([step, max(1, pixel / voxel[1]), max(1, pixel / voxel[2])])
    size = np.minimum(shape, np.array(image.shape) / factors).astype(int)
    extent = np.minimum(np.ceil(size * factors).astype(int), image.shape)
    points = rng.integers(0, image.shape, (64, 3))
    centre = points[np.argmax(image[tuple(points.T)] > 0.4)]
    start = np.clip(centre - extent // 2, 0, image.shape - extent)
    place = tuple(slice(first, first + n) for first, n in zip(start, extent, strict=True))

    own_snr = (thickness * factors[1] * factors[2]) ** 0.5 / volume.own_noise
    if snr > own_snr:  # or the anatomy's own noise would be taught as signal
        snr = log_uniform(rng, 0.35 * own_snr, own_snr)
    kept = np.float32(np.clip(own_snr / snr / log_uniform(rng, 2, 6) / (1.5 if thin else 1), 0.12, 1))
    block = image[place] - (1 - kept) * removed[place]
    if rng.random() < 0.5:
        block = change_contrast(np.maximum(block, 0), rng)
    block = np.tensordot(slice_profiles(len(block), size[0], step, thickness), block, 1)
    return Slab(np.abs(crop_kspace(block, tuple(size[1:]))), related, snr, thin)
