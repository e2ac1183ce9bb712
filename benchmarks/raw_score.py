"""How well `evaluate` knows a model's gain: against the truth on simulated coils, and against real repeats.

    python benchmarks/raw_score.py [--model MODEL.onnx] [--data ../shared/data]

For a complex model it also prints the phase error before and after.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from coil2coil.coils.arrays import channel_covariance
from coil2coil.coils.fourier import to_kspace
from coil2coil.coils.simulation import lay_coils
from coil2coil.denoising.model import Model, load_model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.evaluation.score import A, Score, Trial
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.grid import read_first_volume
from coil2coil.raw.readers import read_scan
from coil2coil.raw.scan import RawSlice, Scan


def run(trial: Trial, model: Model, voxel_size: tuple[float, ...] | None) -> tuple[Score, np.ndarray, np.ndarray]:
    """The score, and one of the inputs that it describes, with the model's output."""
    denoise = partial(denoise_stack, model=model, voxel_size=voxel_size)
    noisy = as_seen(trial.image + A * trial.noises[0], model)
    return trial.score(denoise, complex=model.info.complex), noisy, denoise(noisy)


def as_seen(images: np.ndarray, model: Model) -> np.ndarray:
    return images if model.info.complex else np.abs(images)


def report(name: str, score: Score, reference: float, more: str = "") -> None:
    gain = f"{score.gain_db:.2f} ± {score.gain_db_error:.2f}"
    print(f"| {name} | {gain} | {reference:.2f} | {score.gain_db - reference:+.2f} | {more}", flush=True)


def against_truth(stack: np.ndarray, n_coils: int, snr: float, model: Model) -> None:
    rng = np.random.default_rng(n_coils)
    truth = lay_coils(stack, n_coils, rng)
    covariance = truth.covariance_for_snr(channel_covariance(n_coils, 0.2, rng), snr)
    kspace = [to_kspace(truth.noisy(index, covariance, rng)) for index in range(len(stack))]
    slices = list(calibrate(Scan("simulated", (1, *truth.maps.shape), lambda _, index: RawSlice(kspace[index]))))
    clean = np.stack([replace(s, images=truth.maps[i] * truth.images[i]).combined() for i, s in enumerate(slices)])
    trial = Trial.of_slices(slices)
    score, *images = run(trial, model, (1, 1, 1))
    before, after = (np.mean(np.abs(image - as_seen(clean, model))[trial.mask] ** 2) for image in images)
    phases = (np.sqrt(np.mean(np.angle(image * clean.conj())[trial.mask] ** 2)) for image in images)
    more = "phase error {:.3f} -> {:.3f} rad".format(*phases) if model.info.complex else ""
    report(f"Colin27, {n_coils} simulated coils, SNR {snr}", score, 10 * np.log10(before / after), more)


def against_repeat(name: str, paths: list[Path], model: Model) -> None:
    """The repeat's own noise, half the variance of the two scans' difference, is taken off the error."""
    first, second = (slice for path in paths for slice in calibrate(read_scan(path)))
    trial, repeat = Trial.of_slices([first]), replace(first, images=second.images).combined()
    turn = np.vdot(repeat[first.mask], trial.image[0][first.mask])
    repeat = as_seen(repeat * turn / abs(turn), model)
    score, _, output = run(trial, model, None)
    scan, mask = as_seen(trial.image[0], model), first.mask
    # The signal also drifts a little between repeats, which counts against the model unless it is taken out.
    slow = ndimage.gaussian_filter((scan - repeat) * mask, 8) / (ndimage.gaussian_filter(1.0 * mask, 8) + 1e-9)
    for label, reference in (name, repeat), (f"{name}, less its smooth drift", repeat + slow):
        variance = np.var((scan - reference)[mask]) / 2
        error = np.mean(np.abs(output[0] - reference)[mask] ** 2) - variance
        report(label, score, 10 * np.log10((1 + A**2) * variance / error))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    options = parser.parse_args()
    model, raw = load_model(options.model), options.data / "raw"
    print("| scan | evaluate, dB | truth or repeat, dB | difference |\n|---|---|---|---|")
    stack = read_first_volume(options.data / "anatomy/test/colin27_t1.nii.gz")[0].T[80:96]
    for n_coils, snr in (4, 4), (8, 8), (16, 16), (7, 40):
        against_truth(stack, n_coils, snr, model)
    against_repeat("bottle, real repeat", [raw / f"bottle_4ch_rep{n}.dat" for n in (1, 2)], model)
    against_repeat("structured phantom, real repeat", [raw / "structured_phantom_2ch_2rep.dat"], model)


if __name__ == "__main__":
    main()
