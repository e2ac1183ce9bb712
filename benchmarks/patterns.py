"""What the bundled model does to fine lines and grids all over the tissue.

    python -m benchmarks.patterns

Random patterns, 2.5 to 12 pixels apart, lie over Colin27 with Rician noise: half in one slice, half in seven.
"""

import nibabel
import numpy as np

from benchmarks.data_folder import DATA
from benchmarks.scoring import gain_db, mse
from coil2coil.coils.white_noise import complex_noise
from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.simulation.fine_structure import add_pattern

N_CASES, SNRS = 40, (5, 10, 20, 40)


def main() -> None:
    head = nibabel.load(DATA / "anatomy/test/colin27_t1.nii.gz").get_fdata(dtype=np.float32).T
    model, rng = load_model(), np.random.default_rng(0)
    print("| SNR | mean gain, dB | lowest | cases under −0.5 dB |\n|---|---|---|---|")
    for snr in SNRS:
        gains = []
        for case in range(N_CASES):
            first = rng.integers(60, 120)
            anatomy = head[first : first + (1, 7)[case % 2]]
            clean, tissue = add_pattern(anatomy, rng), anatomy > 0.2 * anatomy.max()
            noisy = np.abs(clean + clean[tissue].mean() / snr * complex_noise(clean.shape, rng))
            output = denoise_stack(noisy, model, voxel_size=(1, 1, 1))
            gains.append(gain_db(mse(noisy, clean, tissue), mse(output, clean, tissue)))
        print(f"| {snr} | {np.mean(gains):.1f} | {min(gains):.1f} | {sum(gain < -0.5 for gain in gains)} |")


if __name__ == "__main__":
    main()
