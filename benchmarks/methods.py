"""What each training method gains after 90 seconds from scratch, with its default network.

    python benchmarks/methods.py

It trains on `simulate`'s default output for one T1 volume. The gain is in Colin27's brain, with Rician noise at SNR 4.
"""

import argparse
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

import coil2coil
from coil2coil.coils.white_noise import complex_noise
from coil2coil.simulation.raw_files import Simulation, simulate

METHODS = ("c2c-null", "c2c", "n2cl", "n2n", "n2v", "n2self", "n2same", "n2n-cs", "ssdn")
SNR = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    options = parser.parse_args()
    clean, brain = (
        nibabel.load(options.data / "anatomy" / name).get_fdata(dtype=np.float32)[..., 70:110]
        for name in ("test/colin27_t1.nii.gz", "masks/colin27_brain.nii.gz")
    )
    noisy = np.abs(clean + clean[brain > 0].mean() / SNR * complex_noise(clean.shape, np.random.default_rng(0)))

    def gain(image: np.ndarray) -> str:
        before, after = (np.mean((each - clean)[brain > 0] ** 2) for each in (noisy, image))
        return f"{10 * np.log10(before / after):.1f}"

    print("| method | steps | gain, dB |\n|---|---|---|")
    print(f"| 3 × 3 mean | | {gain(ndimage.uniform_filter(noisy, (3, 3, 1)))} |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [made.path for made in simulate([options.data / "anatomy/train/ms01_t1.nii.gz"], folder, Simulation())]
        for method in METHODS:
            result = coil2coil.train(files, folder / f"{method}.onnx", method=method, start="scratch", minutes=1.5)
            denoised = coil2coil.denoise(noisy, model=result.model, voxel_size=(1, 1, 1))
            print(f"| {method} | {result.steps} | {gain(denoised)} |", flush=True)


if __name__ == "__main__":
    main()
