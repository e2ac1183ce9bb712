"""What a header says about the encoded space, and the geometry that follows from it."""

from dataclasses import dataclass

import numpy as np

from coil2coil.coils.fourier import centred
from coil2coil.raw.scan import Geometry
from coil2coil.series.geometry import LPS_TO_RAS


@dataclass(frozen=True)
class Encoding:
    """Triples are (partition, row, col), with 0 for what the header does not say."""

    matrix: tuple[int, ...] = (0, 0, 0)
    fov: tuple[float, ...] = (0, 0, 0)  # mm, oversampling included
    image_matrix: tuple[int, ...] = (0, 0, 0)
    image_fov: tuple[float, ...] = (0, 0, 0)  # mm
    centre: tuple[int | None, int | None] = (None, None)  # the counters of the central partition and line

    def kept(self, axis: int, size: int) -> int:
        """How many of an axis's `size` voxels are left when its oversampling is cropped."""
        if not 0 < self.image_fov[axis] < self.fov[axis]:
            unstated = self.fov[axis] == 0 and axis == 2 and self.matrix[axis] == 2 * self.image_matrix[axis] > 0
            return size // 2 if unstated else size
        kept = max(1, round(size * self.image_fov[axis] / self.fov[axis]))
        return min(self.image_matrix[axis], size) if abs(kept - self.image_matrix[axis]) <= 2 else kept

    def voxel_size(self, shape: tuple[int, ...]) -> tuple[float, float, float] | None:
        """For a grid (partitions, rows, cols) whose readout is already cropped."""
        samples = max(self.matrix[2], shape[2])
        thickness = self.fov[0] / shape[0] if shape[0] > 1 else self.image_fov[0] or self.fov[0]
        width = self.fov[2] * self.kept(2, samples) / samples
        size = thickness, self.fov[1] / shape[1], width / shape[2]
        return size if all(0 < length < np.inf for length in size) else None


def matrix_size(below: int, above: int) -> int:
    """From the number of samples on each side of the centre. Partial Fourier is padded to the full matrix."""
    return int(2 * (above + 1) if above > below + 1 else max(2 * below, below + above + 1))


def place_slices(
    positions: np.ndarray, directions: np.ndarray, encoding: Encoding, shape: tuple[int, int, int]
) -> tuple[list[tuple[int, int]], Geometry]:
    """Every slice's (slab, partition) in spatial order, and their geometry.

    `positions` (n_slabs, 3) and `directions` (n_slabs, 3, 3) are as in `Readouts`; a 2D slice is a slab of one.
    """
    partitions = range(shape[0])[centred(shape[0], encoding.kept(0, shape[0]))]
    slices = [(slab, partition) for slab in range(len(positions)) for partition in partitions]
    size, cropped = encoding.voxel_size(shape), (encoding.kept(1, shape[1]), shape[2])
    known = np.isfinite(positions).all() and np.allclose(directions[0] @ directions[0].T, np.eye(3), atol=1e-3)
    parallel = np.allclose(directions, directions[0], atol=1e-3)
    if not np.isfinite(positions).all() or not parallel:
        return slices, Geometry(size, None, cropped, stacked=False)

    reach = positions[np.linalg.norm(positions - positions[0], axis=1).argmax()] - positions[0]
    normal = directions[0, 2] if known else reach / (np.linalg.norm(reach) or 1)
    thickness = size[0] if size else 0.0
    centres = np.array([positions[slab] + (part - shape[0] // 2) * thickness * normal for slab, part in slices])
    order = np.argsort(centres @ normal, kind="stable")
    slices, centres = [slices[index] for index in order], centres[order]
    steps = np.diff(centres, axis=0) if len(slices) > 1 else thickness * normal[None]
    spacing = float(np.linalg.norm(steps.mean(0)))
    if size is None or (spacing == 0 and not known):
        return slices, Geometry(size, None, cropped)
    if spacing == 0 or not np.allclose(steps, steps.mean(0), atol=0.02 * spacing):
        return slices, Geometry(size, None, cropped, stacked=False)

    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([directions[0, 0] * size[2], directions[0, 1] * size[1], steps.mean(0)])
    affine[:3, 3] = centres[0] - affine[:3, :2] @ (shape[2] // 2, shape[1] // 2)
    affine[:3] = LPS_TO_RAS @ affine[:3]
    return slices, Geometry((spacing, size[1], size[2]), affine if known else None, cropped)
