"""Denoise a diffusion scan, and fit a map of fractional anisotropy (FA): python diffusion_to_fa.py FOLDER"""

import sys
from pathlib import Path

import nibabel
import numpy as np
from generated_scans import complex_noise, diffusion_scan, draw

import coil2coil

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

# 1. Make a scan with 2 mm voxels and Rician noise. With a scan of your own, start at step 2.
truth, b, directions = diffusion_scan()
noisy = np.abs(truth + complex_noise(truth.shape, sigma=0.1))
nibabel.save(nibabel.Nifti1Image(noisy.astype(np.float32), np.diag([2, 2, 2, 1])), folder / "dwi.nii.gz")
np.savetxt(folder / "dwi.bval", b[None], "%g")
np.savetxt(folder / "dwi.bvec", directions, "%.6f")

# 2. Denoise the whole series at once, before any correction that interpolates it.
scan = nibabel.load(folder / "dwi.nii.gz")
denoised = coil2coil.denoise(scan)
nibabel.save(denoised, folder / "dwi_denoised.nii.gz")

# 3. Fit the tensor D of ln S = ln S₀ − b gᵀDg by least squares.
b, (x, y, z) = np.loadtxt(folder / "dwi.bval"), np.loadtxt(folder / "dwi.bvec")
design = np.column_stack([-b * term for term in (x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z)])
design = np.column_stack([design, np.ones(len(b))])
brain = truth[..., 0] > 0  # for a scan of your own, a brain mask


def fit_fa(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the FA (x, y, z) and the principal direction (x, y, z, 3), which are zero outside the brain."""
    fit = np.log(series[brain]) @ np.linalg.pinv(design).T
    eigenvalues, eigenvectors = np.linalg.eigh(fit[:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]])
    fa, direction = np.zeros(brain.shape), np.zeros((*brain.shape, 3))
    fa[brain] = np.sqrt(4.5 * eigenvalues.var(-1) / np.sum(eigenvalues**2, -1))
    direction[brain] = eigenvectors[..., -1]
    return fa, direction


# 4. Compare the maps.
true_fa, _ = fit_fa(truth)
rows = []
for name, series in {"Noisy": noisy, "Denoised": denoised.get_fdata(), "Truth": truth}.items():
    fa, direction = fit_fa(series)
    nibabel.save(nibabel.Nifti1Image(fa.astype(np.float32), scan.affine), folder / f"{name.lower()}_FA.nii.gz")
    print(f"{name}: root mean square error in FA {np.sqrt(np.mean((fa - true_fa)[brain] ** 2)):.3f}")
    rows.append(
        {
            f"{name}, one direction": series[:, :, 1, 5],
            f"{name}, FA": fa[:, :, 1],
            f"{name}, FA by direction": (fa[..., None] * np.abs(direction))[:, :, 1],
        }
    )
draw(folder / "diffusion-to-fa.png", *rows)
