"""Log-linear least-squares fits, for the scorecards' diffusion tensors and relaxation rates."""

import numpy as np
from scipy import ndimage

MAX_UNWEIGHTED_B = 100
"""In s/mm²."""


def tensor_design(b: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the design matrix (volumes, 7) of ln S = ln S₀ − b gᵀDg, for Dxx, Dyy, Dzz, Dxy, Dxz, Dyz and ln S₀.

    Args:
        b: The b-values, (volumes,).
        directions: The unit gradient directions g, (3, volumes).
    """
    x, y, z = directions
    terms = (x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z)
    return np.stack([-b * term for term in terms] + [np.ones_like(b)], 1)


def fit_log_linear(series: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Fit the logarithm of each voxel's values, which lie on the last axis. Values below 1 count as 1."""
    return np.log(np.maximum(series, 1)) @ np.linalg.pinv(design).T


def fa_and_md(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the fractional anisotropy, √(3/2 · Σ(λ − MD)² / Σλ²) but at most 1, and the mean diffusivity MD."""
    eigenvalues = np.linalg.eigvalsh(tensors[..., [[0, 3, 4], [3, 1, 5], [4, 5, 2]]])
    fa = np.sqrt(4.5 * eigenvalues.var(-1) / (eigenvalues**2).sum(-1))
    return np.minimum(1, fa), eigenvalues.mean(-1)


def brain_mask(scan: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Threshold the mean diffusion-weighted image of a scan (x, y, z, volume), in which only the brain is bright."""
    weighted = scan[..., b > MAX_UNWEIGHTED_B].mean(-1)
    return ndimage.binary_erosion(weighted > 0.45 * np.percentile(weighted, 95), np.ones((3, 3, 1)))
