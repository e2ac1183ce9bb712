"""A mask that the user has drawn, which may lie on another grid than the images that it applies to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.series.regridding import digest_with_affine, resample
from coil2coil.series.series import Series


@dataclass(frozen=True)
class Region:
    """A binary mask and its position.

    Attributes:
        voxels: Booleans, (n_slices, rows, columns).
        affine: (4, 4), from (column, row, slice) to RAS millimetres, or None if the mask has no position.
    """

    voxels: np.ndarray
    affine: np.ndarray | None

    @classmethod
    def from_mask(cls, mask: Series) -> "Region":
        """Take the voxels of a single volume that are neither zero nor NaN."""
        voxels = np.abs(np.nan_to_num(mask.read(0))) > 0
        if len(mask.volumes) > 1 or not voxels.any():
            raise InputError(
                "the mask is empty or has several volumes; give one volume that is not zero where to denoise"
            )
        return cls(voxels, mask.affine)

    @cached_property
    def digest(self) -> str:
        """A short hash of the mask and its position."""
        return digest_with_affine(self.voxels, self.affine)

    def on_grid_of(self, series: Series) -> np.ndarray:
        """Return the mask on the grid of a series, as booleans of shape `series.shape`.

        If both have a position, the mask is resampled to the nearest voxel. Otherwise it applies voxel for voxel. A
        mask that was saved from a bare array has the identity as its affine, which counts as no position if the mask
        has the image's own shape.
        """
        is_bare_array = self.voxels.shape == series.shape and _is_identity(self.affine)
        if self.affine is None or series.affine is None or is_bare_array:
            if self.voxels.shape != series.shape:
                raise InputError("the mask has another size, and no position to place it by; draw it on this image")
            return self.voxels
        placed = resample(self.voxels, self.affine, series.affine, series.shape)
        if not placed.any():
            raise Skip("it lies outside the mask")
        return placed


def _is_identity(affine: np.ndarray | None) -> bool:
    """Whether an affine is the identity in nibabel's convention, or in ITK's, which reverses the first two axes."""
    return affine is not None and any(np.array_equal(affine, np.diag([sign, sign, 1, 1])) for sign in (1, -1))
