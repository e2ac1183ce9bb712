"""A mask, and where it lies on a series."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.series.series import Series


@dataclass(frozen=True)
class Region:
    voxels: np.ndarray  # (n_slices, rows, columns) bool
    affine: np.ndarray | None  # (column, row, slice) -> RAS mm

    @cached_property
    def digest(self) -> str:
        place = b"" if self.affine is None else np.round(self.affine, 3).tobytes()
        return hashlib.sha256(b"%a%b%b" % (self.voxels.shape, self.voxels.tobytes(), place)).hexdigest()[:12]

    def on(self, series: Series) -> np.ndarray:
        """Placed by position if both give one, and else voxel for voxel.

        A mask saved from a bare array gets an identity matrix, which is no position if it has the image's own size.
        """
        is_bare_array = self.voxels.shape == series.shape and _is_identity(self.affine)
        if self.affine is None or series.affine is None or is_bare_array:
            if self.voxels.shape != series.shape:
                raise InputError("the mask has another size, and no position to place it by; draw it on this image")
            return self.voxels
        from scipy import ndimage

        transform = (np.linalg.pinv(self.affine) @ series.affine)[:3]
        placed = ndimage.affine_transform(
            self.voxels.T, transform, output_shape=series.shape[::-1], order=0, mode="grid-constant"
        )
        if not placed.any():
            raise Skip("it lies outside the mask")
        return placed.T


def _is_identity(affine: np.ndarray | None) -> bool:
    """In nibabel's convention or in ITK's, whose first two axes point the other way."""
    return affine is not None and any(np.array_equal(affine, np.diag([sign, sign, 1, 1])) for sign in (1, -1))
