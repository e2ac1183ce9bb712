"""What the bundled model does to fine lines and grids all over the tissue.

    python -m benchmarks.patterns

Random patterns, 2.5 to 12 pixels apart, lie over Colin27 with Rician noise: half in one slice, half in seven.
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np

from coil2coil.coils.white_noise import complex_noise
from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.training.drills import add_pattern

ROOT = Path(__file__).resolve().parents[1]
CASES, SNRS = 40, (5, 10, 20, 40)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    head = nibabel.load(parser.parse_args().data / "anatomy/test/colin27_t1.nii.gz").get_fdata(dtype=np.float32).T
    model, rng = load_model(), np.random.default_rng(0)
    print("| SNR | mean gain, dB | lowest | cases under −0.5 dB |\n|---|---|---|---|")
    for snr in SNRS:
        gains = []
        for case in range(CASES):
            first = rng.integers(60, 120)
            anatomy = head[first : first + (1, 7)[case % 2]]
            clean, tissue = add_pattern(anatomy, rng), anatomy > 0.2 * anatomy.max()
            noisy = np.abs(clean + clean[tissue].mean() / snr * complex_noise(clean.shape, rng))
            output = denoise_stack(noisy, model, voxel_size=(1, 1, 1))
            before, after = (np.mean((image - clean)[tissue] ** 2) for image in (noisy, output))
            gains.append(10 * np.log10(before / after))
        print(f"| {snr} | {np.mean(gains):.1f} | {min(gains):.1f} | {sum(gain < -0.5 for gain in gains)} |")


if __name__ == "__main__":
    main()
