"""The scorecard for simulated series: diffusion, echoes and fMRI over real anatomy, and one real ASL scan.

    python -m benchmarks.quality_series

The manual's page of results for series explains the rows.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage, stats

from benchmarks.data_folder import DATA
from benchmarks.diffusion_tensor import brain_mask, fa_and_md, fit_log_linear, tensor_design
from benchmarks.scoring import (
    TISSUE_MEAN,
    Case,
    Outputs,
    Scores,
    collect_scores,
    gain_db,
    load_reference,
    mse,
    percent_kept,
    print_scorecard,
    run_command,
    scorecard_parser,
    tissue_mask,
)

MIN_WHITE_MATTER_FA = 0.4


def add_noise(clean: np.ndarray, sigma: float, seed: int) -> np.ndarray:
    """Add complex noise to (x, y, z, volume), from 0.8 σ at the edge to 1.3 σ in the middle."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, n) for n in clean.shape[:2]), indexing="ij")
    level = sigma * (0.8 + 0.5 * np.exp(-(x**2 + y**2) / 0.3))[:, :, None, None]
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *clean.shape))
    return clean + level * (real + 1j * imaginary)


def gain(noisy: np.ndarray, result: np.ndarray, clean: np.ndarray, mask: np.ndarray) -> float:
    return gain_db(mse(np.abs(noisy), clean, mask), mse(result, clean, mask))


def diffusion_cases(folder: Path) -> Iterator[Case]:
    """Simulate diffusion scans whose truth is the tensor model fitted to a real one."""
    source = nibabel.load(folder / "dwi.nii.gz")
    scan, voxel_size = source.get_fdata(), source.header.get_zooms()[:3]
    b, directions = np.loadtxt(folder / "dwi.bval"), np.loadtxt(folder / "dwi.bvec")
    design = tensor_design(b, directions)
    tensors = fit_log_linear(scan, design)
    clean = np.exp(tensors @ design.T)
    brain = brain_mask(clean, b)
    clean *= TISSUE_MEAN / np.median(clean[brain][:, 0])
    true_fa, true_md = fa_and_md(tensors[brain])
    white = true_fa > MIN_WHITE_MATTER_FA
    noisy = np.abs(add_noise(clean, TISSUE_MEAN / 15, seed=1))

    def score_tensors(outputs: Outputs) -> Scores:
        fa, md = fa_and_md(fit_log_linear(outputs["dwi"][brain], design))
        return {
            "dwi": gain(noisy, outputs["dwi"], clean, brain),
            "dwi-fa-error": float(np.mean((fa - true_fa) ** 2) ** 0.5),
            "dwi-white-fa-bias-%": 100 * abs(fa[white].mean() / true_fa[white].mean() - 1),
            "dwi-md-bias-%": 100 * abs(float(np.median(md / true_md)) - 1),
        }

    def gain_case(name: str, image: np.ndarray) -> Case:
        n_volumes = image.shape[-1]

        def score(outputs: Outputs) -> Scores:
            return {name: gain(image, outputs[name], clean[..., :n_volumes], brain)}

        return Case(name, image, voxel_size, score, {"bval": b[None, :n_volumes], "bvec": directions[:, :n_volumes]})

    yield Case("dwi", noisy, voxel_size, score_tensors, {"bval": b[None], "bvec": directions})
    yield gain_case("dwi-7-volumes", noisy[..., :7])
    # As in a real diffusion scan, every slice of every volume has a smooth phase of its own.
    phase = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=clean.shape), (10, 10, 0, 0))
    faint = add_noise(clean * np.exp(2j * phase / phase.std()), TISSUE_MEAN / 5, seed=3)
    yield gain_case("dwi-faint", np.abs(faint))
    yield gain_case("dwi-faint-complex", faint)


def echo_case(path: Path) -> Case:
    """Simulate eight echoes over real anatomy, with 2 × 2 × 1 lesions whose T2 is longer by half."""
    image, voxel_size = load_reference(path)
    echo_times_ms = 12.0 * np.arange(1, 9)
    tissue = ndimage.binary_erosion(image > TISSUE_MEAN / 2, np.ones((3, 3, 1)))
    t2_ms = np.interp(image, [0, 300, 450, 700, 1500], [30, 60, 85, 200, 600])
    lesions = np.zeros(image.shape, bool)
    lesions[::14, ::14, 1::3] = ndimage.minimum_filter(tissue & (t2_ms < 100), (3, 3, 1))[::14, ::14, 1::3]
    lesions = ndimage.maximum_filter(lesions, (2, 2, 1))
    proton_density = 20 * image**0.5 * np.minimum(1, image / 150)

    def echoes(t2_ms: np.ndarray) -> np.ndarray:
        return proton_density[..., None] * np.exp(-echo_times_ms / t2_ms[..., None])

    def fit_rate(series: np.ndarray) -> np.ndarray:
        return fit_log_linear(series[tissue], np.stack([-echo_times_ms, np.ones(8)], 1))[:, 0]

    healthy, clean = echoes(t2_ms), echoes(t2_ms * np.where(lesions, 1.5, 1))
    noisy, true_rate = np.abs(add_noise(clean, sigma=30, seed=4)), fit_rate(clean)

    def score(outputs: Outputs) -> Scores:
        result = outputs["echoes"]
        return {
            "echoes": gain(noisy, result, clean, tissue),
            "echoes-rate-error-%": 100 * float(np.mean((fit_rate(result) - true_rate) ** 2) ** 0.5 / true_rate.mean()),
            "echoes-lesion-%": percent_kept(result - healthy, clean - healthy),
        }

    return Case("echoes", noisy, voxel_size, score)


def fmri_case(path: Path) -> Case:
    """Simulate 80 volumes of fMRI at a temporal SNR of 25, with drift, and analyse them by a voxelwise t-test.

    Small and large regions have a 4% block response. Other spots are 4 σ brighter in one volume alone.
    """
    source = nibabel.load(path)
    image = source.get_fdata().mean(-1)
    brain = tissue_mask(image, erosion=5)
    image *= TISSUE_MEAN / image[brain].mean()
    time, sigma, response_size = np.arange(80), TISSUE_MEAN / 25, 0.04
    task = ndimage.gaussian_filter1d((time // 10 % 2).astype(float), 1.2)
    corners = np.zeros((3, *image.shape), bool)
    corners[0, 2::12, 2::12, 1::4] = corners[1, 8::12, 8::12, 2::6] = corners[2, 2::12, 8::12, 3::4] = True
    corners &= brain & (ndimage.minimum_filter(image, (3, 3, 1)) > 0.75 * TISSUE_MEAN)
    small, large, lone = map(ndimage.maximum_filter, corners, [(2, 2, 1), (4, 4, 2), (2, 2, 1)])
    drift = 0.02 * time / len(time)
    steady = image[..., None] * (1 + response_size * (small | large)[..., None] * task + drift)
    event = 4 * sigma * lone[..., None] * (time == 33)
    noisy = np.abs(add_noise(steady + event, sigma, seed=5))
    design = np.stack([task, time, np.ones(len(time))], 1)
    degrees_of_freedom = len(time) - design.shape[1]
    quiet = brain & ~ndimage.maximum_filter(small | large | lone, (5, 5, 3))

    def score(outputs: Outputs) -> Scores:
        result = outputs["fmri"]
        fit = result @ np.linalg.pinv(design).T
        variance = np.sum((result - fit @ design.T) ** 2, -1) / degrees_of_freedom
        t = fit[..., 0] / np.sqrt(variance * np.linalg.inv(design.T @ design)[0, 0] + 1e-12)
        response = fit[..., 0] / (response_size * image + 1e-9)
        return {
            "fmri": gain(noisy, result, steady + event, brain),
            "fmri-small-response-%": 100 * float(response[small].mean()),
            "fmri-large-response-%": 100 * float(response[large].mean()),
            "fmri-small-found-%": 100 * float(np.mean(t[small] > np.percentile(t[quiet], 99.9))),
            "fmri-false-positive-%": 100 * float(np.mean(np.abs(t[quiet]) > stats.t.isf(0.005, degrees_of_freedom))),
            "lone-event-%": percent_kept(result - steady, event),
        }

    return Case("fmri", noisy, source.header.get_zooms()[:3], score)


def asl_case(path: Path) -> Case:
    """Score real noise: the perfusion signal of the last 10 pairs, against that of the steady ones before them."""
    source = nibabel.load(path)
    scan = source.get_fdata()
    brain = tissue_mask(scan.mean(-1), erosion=7)

    def differences(series: np.ndarray) -> np.ndarray:
        return (series[..., 1::2] - series[..., ::2])[brain]

    noisy, others = scan[..., -20:], differences(scan[..., 12:-20])
    reference = others.mean(-1)
    reference_noise = np.mean(others.var(-1, ddof=1)) / others.shape[-1]

    def error(series: np.ndarray) -> float:
        return float(np.mean((differences(series).mean(-1) - reference) ** 2) - reference_noise)

    def score(outputs: Outputs) -> Scores:
        result = outputs["asl"]
        return {
            "real-asl": gain_db(error(noisy), error(result)),
            "real-asl-mean-shift-%": 100 * abs(float(differences(result).mean() / differences(noisy).mean()) - 1),
        }

    return Case("asl", noisy, source.header.get_zooms()[:3], score)


def build_cases() -> list[Case]:
    return [
        *diffusion_cases(DATA / "series"),
        echo_case(DATA / "series/anatomy.nii.gz"),
        fmri_case(DATA / "series/epi.nii.gz"),
        asl_case(DATA / "series/asl.nii.gz"),
    ]


def main() -> int:
    options = scorecard_parser(__doc__).parse_args()
    cases = build_cases()
    scores = collect_scores(cases, run_command(options.command, cases), digits=3)
    return print_scorecard(scores, "quality_series", as_json=options.record)


if __name__ == "__main__":
    sys.exit(main())
