"""What a header says about the encoded space, and the geometry that follows from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coil2coil.coils.fourier import centred
from coil2coil.raw.scan import Geometry
from coil2coil.series.geometry import LPS_TO_RAS

PARTITION, LINE, READOUT = range(3)
"""The axes of the encoded space, in the order of every triple here."""
MATRIX_TOLERANCE = 2
"""In voxels. A header's image matrix is believed if its field of view gives a size this near to it."""
DIRECTION_TOLERANCE = 1e-3
"""Direction cosines that differ by less are equal. Headers store them in single precision."""
SPACING_TOLERANCE = 0.02
"""Slices are evenly spaced if their steps differ by less than this share of the mean."""


class SlabPartition(NamedTuple):
    """Where a slice is stored. A 2D slice is a slab with one partition."""

    slab: int
    partition: int


@dataclass(frozen=True)
class Encoding:
    """The encoded space and the image space of a Cartesian scan. A 0 stands for what the header does not say.

    Attributes:
        matrix: The size of the acquired k-space, as (partitions, lines, readout samples).
        fov: Its field of view in millimetres, oversampling included.
        image_matrix: The size of the scanner's image.
        image_fov: Its field of view in millimetres.
        centre: The counters of the partition and of the line at k = 0.
    """

    matrix: tuple[int, ...] = (0, 0, 0)
    fov: tuple[float, ...] = (0, 0, 0)
    image_matrix: tuple[int, ...] = (0, 0, 0)
    image_fov: tuple[float, ...] = (0, 0, 0)
    centre: tuple[int | None, int | None] = (None, None)

    def kept(self, axis: int, size: int) -> int:
        """How many of an axis's `size` voxels are left when its oversampling is cropped."""
        if not 0 < self.image_fov[axis] < self.fov[axis]:
            # Without a field of view, only the usual twofold readout oversampling can be told, by the matrices.
            is_twofold = self.matrix[axis] == 2 * self.image_matrix[axis] > 0
            return size // 2 if axis == READOUT and self.fov[axis] == 0 and is_twofold else size
        kept = max(1, round(size * self.image_fov[axis] / self.fov[axis]))
        stated = self.image_matrix[axis]
        return min(stated, size) if abs(kept - stated) <= MATRIX_TOLERANCE else kept

    def voxel_size(self, shape: tuple[int, ...]) -> tuple[float, float, float] | None:
        """Return the voxel size in millimetres of a grid (partitions, rows, cols) whose readout is already cropped."""
        n_partitions, rows, cols = shape
        samples = max(self.matrix[READOUT], cols)
        if n_partitions > 1:
            thickness = self.fov[PARTITION] / n_partitions
        else:
            thickness = self.image_fov[PARTITION] or self.fov[PARTITION]
        width = self.fov[READOUT] * self.kept(READOUT, samples) / samples
        size = thickness, self.fov[LINE] / rows, width / cols
        return size if all(0 < length < np.inf for length in size) else None


def matrix_size(below: int, above: int) -> int:
    """Size an axis that has so many samples `below` and `above` k = 0. Partial Fourier is padded to the full size."""
    return int(2 * (above + 1) if above > below + 1 else max(2 * below, below + above + 1))


def place_slices(
    positions: np.ndarray, directions: np.ndarray, encoding: Encoding, shape: tuple[int, int, int]
) -> tuple[list[SlabPartition], Geometry]:
    """Sort the slices along their normal, and work out the geometry of the stack.

    Only parallel, evenly spaced slices with known directions get an affine. Slice oversampling is left out.

    Args:
        positions: The centre of each slab, (n_slabs, 3), in LPS millimetres.
        directions: Where each slab's columns, rows and partitions run, (n_slabs, 3, 3), or zeros if that is unknown.
        encoding: The header's encoded space.
        shape: The (partitions, rows, cols) of one slab, with its readout already cropped.
    """
    n_partitions, rows, cols = shape
    partitions = range(n_partitions)[centred(n_partitions, encoding.kept(PARTITION, n_partitions))]
    slices = [SlabPartition(slab, partition) for slab in range(len(positions)) for partition in partitions]
    size = encoding.voxel_size(shape)
    cropped = encoding.kept(LINE, rows), cols
    are_parallel = np.allclose(directions, directions[0], atol=DIRECTION_TOLERANCE)
    if not np.isfinite(positions).all() or not are_parallel:
        return slices, Geometry(size, None, cropped, stacked=False)

    along_cols, along_rows, normal = directions[0]
    is_oriented = np.allclose(directions[0] @ directions[0].T, np.eye(3), atol=DIRECTION_TOLERANCE)
    if not is_oriented:
        to_furthest = positions[np.linalg.norm(positions - positions[0], axis=1).argmax()] - positions[0]
        normal = to_furthest / (np.linalg.norm(to_furthest) or 1)
    thickness = size[PARTITION] if size else 0.0
    centres = np.array(
        [positions[one.slab] + (one.partition - n_partitions // 2) * thickness * normal for one in slices]
    )
    order = np.argsort(centres @ normal, kind="stable")
    slices = [slices[index] for index in order]
    centres = centres[order]
    steps = np.diff(centres, axis=0) if len(slices) > 1 else thickness * normal[None]
    spacing = float(np.linalg.norm(steps.mean(0)))
    if size is None or (spacing == 0 and not is_oriented):
        return slices, Geometry(size, None, cropped)
    if spacing == 0 or not np.allclose(steps, steps.mean(0), atol=SPACING_TOLERANCE * spacing):
        return slices, Geometry(size, None, cropped, stacked=False)

    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([along_cols * size[READOUT], along_rows * size[LINE], steps.mean(0)])
    affine[:3, 3] = centres[0] - affine[:3, :2] @ (cols // 2, rows // 2)
    affine[:3] = LPS_TO_RAS @ affine[:3]
    return slices, Geometry((spacing, size[LINE], size[READOUT]), affine if is_oriented else None, cropped)
