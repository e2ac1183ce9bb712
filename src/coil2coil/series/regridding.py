"""Resampling a mask or a noise map onto the grid of a series, and hashing it together with its position."""

import hashlib
from typing import Literal

import numpy as np

AFFINE_DECIMALS = 3
"""An affine is hashed to the micrometre, so that the precision of a file's format does not count."""
DIGEST_LENGTH = 12


def digest_with_affine(voxels: np.ndarray, affine: np.ndarray | None) -> str:
    """Hash a volume's shape, values and position. Outputs record this hash, so its definition must not change."""
    position = b"" if affine is None else np.round(affine, AFFINE_DECIMALS).tobytes()
    return hashlib.sha256(b"%a%b%b" % (voxels.shape, voxels.tobytes(), position)).hexdigest()[:DIGEST_LENGTH]


def resample(
    voxels: np.ndarray,
    affine: np.ndarray,
    target_affine: np.ndarray,
    target_shape: tuple[int, ...],
    *,
    order: Literal[0, 1] = 0,
    mode: Literal["grid-constant", "nearest"] = "grid-constant",
) -> np.ndarray:
    """Sample a volume at the voxels of another grid: result[i] = voxels[affine⁻¹ · target_affine · i].

    Args:
        voxels: (n_slices, rows, columns).
        affine: (4, 4), from its (column, row, slice) to RAS millimetres.
        target_affine: The same for the other grid.
        target_shape: The other grid's (n_slices, rows, columns).
        order: 0 takes the nearest voxel, and 1 interpolates linearly.
        mode: Beyond the volume, "grid-constant" gives zero and "nearest" repeats the edge.
    """
    from scipy import ndimage

    transform = (np.linalg.pinv(affine) @ target_affine)[:3]
    return ndimage.affine_transform(voxels.T, transform, output_shape=target_shape[::-1], order=order, mode=mode).T
