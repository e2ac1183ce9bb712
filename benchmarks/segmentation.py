"""Grey- and white-matter volumes of Colin27 with noise added, before and after denoising, as errors in percent."""

import argparse
from pathlib import Path

import nibabel
import numpy as np
from skimage.filters import threshold_multiotsu

import coil2coil

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    anatomy = parser.parse_args().data / "anatomy"
    clean = nibabel.load(anatomy / "test/colin27_t1.nii.gz").get_fdata()
    brain = nibabel.load(anatomy / "masks/colin27_brain.nii.gz").get_fdata() > 0
    # Colin27 is stored as whole numbers; dithering keeps a threshold from moving a whole grey level at once.
    rng = np.random.default_rng(0)
    clean = np.abs(clean + rng.uniform(-0.5, 0.5, clean.shape)) * (clean > 0)
    fixed = threshold_multiotsu(clean[brain])
    truth = np.bincount(np.digitize(clean[brain], fixed))
    print("| SNR | thresholds | grey, noisy | grey, denoised | white, noisy | white, denoised |\n" + "|---" * 6 + "|")
    for snr in (4, 8, 16):
        noise = rng.normal(0, clean[brain].mean() / snr, (2, *clean.shape))
        noisy = np.hypot(clean + noise[0], noise[1])
        images = noisy[brain], coil2coil.denoise(noisy, voxel_size=(1, 1, 1))[brain]
        for name, choose in ("the clean image's", lambda _: fixed), ("each image's own", threshold_multiotsu):
            errors = 100 * (np.array([np.bincount(np.digitize(image, choose(image))) for image in images]) / truth - 1)
            print(f"| {snr} | {name} | " + " | ".join(f"{error:+.1f}" for error in errors.T[1:].ravel()) + " |")
