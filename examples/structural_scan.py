"""Denoise a structural scan, and look at what was removed: python structural_scan.py FOLDER"""

import sys
from pathlib import Path

import nibabel
import numpy as np
from generated_scans import complex_noise, draw, gain_db, head

import coil2coil

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

# 1. Make a scan with 1 mm voxels and Rician noise. With a scan of your own, start at step 2.
truth = head(n_slices=9, size=192)
noisy = np.abs(truth + complex_noise(truth.shape, sigma=0.1))
nibabel.save(nibabel.Nifti1Image(noisy.astype(np.float32), np.eye(4)), folder / "t1.nii.gz")

# 2. Denoise it. The noise level is estimated, and the result is on the input's scale.
scan = nibabel.load(folder / "t1.nii.gz")
result, noise_map = coil2coil.denoise(scan, noise_map=True)
nibabel.save(result, folder / "t1_denoised.nii.gz")
denoised = result.get_fdata()
gentler = coil2coil.denoise(scan, strength=0.7).get_fdata()

# 3. Look at the residual. In tissue it should be noise, with no anatomy in it.
residual = noisy - denoised
images = {"Noisy": noisy, "Strength 0.7": gentler, "Strength 1": denoised, "Truth": truth}
whole = {title: image[:, :, 4] / 1.3 for title, image in images.items()}
enlarged = {f"{title}, enlarged": image[58:130, 56:128] for title, image in whole.items()}
draw(
    folder / "structural-scan.png",
    whole | {"Residual": 0.5 + residual[:, :, 4]},
    enlarged | {"Residual, enlarged": 0.5 + residual[58:130, 56:128, 4]},
)
print(f"Estimated noise level: {np.median(noise_map.get_fdata()[truth > 0.5]):.3f}")
print(f"Gain against the truth: {gain_db(noisy, denoised, truth):.1f} dB")
