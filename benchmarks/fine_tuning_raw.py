"""What fine-tuning gains at a simulated site whose noise is unlike what the bundled model has met.

    python -m benchmarks.fine_tuning_raw MODEL.onnx

The site scans bodies with eight coils at SNR 8. The middle lines of its k-space are up to five times noisier than the
others, which draws streaks. The model trains on six people, and the gain is against the truth of four others.
To see what it has forgotten, score it with benchmarks.quality. This needs volumes of anatomy/train, which
benchmarks.fetch_data does not prepare.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

import coil2coil
from benchmarks.data_folder import DATA
from benchmarks.scoring import argument_parser, gain_db, mse
from coil2coil.coils.fourier import to_kspace
from coil2coil.coils.white_noise import complex_noise
from coil2coil.simulation.coil_data import lay_coils

N_COILS, SNR, N_SLICES = 8, 8, 14
TRAINING = ("px0000_t2", "px0001_t2", "knee_pd", "heart_bssfp_1", "abdomen_bssfp", "neck_t2")
HELD_OUT = ("test/px0218_t2", "train/shoulder", "train/lumbar_t2_sag", "train/chest_t1")


@dataclass(frozen=True)
class SiteScan:
    """Images are (slices, rows, columns), and the coils' are (slices, coils, rows, columns)."""

    coil_images: np.ndarray
    noisy: np.ndarray
    clean: np.ndarray
    tissue: np.ndarray


def acquire(path: Path, rng: np.random.Generator) -> SiteScan:
    """Simulate the site's scan of a volume's central slices."""
    anatomy = nibabel.load(path).get_fdata(dtype=np.float32).T
    truth = lay_coils(anatomy[max(0, len(anatomy) - N_SLICES) // 2 :][:N_SLICES], N_COILS, rng)
    noise = complex_noise(truth.maps.shape, rng)
    noise_spectrum = 1 + 4 * np.exp(-((np.fft.fftfreq(noise.shape[-2])[:, None] / 0.06) ** 2))
    noise = np.fft.ifft2(np.fft.fft2(noise) * noise_spectrum / np.sqrt(np.mean(noise_spectrum**2)))
    clean = np.abs(truth.images)
    coils = truth.maps * truth.images[:, None] + noise * clean[truth.tissue].mean() / SNR
    return SiteScan(coils.astype(np.complex64), np.abs(np.sum(truth.maps.conj() * coils, axis=1)), clean, truth.tissue)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("model", type=Path, help="the model file to write")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    rng, anatomy = np.random.default_rng(0), DATA / "anatomy"
    with tempfile.TemporaryDirectory() as folder:
        for name in TRAINING:
            np.save(Path(folder, name), to_kspace(acquire(anatomy / f"train/{name}.nii.gz", rng).coil_images))
        layout = coil2coil.Layout(axes=("slice", "coil", "y", "x"), domain="kspace")
        result = coil2coil.train(folder, options.model, minutes=options.minutes, layout=layout, cache_gb=0)
    print(f"as `train` reports: {result.start_gain_db:.2f} -> {result.gain_db:.2f} dB in {result.steps} steps")
    for name in HELD_OUT:
        scan = acquire(anatomy / f"{name}.nii.gz", rng)
        before = mse(scan.noisy, scan.clean, scan.tissue)
        images = [coil2coil.denoise(scan.noisy.T, model=model).T for model in (None, result.model)]
        bundled, tuned = (gain_db(before, mse(image, scan.clean, scan.tissue)) for image in images)
        print(f"{name}, against the truth: {bundled:.2f} -> {tuned:.2f} dB")


if __name__ == "__main__":
    main()
