"""The scorecard for single volumes: a denoiser scored from outside, beside ANTs and DIPY.

    python -m benchmarks.quality

It builds noisy NIfTI volumes, runs one command over the folder and scores what that writes. The denoiser is told
nothing about the noise. The manual's model card explains the rows.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.data_folder import DATA
from benchmarks.scoring import (
    IN_PLANE,
    N_REFERENCE_SLICES,
    TISSUE_MEAN,
    Case,
    Outputs,
    Scores,
    collect_scores,
    fourier_resample,
    gain_against_others,
    gain_db,
    load_reference,
    mse,
    percent_kept,
    print_scorecard,
    run_command,
    scorecard_parser,
    tissue_mask,
)

WORST_OF = {"worst-volume": np.min}
BRIGHT_TISSUE = 0.7 * TISSUE_MEAN


def simulated_cases(path: Path, seed: int) -> Iterator[Case]:
    """Add each kind of noise to one real volume, which is then the ground truth."""
    clean, voxel_size = load_reference(path)
    stem = path.name.split(".")[0]
    rng = np.random.default_rng(seed)
    nx, ny, _ = clean.shape
    x, y = np.linspace(-1, 1, nx)[:, None, None], np.linspace(-1, 1, ny)[None, :, None]
    tissue = tissue_mask(clean)

    def noise(snr: float) -> np.ndarray:
        return TISSUE_MEAN / snr * (rng.normal(size=clean.shape) + 1j * rng.normal(size=clean.shape))

    def case(row, noisy, *truths, mask=tissue, voxel_size=voxel_size) -> Case:
        """Score the gain against whichever of the truths is nearest to the output."""
        name, noisy = f"{stem}__{row}", np.abs(noisy)

        def score(outputs: Outputs) -> Scores:
            error = min(mse(outputs[name], np.abs(truth), mask) for truth in truths)
            gain = gain_db(mse(noisy, np.abs(truths[0]), mask), error)
            return {row: gain, "worst-volume": gain}

        return Case(name, noisy, voxel_size, score)

    def zero_filled(row: str, snr: float) -> Case:
        shape, fine_voxels = (2 * nx, 2 * ny), (voxel_size[0] / 2, voxel_size[1] / 2, voxel_size[2])
        truth, noisy = fourier_resample(clean, shape), fourier_resample(clean + noise(snr), shape)
        return case(row, noisy, truth, mask=tissue_mask(np.abs(truth)), voxel_size=fine_voxels)

    def interpolate_slices(image: np.ndarray) -> np.ndarray:
        return ndimage.zoom(image[:, :, : N_REFERENCE_SLICES // 2], (1, 1, 2), order=1)

    at_snr_8 = clean + noise(8)
    yield case("white-snr8", at_snr_8, clean)
    if stem.startswith("colin27"):
        yield case("white-snr8-1mm", at_snr_8, clean)
    yield case("white-snr4", clean + noise(4), clean)

    g_factor = (1 + 1.2 * np.exp(-(x**2 + y**2) / 0.3)) * np.where(np.abs(y) < 0.2, 1.3, 1)
    yield case("g-factor", clean + noise(12) * g_factor, clean)
    yield zero_filled("zero-filled", 8)

    window = np.exp(-0.7 * (x**2 + y**2)) * (y > -0.5)
    filtered = fourier_resample(clean + noise(6), (nx, ny), window)
    yield case("partial-fourier", filtered, fourier_resample(clean, (nx, ny), window))

    truth, noisy = interpolate_slices(clean), interpolate_slices(np.abs(clean + noise(7)))
    thin_voxels = (voxel_size[0], voxel_size[1], voxel_size[2] / 2)
    yield case("slice-interpolated", noisy, truth, mask=tissue_mask(truth), voxel_size=thin_voxels)

    # The root sum of squares of 8 coils. Keeping or removing the other 7 coils' noise floor both count as right.
    sigma = TISSUE_MEAN / 8
    power = np.abs(clean + noise(8)) ** 2 + sum(np.abs(noise(8)) ** 2 for _ in range(7))
    yield case("sum-of-squares", np.sqrt(power), np.sqrt(clean**2 + 7 * 2 * sigma**2), clean)

    core = tissue_mask(clean, erosion=13)
    stripped = np.abs(clean + noise(8)) * core
    yield case("skull-stripped", stripped, clean, mask=core)
    yield case("constant-background", np.where(core, stripped, 0.01), clean, mask=core)

    # Spots of 2 × 2 × 1 voxels, 3 σ brighter or darker than their surroundings, under the very same noise.
    sign = np.zeros_like(clean)
    sign[::16, ::16, 1::4] = rng.choice([-1, 1], sign[::16, ::16, 1::4].shape)
    sign *= core & (ndimage.minimum_filter(clean, (5, 5, 1)) > BRIGHT_TISSUE)
    spots = 3 * sigma * sum(np.roll(sign, (i, j), IN_PLANE) for i in (0, 1) for j in (0, 1))

    def score_lesions(outputs: Outputs) -> Scores:
        plain, bright = outputs[f"{stem}__white-snr8"], core & (clean > BRIGHT_TISSUE)
        return {
            "lesion-contrast-%": percent_kept(outputs[f"{stem}__lesions"] - plain, spots),
            "mean-shift-%": 100 * abs(float(plain[bright].mean() / clean[bright].mean()) - 1),
        }

    def score_clean(outputs: Outputs) -> Scores:
        return {"clean-change-%": 100 * mse(outputs[f"{stem}__clean"], clean, tissue) ** 0.5 / TISSUE_MEAN}

    yield Case(f"{stem}__lesions", np.abs(at_snr_8 + spots), voxel_size, score_lesions)

    # Only Colin27 is clean enough to judge mild noise, or none.
    if stem.startswith("colin27"):
        yield case("mild-white", clean + noise(25), clean)
        yield zero_filled("mild-zero-filled", 25)
        yield Case(f"{stem}__clean", clean, voxel_size, score_clean)


def featureless_tissue(shape: tuple[int, int, int], snr: float, seed: int) -> np.ndarray:
    """Return a constant with Rician noise."""
    real, imaginary = np.random.default_rng(seed).normal(0, TISSUE_MEAN / snr, (2, *shape))
    return np.hypot(TISSUE_MEAN + real, imaginary)


def invented_spot_case() -> Case:
    """Score the strongest spot in a denoised featureless slab, as a share of the strongest in the input."""
    noisy = featureless_tissue((128, 128, N_REFERENCE_SLICES), snr=8, seed=0)

    def strongest_spot(image: np.ndarray) -> float:
        return float(np.abs(ndimage.uniform_filter(image, (2, 2, 1)) - TISSUE_MEAN)[8:-8, 8:-8].max())

    def score(outputs: Outputs) -> Scores:
        return {"invented-spot-%": 100 * strongest_spot(outputs["flat"]) / strongest_spot(noisy)}

    return Case("flat", noisy, (1, 1, 1), score)


def small_detail_cases() -> Iterator[Case]:
    """Score, in featureless tissue at SNR 10, how often noise becomes a dot and what is kept of spots and lines."""
    noisy, sigma = featureless_tissue((256, 256, 48), snr=10, seed=1), TISSUE_MEAN / 10

    def count_dots(outputs: Outputs) -> Scores:
        _, n_dots = ndimage.label(np.abs(outputs["plain"] - TISSUE_MEAN) > TISSUE_MEAN / 10)
        return {"false-dots-per-Mvox": 1e6 * n_dots / noisy.size}

    def with_detail(name: str, added: np.ndarray) -> Case:
        def score(outputs: Outputs) -> Scores:
            return {f"{name}-%": percent_kept(outputs[name] - outputs["plain"], added)}

        return Case(name, noisy + added, (1, 1, 1), score)

    yield Case("plain", noisy, (1, 1, 1), count_dots)

    spots = np.zeros_like(noisy)
    spots[38::90, 38::90, 2::4] = 3.5 * sigma
    yield with_detail("lone-spot", ndimage.maximum_filter(spots, (2, 2, 1)))

    # Winding lines of one voxel's width, bright and dark in turn, each of which crosses three slices.
    lines, along = np.zeros_like(noisy), np.arange(20, 236)
    for number, depth in enumerate(range(3, 44, 6)):
        across = np.rint(40 + 25 * number + 12 * np.sin(along / 18 + number)).astype(int)
        lines[along, across, depth + along // 80] = 2 * sigma * (-1) ** number
    yield with_detail("thin-vessel", lines)


def real_noise_case(path: Path, *, are_repeats: bool) -> Case:
    """Score a 4D file's first volume against the mean of its others."""
    source, name = nibabel.load(path), path.name.split(".")[0]
    scans = source.get_fdata()

    def score(outputs: Outputs) -> Scores:
        return {f"real-{name}": gain_against_others(outputs[name], scans, are_repeats=are_repeats)}

    return Case(name, scans[..., 0], source.header.get_zooms()[:3], score)


def build_cases() -> list[Case]:
    volumes = sorted(DATA.glob("anatomy/test/*"))
    return [
        *(case for seed, path in enumerate(volumes) for case in simulated_cases(path, seed)),
        invented_spot_case(),
        *small_detail_cases(),
        *(real_noise_case(path, are_repeats=True) for path in sorted(DATA.glob("repeats/*"))),
        *(real_noise_case(path, are_repeats=False) for path in sorted(DATA.glob("pairs/*"))),
    ]


def ants_denoise(image: np.ndarray) -> np.ndarray:
    import ants

    return ants.denoise_image(ants.from_numpy(image.squeeze().astype("f4"))).numpy().reshape(image.shape)


def ants_denoise_by_slice(image: np.ndarray) -> np.ndarray:
    return np.stack([ants_denoise(plane) for plane in image.transpose(2, 0, 1)], -1)


def dipy_denoise(image: np.ndarray) -> np.ndarray:
    from dipy.denoise.nlmeans import nlmeans
    from dipy.denoise.noise_estimate import estimate_sigma

    sigma = float(estimate_sigma(image, N=1)[0])
    return nlmeans(image, sigma, patch_radius=1, block_radius=2, rician=True, method="classic")


def main() -> int:
    parser = scorecard_parser(__doc__)
    parser.add_argument("--record-peers", action="store_true", help="score antspyx and dipy, and print JSON")
    options = parser.parse_args()
    cases = build_cases()
    if options.record_peers:
        scores = {}
        for peer, denoise in ("ANTs", ants_denoise), ("ANTs 2D", ants_denoise_by_slice), ("DIPY", dipy_denoise):
            scores[peer] = collect_scores(cases, {case.name: denoise(case.image) for case in cases}, WORST_OF)
        print(json.dumps(scores, indent=1))
        return 0
    scores = collect_scores(cases, run_command(options.command, cases), WORST_OF)
    return print_scorecard(scores, "quality", as_json=options.record)


if __name__ == "__main__":
    sys.exit(main())
