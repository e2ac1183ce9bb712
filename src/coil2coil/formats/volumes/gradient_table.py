"""A diffusion scan's b-values and directions, as FSL's .bval and .bvec files."""

import numpy as np


def fsl_sidecars(b_values: np.ndarray, directions: np.ndarray | None, affine: np.ndarray) -> dict[str, bytes]:
    """Return the contents of the .bval file and, if there are directions, the .bvec file, by their ending.

    Args:
        b_values: One for each volume, in s/mm².
        directions: (n_volumes, 3) in RAS, or None if they are unknown. FSL wants them on the image's axes, with the
            first reversed where the affine's determinant is positive.
        affine: (4, 4), from the image's voxels to RAS millimetres.
    """
    tables = {".bval": b_values[None]}
    if directions is not None:
        axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        if np.linalg.det(axes) > 0:
            axes[:, 0] *= -1
        tables[".bvec"] = axes.T @ directions.T
    return {ending: "".join(map(_line, rows)).encode() for ending, rows in tables.items()}


def _line(values: np.ndarray) -> str:
    """Format numbers as one line of text. Adding zero turns −0 into 0."""
    return " ".join(f"{value:g}" for value in np.round(values, 6) + 0.0) + "\n"
