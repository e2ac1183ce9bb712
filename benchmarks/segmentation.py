"""The error in percent of Colin27's grey- and white-matter volumes, with noise added and after denoising.

    python -m benchmarks.segmentation

The brain is divided into three classes by Otsu's thresholds: either those of the clean image, or each image's own.
"""

import nibabel
import numpy as np
from skimage.filters import threshold_multiotsu

import coil2coil
from benchmarks.data_folder import DATA

SNRS = (4, 8, 16)


def grey_and_white_volumes(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Count the voxels of the two brighter classes."""
    return np.bincount(np.digitize(values, thresholds))[1:]


def main() -> None:
    clean = nibabel.load(DATA / "anatomy/test/colin27_t1.nii.gz").get_fdata()
    brain = nibabel.load(DATA / "anatomy/masks/colin27_brain.nii.gz").get_fdata() > 0
    # Colin27 is stored as whole numbers; dithering keeps a threshold from moving a whole grey level at once.
    rng = np.random.default_rng(0)
    clean = np.abs(clean + rng.uniform(-0.5, 0.5, clean.shape)) * (clean > 0)
    clean_thresholds = threshold_multiotsu(clean[brain])
    truth = grey_and_white_volumes(clean[brain], clean_thresholds)
    print("| SNR | thresholds | grey, noisy | grey, denoised | white, noisy | white, denoised |\n" + "|---" * 6 + "|")
    for snr in SNRS:
        real, imaginary = rng.normal(0, clean[brain].mean() / snr, (2, *clean.shape))
        noisy = np.hypot(clean + real, imaginary)
        images = noisy[brain], coil2coil.denoise(noisy, voxel_size=(1, 1, 1))[brain]
        for name, choose in (
            ("the clean image's", lambda _: clean_thresholds),
            ("each image's own", threshold_multiotsu),
        ):
            volumes = np.array([grey_and_white_volumes(image, choose(image)) for image in images])
            errors = 100 * (volumes / truth - 1)
            print(f"| {snr} | {name} | " + " | ".join(f"{error:+.1f}" for error in errors.T.ravel()) + " |")


if __name__ == "__main__":
    main()
