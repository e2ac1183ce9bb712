"""The scorecard on real scans of people. docs/series.md and docs/model-card.md explain the rows.

python -m benchmarks.in_vivo series --data DATA
python -m benchmarks.in_vivo repeats --data DATA
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import fft, ndimage

from benchmarks.quality import COMMAND, DATA, HERE, Case, decibels, mse, report, run_command, tissue
from benchmarks.quality_series import anisotropy_and_diffusivity, fit_logs

WORST = {"series-planted-%": min, "series-zeros-%": max, "series-dark-bias": max}


def interpolate(series: np.ndarray, factor: int) -> np.ndarray:
    """As scanners export: a soft k-space filter, then zero-filling in plane."""
    x, y = (np.arange(n) / n for n in series.shape[:2])
    window = np.exp(-0.9 * (x[:, None] ** 2 + y**2) ** 2)[..., None, None]
    kspace = fft.dctn(series, axes=(0, 1), norm="forward") * window
    return np.abs(fft.idctn(kspace, s=[factor * n for n in series.shape[:2]], axes=(0, 1), norm="forward"))


def repeat_cases(path: Path) -> Iterator[Case]:
    """The first scan against the mean of its repeats, as acquired and on finer grids."""
    source, stem = nib.load(path), path.name.split(".")[0]
    first = max(0, source.shape[2] // 2 - 3)
    scans, (x, y, z) = source.get_fdata()[:, :, first : first + 6], source.header.get_zooms()[:3]

    def case(factor: int, *rows: str) -> Case:
        name, series = f"{stem}__x{factor}", interpolate(scans, factor) if factor > 1 else scans
        noisy, reference = series[..., 0], series[..., 1:].mean(-1)
        mask = ndimage.binary_erosion(tissue(reference), np.ones((3, 3, 1)))
        before = mse(noisy, reference, mask)
        own = before / series.shape[-1]

        def score(outputs):
            return dict.fromkeys(rows, decibels(before - own, mse(outputs[name], reference, mask) - own))

        return Case(name, noisy, (x / factor, y / factor, z), score)

    yield case(1, stem, "repeats-mean")
    yield case(2, "repeats-interpolated-2x")
    yield case(4, "repeats-interpolated-4x")


def added_noise(tissue_courses: np.ndarray) -> float:
    """Twice the series' own noise, which its middle principal component shows if it has ten volumes or more."""
    if tissue_courses.shape[1] < 10:
        return float(tissue_courses.mean()) / 10
    directions = np.linalg.svd(tissue_courses, full_matrices=False)[2]
    own = np.median(np.abs(tissue_courses @ directions[len(directions) // 2])) / 0.6745
    return float(max(2 * own, tissue_courses.mean() / 25))


def series_cases(path: Path, seed: int) -> Iterator[Case]:
    """The truth is a real series, with its motion and physiology, and with its own weaker noise."""
    source, stem = nib.load(path), path.name.split(".")[0]
    truth, voxel, rng = source.get_fdata(), source.header.get_zooms()[:3], np.random.default_rng(seed)
    mask = ndimage.binary_erosion(tissue(truth.mean(-1)), np.ones((3, 3, 1)))
    sigma = added_noise(truth[mask])
    noise = sigma * (rng.normal(size=truth.shape) + 1j * rng.normal(size=truth.shape))
    noisy = np.abs(truth + noise)

    # Spots of 2 x 2 x 1 voxels whose course differs from their surroundings' by 12 σ in all: plain in the data.
    course = np.linalg.svd(truth[mask], full_matrices=False)[2][1]
    seeds = np.zeros(mask.shape, bool)
    seeds[3::9, 3::9, (mask.shape[2] > 1) :: 3] = True
    seeds &= ndimage.minimum_filter(mask & (truth.mean(-1) > 2 * sigma), (3, 3, 1))
    planted = np.maximum(6 * sigma * ndimage.maximum_filter(seeds, (2, 2, 1))[..., None] * course, -truth)
    spotted = np.abs(truth + planted + noise)

    def score(outputs):
        result = outputs[stem]
        before, after = (
            ndimage.uniform_filter(np.mean((x - truth) ** 2, -1) * mask, (5, 5, 1)) for x in (noisy, result)
        )
        smooth = ndimage.uniform_filter(truth, (5, 5, 1, 1))
        dark = mask[..., None] & (smooth > 0.8 * sigma) & (smooth < 2 * sigma)
        kept = np.sum((outputs[f"{stem}__planted"] - result) * planted) / np.sum((spotted - noisy) * planted)
        return {
            stem: (gain := decibels(mse(noisy, truth, mask), mse(result, truth, mask))),
            "series-mean": gain,
            "series-least-helped": float(np.percentile(10 * np.log10(before[mask] / after[mask]), 5)),
            "series-planted-%": 100 * float(kept),
            "series-zeros-%": 100 * float(np.mean(np.any((result < 0.05 * sigma) & (truth > 0.5 * sigma), -1)[mask])),
            "series-dark-bias": abs(float(np.mean((result - truth)[dark]))) / sigma if dark.sum() > 500 else 0.0,
        }

    yield Case(stem, noisy, voxel, score)
    yield Case(f"{stem}__planted", spotted, voxel, lambda _: {})


def cord_case(path: Path) -> Case:
    """The scan as it came: how much of the FA contrast between the cord's grey and white matter is left.

    Voxels are chosen on every other slice, and measured on the slices between.
    """
    source = nib.load(path)
    scan, b = source.get_fdata(), np.loadtxt(path.with_name("cord_dwi.bval"))
    x, y, z = np.loadtxt(path.with_name("cord_dwi.bvec")).reshape(3, -1)
    design = np.stack([-b * term for term in (x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z)] + [b**0], 1)
    weighted = ndimage.gaussian_filter(scan[..., b > 100].mean(-1), (3, 3, 0))
    centres = [np.unravel_index(plane.argmax(), plane.shape) for plane in weighted.transpose(2, 0, 1)]

    def straight(series: np.ndarray) -> np.ndarray:
        return np.stack([series[i - 9 : i + 9, j - 6 : j + 6, k] for k, (i, j) in enumerate(centres)][1:11], 2)

    def fa(series: np.ndarray) -> np.ndarray:
        return anisotropy_and_diffusivity(fit_logs(straight(series), design))[0]

    mean = straight(scan)[..., b > 100].mean((2, 3))
    cord, plain = ndimage.binary_erosion(mean > 0.7 * mean.max()), fa(scan)

    def contrast(maps: np.ndarray) -> float:
        total = 0.0
        for half in (0, 1):
            chosen, measured = plain[:, :, half::2].mean(2)[cord], maps[:, :, 1 - half :: 2].mean(2)[cord]
            total += measured[chosen >= np.median(chosen)].mean() - measured[chosen <= np.percentile(chosen, 20)].mean()
        return total

    def score(outputs):
        return {"cord-fa-contrast-%": 100 * contrast(fa(outputs["cord_as_it_came"])) / contrast(plain)}

    return Case("cord_as_it_came", scan, source.header.get_zooms()[:3], score)


def build_cases(folder: Path, only: str | None) -> list[Case]:
    cases = []
    if only != "series":
        cases += [case for path in sorted(folder.glob("repeats/*.nii.gz")) for case in repeat_cases(path)]
    if only != "repeats":
        cases += [
            case
            for seed, path in enumerate(sorted(folder.glob("series/*.nii.gz")))
            for case in series_cases(path, seed)
        ]
        cases += [cord_case(path) for path in folder.glob("cord_dwi.nii.gz")]
    return cases


def table(cases: list[Case], outputs: dict[str, np.ndarray]) -> dict[str, float]:
    rows: dict[str, list[float]] = {}
    for case in cases:
        for row, value in case.score(outputs).items():
            rows.setdefault(row, []).append(value)
    return {row: round(float(WORST.get(row, np.mean)(values)), 2) for row, values in rows.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["repeats", "series"])
    parser.add_argument("--command", default=COMMAND, help="default: %(default)s")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--figures", type=Path, help="peers' scores and the targets")
    parser.add_argument("--record", action="store_true", help="print the scores alone, as JSON")
    args = parser.parse_args()
    cases = build_cases(args.data / "in_vivo", args.part)
    ours = table(cases, run_command(args.command, cases))
    if args.record:
        print(json.dumps(ours))
        return 0
    return report(ours, args.figures or HERE / f"in_vivo_{args.part}.json")


if __name__ == "__main__":
    sys.exit(main())
