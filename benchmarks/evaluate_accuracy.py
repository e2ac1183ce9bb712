"""How well `evaluate` estimates a model's gain: against the truth under simulated coils, and against real repeats.

    python -m benchmarks.evaluate_accuracy [--model MODEL.onnx]

The true gain is that of what `denoise` writes, over the plain reconstruction. The last column has the gain when the
denoiser gets that reconstruction's magnitude alone, without its phase and its noise level.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.data_folder import DATA
from benchmarks.scoring import argument_parser, gain_db, mse
from benchmarks.simulated_kspace import brain_slices, reconstruction_of, simulate_kspace
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.evaluation.scan_scorer import ScanScorer
from coil2coil.raw.readers import read_scan
from coil2coil.raw.reconstruction import Reconstruction

CASES = (8, 2, 1), (8, 3, 1), (4, 4, 1), (16, 16, 1), (7, 40, 1), (16, 4, 2), (8, 30, 4)
"""The number of coils, the SNR of the full scan, and the acceleration."""
MIN_REPEAT_SNR = 5
"""Below this, a repeat's magnitude has a noise floor, and is no reference."""
DRIFT_WIDTH = 8
"""The σ in pixels of the Gaussian that separates the drift between two repeats from their noise."""


@dataclass(frozen=True)
class Reference:
    """What an image is held against: the truth, or a repeat that is as noisy as the image."""

    name: str
    image: np.ndarray
    is_repeat: bool


def print_rows(source: Reconstruction, denoiser: Denoiser, references: list[Reference]) -> None:
    scorer, series = ScanScorer(source), source.series()
    estimate = scorer.score(denoiser)
    denoised = [next(denoiser(given)).image for given in (series, replace(series, reconstruction_maps=None))]
    for reference in references:
        least_signal = MIN_REPEAT_SNR * scorer.noise if reference.is_repeat else 0
        mask = scorer.null_space.mask & (ndimage.uniform_filter(reference.image, 3, axes=(1, 2)) > least_signal)
        before = mse(series.read(0), reference.image, mask)
        reference_noise = before / 2 if reference.is_repeat else 0
        errors = [mse(image, reference.image, mask) - reference_noise for image in denoised]
        gains = " | ".join(f"{gain_db(before - reference_noise, error):.1f}" for error in errors)
        print(f"| {reference.name} | {estimate.gain_db:.1f} ± {estimate.gain_db_error:.1f} | {gains} |", flush=True)


def against_repeat(name: str, files: list[str], denoiser: Denoiser) -> None:
    """Score the first of the two volumes that the raw files hold against the second."""
    sources = [Reconstruction(read_scan(DATA / "raw" / file)) for file in files]
    scan, repeat = (source.series().read(index) for source in sources for index in range(source.scan.n_volumes))
    # The signal also drifts a little between repeats, which counts against the model unless it is taken out.
    mask = ScanScorer(sources[0]).null_space.mask
    total = ndimage.gaussian_filter((scan - repeat) * mask, DRIFT_WIDTH, axes=(1, 2))
    weight = ndimage.gaussian_filter(mask.astype(float), DRIFT_WIDTH, axes=(1, 2))
    references = [
        Reference(name, repeat, is_repeat=True),
        Reference(f"{name}, less its smooth drift", repeat + total / (weight + 1e-9), is_repeat=True),
    ]
    print_rows(sources[0], denoiser, references)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--model", type=Path)
    denoiser, truth = Denoiser(load_model(parser.parse_args().model), separately=True), brain_slices()
    print("| scan | evaluate, dB | truth or repeat, dB | from the magnitude, dB |\n|---|---|---|---|")
    for n_coils, snr, acceleration in CASES:
        name = f"{n_coils} coils, SNR {snr}" + (f", {acceleration}-fold" if acceleration > 1 else "")
        source = reconstruction_of(simulate_kspace(truth, n_coils, snr, acceleration))
        print_rows(source, denoiser, [Reference(name, truth, is_repeat=False)])
    against_repeat("real bottle", ["bottle_4ch_rep1.dat", "bottle_4ch_rep2.dat"], denoiser)
    against_repeat("real structured phantom", ["structured_phantom_2ch_2rep.dat"], denoiser)


if __name__ == "__main__":
    main()
