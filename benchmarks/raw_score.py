"""How well `evaluate` knows a model's gain: against the truth on simulated coils, and against real repeats.

    python -m benchmarks.raw_score [--model MODEL.onnx] [--data ../shared/data]

The reference is the gain of what `denoise` writes over the plain reconstruction. The last column has the gain when the
denoiser gets that reconstruction's magnitude alone.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import to_kspace
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.evaluation.trials import ScanTrial
from coil2coil.raw.grid import read_first_volume
from coil2coil.raw.readers import read_scan
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import Geometry, RawSlice, Scan
from coil2coil.simulation.coil_arrays import channel_covariance
from coil2coil.simulation.coil_data import lay_coils

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CASES = (8, 2, 1), (8, 3, 1), (4, 4, 1), (16, 16, 1), (7, 40, 1), (16, 4, 2), (8, 30, 4)
"""Coils, the SNR of the full scan, and the acceleration."""


def simulated(stack: np.ndarray, n_coils: int, snr: float, step: int) -> np.ndarray:
    """K-space (slices, coils, rows, cols) with 24 calibration lines."""
    rng = np.random.default_rng(n_coils)
    truth = lay_coils(stack, n_coils, rng)
    covariance = truth.covariance_for_snr(channel_covariance(n_coils, 0.2, rng), snr)
    return accelerated(np.stack([to_kspace(truth.noisy(i, covariance, rng)) for i in range(len(stack))]), step)


def accelerated(kspace: np.ndarray, step: int) -> np.ndarray:
    rows = np.arange(kspace.shape[-2])[:, None] - kspace.shape[-2] // 2
    return kspace * ((rows % step == 0) | (np.abs(rows + 0.5) < 12))


def reconstruction(kspace: np.ndarray) -> Reconstruction:
    return Reconstruction(Scan("simulated", (1, *kspace.shape), lambda _, i: RawSlice(kspace[i]), Geometry((1, 1, 1))))


def brain(data: Path) -> np.ndarray:
    return np.pad(read_first_volume(data / "anatomy/test/colin27_t1.nii.gz")[0].T[80:92], ((0, 0), (3, 4), (5, 6)))


def report(name: str, source: Reconstruction, denoiser: Denoiser, references: dict[str, tuple]) -> None:
    """Each reference is an image, and the share of the plain image's squared error that is the reference's own."""
    trial, series = ScanTrial(source), source.series()
    score, mask = trial.score(denoiser), trial.trial.mask
    images = [series.read(0), *(next(denoiser(each)).image for each in (series, replace(series, physics=None)))]
    for label, (reference, own) in references.items():
        # A repeat is no reference where its magnitude has a noise floor.
        counted = mask & (ndimage.uniform_filter(reference, 3, axes=(1, 2)) > 5 * trial.noise * bool(own))
        errors = np.array([np.mean((image - reference)[counted] ** 2) for image in images])
        whole, magnitude = 10 * np.log10((1 - own) * errors[0] / (errors[1:] - own * errors[0]))
        print(f"| {name}{label} | {score.gain_db:.1f} ± {score.gain_db_error:.1f} | {whole:.1f} | {magnitude:.1f} |")


def against_repeat(name: str, paths: list[Path], denoiser: Denoiser) -> None:
    sources = [Reconstruction(read_scan(path)) for path in paths]
    scan, repeat = (source.series().read(v) for source in sources for v in range(source.scan.n_volumes))
    # The signal also drifts a little between repeats, which counts against the model unless it is taken out.
    mask = ScanTrial(sources[0]).trial.mask
    total, weight = (ndimage.gaussian_filter(part, 8, axes=(1, 2)) for part in ((scan - repeat) * mask, 1.0 * mask))
    references = {"": (repeat, 0.5), ", less its smooth drift": (repeat + total / (weight + 1e-9), 0.5)}
    report(name, sources[0], denoiser, references)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    denoiser, raw, stack = (
        Denoiser(load_model(options.model), separately=True),
        options.data / "raw",
        brain(options.data),
    )
    print("| scan | evaluate, dB | truth or repeat, dB | from the magnitude, dB |\n|---|---|---|---|")
    for n_coils, snr, step in CASES:
        name = f"{n_coils} coils, SNR {snr}" + f", {step}-fold" * (step > 1)
        report(name, reconstruction(simulated(stack, n_coils, snr, step)), denoiser, {"": (stack, 0)})
    against_repeat("real bottle", [raw / f"bottle_4ch_rep{n}.dat" for n in (1, 2)], denoiser)
    against_repeat("real structured phantom", [raw / "structured_phantom_2ch_2rep.dat"], denoiser)


if __name__ == "__main__":
    main()
