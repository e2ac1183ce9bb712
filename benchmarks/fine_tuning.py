"""What fine-tuning gains at a simulated site that the bundled model has not met.

    python benchmarks/fine_tuning.py

Its noise rises with spatial frequency along one axis.
The site has eight simulated coils and SNR 8. It trains on two people; the gain is against the truth of a third.
"""

import argparse
import tempfile
from pathlib import Path

import nibabel
import numpy as np

import coil2coil
from coil2coil.coils.arrays import complex_noise
from coil2coil.coils.fourier import to_kspace
from coil2coil.coils.simulation import lay_coils

N_COILS, SNR = 8, 8


def scan(path: Path, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Coil images (slices, coils, rows, columns), their combined magnitude, the truth, and the tissue."""
    anatomy = nibabel.load(path).get_fdata(dtype=np.float32).T[14:34]
    truth = lay_coils(anatomy, N_COILS, rng)
    noise = complex_noise(truth.maps.shape, rng)
    colour = 1 + 8 * np.abs(np.fft.fftfreq(noise.shape[-1]))
    noise = np.fft.ifft(np.fft.fft(noise) * colour / np.sqrt(np.mean(colour**2)))
    clean = np.abs(truth.images)
    coils = truth.maps * truth.images[:, None] + noise * clean[truth.tissue].mean() / SNR
    return coils.astype(np.complex64), np.abs(np.sum(truth.maps.conj() * coils, axis=1)), clean, truth.tissue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.npy") for name in ("ms01_t1", "ms04_t1", "ms04_flair", "ms01_flair")]
        for file in files:
            np.save(file, to_kspace(scan(options.data / f"anatomy/train/{file.stem}.nii.gz", rng)[0]))
        layout = coil2coil.Layout(axes=("slice", "coil", "y", "x"), domain="kspace")
        result = coil2coil.train(files, Path(folder, "site.onnx"), minutes=options.minutes, layout=layout)
        _, noisy, clean, tissue = scan(options.data / "anatomy/train/ms12_t1.nii.gz", rng)
        images = (noisy, *(coil2coil.denoise(noisy.T, model=model).T for model in (None, result.model)))
    before, bundled, tuned = (10 * np.log10(np.mean((image - clean)[tissue] ** 2)) for image in images)
    print(
        f"held out, as `train` reports: {result.start_gain_db:.2f} -> {result.gain_db:.2f} dB in {result.steps} steps"
    )
    print(f"another person, against the truth: {before - bundled:.2f} -> {before - tuned:.2f} dB")


if __name__ == "__main__":
    main()
