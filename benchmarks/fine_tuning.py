"""What fine-tuning gains at a simulated site that the bundled model serves badly.

    python benchmarks/fine_tuning.py MODEL.onnx

The site scans bodies with eight coils at SNR 8. The middle lines of its k-space are up to five times noisier than the
others, which draws streaks. The model trains on six people, and the gain is against the truth of four others.
To see what it has forgotten, give it to benchmarks/quality.py.
"""

import argparse
import tempfile
from pathlib import Path

import nibabel
import numpy as np

import coil2coil
from coil2coil.coils.fourier import to_kspace
from coil2coil.coils.white_noise import complex_noise
from coil2coil.simulation.coil_data import lay_coils

N_COILS, SNR, N_SLICES = 8, 8, 14
TRAINING = ("px0000_t2", "px0001_t2", "knee_pd", "heart_bssfp_1", "abdomen_bssfp", "neck_t2")
HELD_OUT = ("test/px0218_t2", "train/shoulder", "train/lumbar_t2_sag", "train/chest_t1")


def scan(path: Path, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Coil images (slices, coils, rows, columns), their combined magnitude, the truth, and the tissue."""
    anatomy = nibabel.load(path).get_fdata(dtype=np.float32).T
    truth = lay_coils(anatomy[max(0, len(anatomy) - N_SLICES) // 2 :][:N_SLICES], N_COILS, rng)
    noise = complex_noise(truth.maps.shape, rng)
    colour = 1 + 4 * np.exp(-((np.fft.fftfreq(noise.shape[-2])[:, None] / 0.06) ** 2))
    noise = np.fft.ifft2(np.fft.fft2(noise) * colour / np.sqrt(np.mean(colour**2)))
    clean = np.abs(truth.images)
    coils = truth.maps * truth.images[:, None] + noise * clean[truth.tissue].mean() / SNR
    return coils.astype(np.complex64), np.abs(np.sum(truth.maps.conj() * coils, axis=1)), clean, truth.tissue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="the model file to write")
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    rng, anatomy = np.random.default_rng(0), options.data / "anatomy"
    with tempfile.TemporaryDirectory() as folder:
        for name in TRAINING:
            np.save(Path(folder, name), to_kspace(scan(anatomy / f"train/{name}.nii.gz", rng)[0]))
        layout = coil2coil.Layout(axes=("slice", "coil", "y", "x"), domain="kspace")
        result = coil2coil.train(folder, options.model, minutes=options.minutes, layout=layout, cache_gb=0)
    print(f"as `train` reports: {result.start_gain_db:.2f} -> {result.gain_db:.2f} dB in {result.steps} steps")
    for name in HELD_OUT:
        _, noisy, clean, tissue = scan(anatomy / f"{name}.nii.gz", rng)
        images = (noisy, *(coil2coil.denoise(noisy.T, model=model).T for model in (None, result.model)))
        before, bundled, tuned = (10 * np.log10(np.mean((image - clean)[tissue] ** 2)) for image in images)
        print(f"{name}, against the truth: {before - bundled:.2f} -> {before - tuned:.2f} dB")


if __name__ == "__main__":
    main()
