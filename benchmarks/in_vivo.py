"""The scorecards on real scans of people.

    python -m benchmarks.in_vivo repeats    # real noise: one scan against the mean of its repeats
    python -m benchmarks.in_vivo series     # real series with added noise

The manual's model card explains the rows of the first, and its page of results for series those of the second.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import fft, ndimage

from benchmarks.data_folder import DATA
from benchmarks.diffusion_tensor import MAX_UNWEIGHTED_B, fa_and_md, fit_log_linear, tensor_design
from benchmarks.scoring import (
    IN_PLANE,
    Case,
    Outputs,
    Scores,
    collect_scores,
    gain_against_others,
    gain_db,
    mse,
    print_scorecard,
    run_command,
    scorecard_parser,
    tissue_mask,
)

WORST_OF = {"series-planted-%": min, "series-zeros-%": max, "series-dark-bias": max}
N_REPEAT_SLICES = 6
MAD_PER_SIGMA = 0.6745
"""The median absolute value of a standard normal variable."""
MIN_DARK_VOXELS = 500
"""With fewer, a series gives no figure for the bias in dark tissue."""


def interpolate_as_exported(series: np.ndarray, factor: int) -> np.ndarray:
    """Apply a soft k-space filter to (x, y, z, volume) and zero-fill it in plane, as scanners do on export."""
    x, y = (np.arange(n) / n for n in series.shape[:2])
    window = np.exp(-0.9 * (x[:, None] ** 2 + y**2) ** 2)[..., None, None]
    kspace = fft.dctn(series, axes=IN_PLANE, norm="forward") * window
    return np.abs(fft.idctn(kspace, s=[factor * n for n in series.shape[:2]], axes=IN_PLANE, norm="forward"))


def repeat_cases(path: Path) -> Iterator[Case]:
    """Score the first scan's central slices against the mean of its repeats, as acquired and on finer grids."""
    source, stem = nibabel.load(path), path.name.split(".")[0]
    first = max(0, source.shape[2] // 2 - N_REPEAT_SLICES // 2)
    acquired = source.get_fdata()[:, :, first : first + N_REPEAT_SLICES]
    dx, dy, dz = source.header.get_zooms()[:3]

    def case(factor: int, *rows: str) -> Case:
        name = f"{stem}__x{factor}"
        scans = interpolate_as_exported(acquired, factor) if factor > 1 else acquired

        def score(outputs: Outputs) -> Scores:
            return dict.fromkeys(rows, gain_against_others(outputs[name], scans))

        return Case(name, scans[..., 0], (dx / factor, dy / factor, dz), score)

    yield case(1, stem, "repeats-mean")
    yield case(2, "repeats-interpolated-2x")
    yield case(4, "repeats-interpolated-4x")


def sigma_to_add(time_courses: np.ndarray) -> float:
    """Choose the level of the added noise for a series' tissue, (voxels, volumes).

    It is twice the series' own noise, which the middle principal component shows, but gives an SNR of at most 25. A
    series of under ten volumes has no such component, and gets an SNR of 10.
    """
    if time_courses.shape[1] < 10:
        return float(time_courses.mean()) / 10
    components = np.linalg.svd(time_courses, full_matrices=False).Vh
    own_sigma = np.median(np.abs(time_courses @ components[len(components) // 2])) / MAD_PER_SIGMA
    return float(max(2 * own_sigma, time_courses.mean() / 25))


def series_cases(path: Path, seed: int) -> Iterator[Case]:
    """Add Rician noise to a real series. The truth is that series, with its motion, physiology and weaker noise."""
    source, stem = nibabel.load(path), path.name.split(".")[0]
    truth, voxel_size, rng = source.get_fdata(), source.header.get_zooms()[:3], np.random.default_rng(seed)
    mask = tissue_mask(truth.mean(-1), erosion=3)
    sigma = sigma_to_add(truth[mask])
    noise = sigma * (rng.normal(size=truth.shape) + 1j * rng.normal(size=truth.shape))
    noisy = np.abs(truth + noise)

    # Spots of 2 × 2 × 1 voxels follow the second principal component, by 12 σ in all, which is plain in the data.
    time_course = np.linalg.svd(truth[mask], full_matrices=False).Vh[1]
    corners = np.zeros(mask.shape, bool)
    corners[3::9, 3::9, min(1, mask.shape[2] - 1) :: 3] = True
    corners &= ndimage.minimum_filter(mask & (truth.mean(-1) > 2 * sigma), (3, 3, 1))
    planted = np.maximum(6 * sigma * ndimage.maximum_filter(corners, (2, 2, 1))[..., None] * time_course, -truth)
    with_spots = np.abs(truth + planted + noise)

    def local_error(series: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(np.mean((series - truth) ** 2, -1) * mask, (5, 5, 1))[mask]

    def score(outputs: Outputs) -> Scores:
        result = outputs[stem]
        gain = gain_db(mse(noisy, truth, mask), mse(result, truth, mask))
        local_gains = 10 * np.log10(local_error(noisy) / local_error(result))
        kept = np.sum((outputs[f"{stem}__planted"] - result) * planted) / np.sum((with_spots - noisy) * planted)
        zeroed = np.any((result < 0.05 * sigma) & (truth > 0.5 * sigma), -1)
        smooth = ndimage.uniform_filter(truth, (5, 5, 1, 1))
        dark = mask[..., None] & (smooth > 0.8 * sigma) & (smooth < 2 * sigma)
        dark_bias = float(np.mean((result - truth)[dark])) if dark.sum() > MIN_DARK_VOXELS else 0.0
        return {
            stem: gain,
            "series-mean": gain,
            "series-least-helped": float(np.percentile(local_gains, 5)),
            "series-planted-%": 100 * float(kept),
            "series-zeros-%": 100 * float(np.mean(zeroed[mask])),
            "series-dark-bias": abs(dark_bias) / sigma,
        }

    yield Case(stem, noisy, voxel_size, score)
    yield Case(f"{stem}__planted", with_spots, voxel_size, lambda _: {})


def cord_case(path: Path) -> Case:
    """Score the FA contrast between the spinal cord's grey and white matter, in a scan with no added noise.

    The cord is straightened by centring each slice on it. Voxels are classed on every other slice and measured on the
    slices between, so that noise cannot both class a voxel and raise its contrast.
    """
    source = nibabel.load(path)
    scan, b = source.get_fdata(), np.loadtxt(path.with_name("cord_dwi.bval"))
    design = tensor_design(b, np.loadtxt(path.with_name("cord_dwi.bvec")).reshape(3, -1))
    weighted = ndimage.gaussian_filter(scan[..., b > MAX_UNWEIGHTED_B].mean(-1), (3, 3, 0))
    centres = [np.unravel_index(plane.argmax(), plane.shape) for plane in weighted.transpose(2, 0, 1)]

    def straighten(series: np.ndarray) -> np.ndarray:
        return np.stack([series[i - 9 : i + 9, j - 6 : j + 6, k] for k, (i, j) in enumerate(centres)][1:11], 2)

    def fa_map(series: np.ndarray) -> np.ndarray:
        fa, _ = fa_and_md(fit_log_linear(straighten(series), design))
        return fa

    cross_section = straighten(scan)[..., b > MAX_UNWEIGHTED_B].mean((2, 3))
    cord, noisy_fa = ndimage.binary_erosion(cross_section > 0.7 * cross_section.max()), fa_map(scan)

    def contrast(fa: np.ndarray) -> float:
        total = 0.0
        for half in (0, 1):
            classed, measured = noisy_fa[:, :, half::2].mean(2)[cord], fa[:, :, 1 - half :: 2].mean(2)[cord]
            white, grey = classed >= np.median(classed), classed <= np.percentile(classed, 20)
            total += measured[white].mean() - measured[grey].mean()
        return total

    def score(outputs: Outputs) -> Scores:
        return {"cord-fa-contrast-%": 100 * contrast(fa_map(outputs["cord_as_it_came"])) / contrast(noisy_fa)}

    return Case("cord_as_it_came", scan, source.header.get_zooms()[:3], score)


def build_repeat_cases() -> list[Case]:
    return [case for path in sorted(DATA.glob("in_vivo/repeats/*.nii.gz")) for case in repeat_cases(path)]


def build_series_cases() -> list[Case]:
    paths = sorted(DATA.glob("in_vivo/series/*.nii.gz"))
    cases = [case for seed, path in enumerate(paths) for case in series_cases(path, seed)]
    return [*cases, cord_case(DATA / "in_vivo/cord_dwi.nii.gz")]


def main() -> int:
    parser = scorecard_parser(__doc__)
    parser.add_argument("part", choices=["repeats", "series"])
    options = parser.parse_args()
    cases = build_repeat_cases() if options.part == "repeats" else build_series_cases()
    scores = collect_scores(cases, run_command(options.command, cases), WORST_OF)
    return print_scorecard(scores, f"in_vivo_{options.part}", as_json=options.record)


if __name__ == "__main__":
    sys.exit(main())
