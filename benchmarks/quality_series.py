"""The scorecard for series: diffusion, echoes, fMRI and ASL, beside MP-PCA. docs/series.md explains the rows.

python -m benchmarks.quality_series --data DATA
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage, stats

from benchmarks.quality import COMMAND, DATA, HERE, decibels, load_reference, mse, report, tissue


@dataclass
class Case:
    """One 4D input, and the rows that its output gives."""

    name: str
    image: np.ndarray
    voxel: tuple[float, ...]
    score: Callable[[np.ndarray], dict[str, float]]
    companions: dict[str, np.ndarray] = field(default_factory=dict)


def with_noise(clean: np.ndarray, deviation: float, seed: int) -> np.ndarray:
    """Complex noise that is 1.6 times as strong in the middle as at the edge."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, n) for n in clean.shape[:2]), indexing="ij")
    level = deviation * (0.8 + 0.5 * np.exp(-(x**2 + y**2) / 0.3))[:, :, None, None]
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *clean.shape))
    return clean + level * (real + 1j * imaginary)


def gain(noisy: np.ndarray, result: np.ndarray, clean: np.ndarray, mask: np.ndarray) -> float:
    return decibels(mse(np.abs(noisy), clean, mask), mse(result, clean, mask))


def fit_logs(series: np.ndarray, design: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(series, 1)) @ np.linalg.pinv(design).T


def anisotropy_and_diffusivity(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.linalg.eigvalsh(tensors[..., [[0, 3, 4], [3, 1, 5], [4, 5, 2]]])
    return np.minimum(1, (4.5 * values.var(-1) / (values**2).sum(-1)) ** 0.5), values.mean(-1)


def diffusion_cases(folder: Path) -> Iterator[Case]:
    """The truth is the tensor model fitted to a real scan."""
    source = nib.load(folder / "dwi.nii.gz")
    scan, voxel = source.get_fdata(), source.header.get_zooms()[:3]
    b, directions = np.loadtxt(folder / "dwi.bval"), np.loadtxt(folder / "dwi.bvec")
    x, y, z = directions
    design = np.stack([-b * term for term in (x * x, y * y, z * z, 2 * x * y, 2 * x * z, 2 * y * z)] + [b**0], 1)
    fit = fit_logs(scan, design)
    clean = np.exp(fit @ design.T)
    weighted = clean[..., b > 100].mean(-1)
    brain = ndimage.binary_erosion(weighted > 0.45 * np.percentile(weighted, 95), np.ones((3, 3, 1)))
    clean *= 400 / np.median(clean[brain][:, 0])
    true_fa, true_md = anisotropy_and_diffusivity(fit[brain])
    white = true_fa > 0.4

    noisy = with_noise(clean, 400 / 15, 1)

    def score_tensors(result: np.ndarray) -> dict[str, float]:
        fa, md = anisotropy_and_diffusivity(fit_logs(result[brain], design))
        return {
            "dwi": gain(noisy, result, clean, brain),
            "dwi-fa-error": float(np.mean((fa - true_fa) ** 2) ** 0.5),
            "dwi-white-fa-bias-%": 100 * abs(fa[white].mean() / true_fa[white].mean() - 1),
            "dwi-md-bias-%": 100 * abs(float(np.median(md / true_md)) - 1),
        }

    def case(name: str, image: np.ndarray, count: int | None = None) -> Case:
        def score(result: np.ndarray) -> dict[str, float]:
            return {name: gain(image[..., :count], result, clean[..., :count], brain)}

        return Case(name, image[..., :count], voxel, score, {"bval": b[None, :count], "bvec": directions[:, :count]})

    yield Case("dwi", np.abs(noisy), voxel, score_tensors, {"bval": b[None], "bvec": directions})
    yield case("dwi-7-volumes", np.abs(noisy), 7)
    # As in a real diffusion scan, every slice of every volume has a smooth phase of its own.
    phase = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=clean.shape), (10, 10, 0, 0))
    faint = with_noise(clean * np.exp(2j * phase / phase.std()), 400 / 5, 3)
    yield case("dwi-faint", np.abs(faint))
    yield case("dwi-faint-complex", faint)


def echo_case(path: Path) -> Case:
    """Eight echoes over real anatomy, with 2 x 2 x 1 lesions that differ only in their relaxation time."""
    image, voxel = load_reference(path)
    times = 12.0 * np.arange(1, 9)
    inside = ndimage.binary_erosion(image > 200, np.ones((3, 3, 1)))
    relaxation = np.interp(image, [0, 300, 450, 700, 1500], [30, 60, 85, 200, 600])
    lesions = np.zeros(image.shape, bool)
    lesions[::14, ::14, 1::3] = (ndimage.minimum_filter(inside & (relaxation < 100), (3, 3, 1)))[::14, ::14, 1::3]
    lesions = ndimage.maximum_filter(lesions, (2, 2, 1))
    plain, clean = (
        20 * image[..., None] ** 0.5 * np.minimum(1, image / 150)[..., None] * np.exp(-times / value[..., None])
        for value in (relaxation, relaxation * np.where(lesions, 1.5, 1))
    )
    noisy = np.abs(with_noise(clean, 30, 4))
    design = np.stack([-times, times**0], 1)
    true_rate = fit_logs(clean[inside], design)[:, 0]

    def score(result: np.ndarray) -> dict[str, float]:
        error = fit_logs(result[inside], design)[:, 0] - true_rate
        return {
            "echoes": gain(noisy, result, clean, inside),
            "echoes-rate-error-%": 100 * float(np.mean(error**2) ** 0.5 / true_rate.mean()),
            "echoes-lesion-%": 100 * float(np.sum((result - plain) * (clean - plain)) / np.sum((clean - plain) ** 2)),
        }

    return Case("echoes", noisy, voxel, score)


def fmri_case(path: Path) -> Case:
    """80 volumes at a temporal SNR of 25, with drift; a 4% block response in small and larger places; lone events."""
    source = nib.load(path)
    image = source.get_fdata().mean(-1)
    brain = ndimage.binary_erosion(tissue(image), np.ones((5, 5, 1)))
    image *= 400 / image[brain].mean()
    steps = np.arange(80)
    task = ndimage.gaussian_filter1d((steps // 10 % 2).astype(float), 1.2)
    seeds = np.zeros((3, *image.shape), bool)
    seeds[0, 2::12, 2::12, 1::4] = seeds[1, 8::12, 8::12, 2::6] = seeds[2, 2::12, 8::12, 3::4] = True
    seeds &= brain & (ndimage.minimum_filter(image, (3, 3, 1)) > 300)
    small, large, lone = map(ndimage.maximum_filter, seeds, [(2, 2, 1), (4, 4, 2), (2, 2, 1)])
    plain = image[..., None] * (1 + 0.04 * (small | large)[..., None] * task + 0.02 * steps / 80)
    event = 4 * 16 * lone[..., None] * (steps == 33)
    noisy = np.abs(with_noise(plain + event, 16, 5))
    design = np.stack([task, steps, steps**0], 1)
    quiet = brain & ~ndimage.maximum_filter(small | large | lone, (5, 5, 3))

    def score(result: np.ndarray) -> dict[str, float]:
        fit = result @ np.linalg.pinv(design).T
        variance = np.sum((result - fit @ design.T) ** 2, -1) / 77
        t = fit[..., 0] / np.sqrt(variance * np.linalg.inv(design.T @ design)[0, 0] + 1e-12)
        response = fit[..., 0] / (0.04 * image + 1e-9)
        return {
            "fmri": gain(noisy, result, plain + event, brain),
            "fmri-small-response-%": 100 * float(response[small].mean()),
            "fmri-large-response-%": 100 * float(response[large].mean()),
            "fmri-small-found-%": 100 * float(np.mean(t[small] > np.percentile(t[quiet], 99.9))),
            "fmri-false-positive-%": 100 * float(np.mean(np.abs(t[quiet]) > stats.t.isf(0.005, 77))),
            "lone-event-%": 100 * float(np.sum((result - plain) * event) / np.sum(event**2)),
        }

    return Case("fmri", noisy, source.header.get_zooms()[:3], score)


def asl_case(path: Path) -> Case:
    """Real noise: the perfusion difference from the last 10 pairs, against that from the steady ones before."""
    source = nib.load(path)
    scan = source.get_fdata()
    brain = ndimage.binary_erosion(tissue(scan.mean(-1)), np.ones((7, 7, 1)))

    def perfusion(series: np.ndarray) -> np.ndarray:
        return (series[..., 1::2] - series[..., ::2]).mean(-1)[brain]

    noisy, others = scan[..., -20:], scan[..., 12:-20]
    reference = perfusion(others)
    own = np.mean((others[..., 1::2] - others[..., ::2]).var(-1, ddof=1)[brain]) / (others.shape[-1] / 2)

    def score(result: np.ndarray) -> dict[str, float]:
        before, after = (float(np.mean((perfusion(series) - reference) ** 2) - own) for series in (noisy, result))
        return {
            "real-asl": decibels(before, after),
            "real-asl-mean-shift-%": 100 * abs(float(perfusion(result).mean() / perfusion(noisy).mean()) - 1),
        }

    return Case("asl", noisy, source.header.get_zooms()[:3], score)


def build_cases(folder: Path) -> list[Case]:
    return [
        *diffusion_cases(folder),
        echo_case(folder / "anatomy.nii.gz"),
        fmri_case(folder / "epi.nii.gz"),
        asl_case(folder / "asl.nii.gz"),
    ]


def run_command(command: str, cases: list[Case]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs = Path(scratch, "inputs"), Path(scratch, "outputs")
        inputs.mkdir()
        for case in cases:
            image = case.image.astype("c8" if np.iscomplexobj(case.image) else "f4")
            nib.save(nib.Nifti1Image(image, np.diag([*case.voxel, 1])), inputs / f"{case.name}.nii")
            for ending, values in case.companions.items():
                np.savetxt(inputs / f"{case.name}.{ending}", values, "%g")
        subprocess.run([word.format(inputs=inputs, outputs=outputs) for word in shlex.split(command)], check=True)
        rows = {}
        for case in cases:
            result = np.asarray(nib.load(outputs / f"{case.name}.nii", mmap=False).dataobj)
            rows |= case.score((np.abs(result) if np.iscomplexobj(result) else result).astype(float))
        return {row: round(float(value), 3) for row, value in rows.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default=COMMAND, help="default: %(default)s")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument(
        "--figures", type=Path, default=HERE / "quality_series.json", help="peers' scores and the targets"
    )
    parser.add_argument("--record", action="store_true", help="print the scores alone, as JSON")
    args = parser.parse_args()
    ours = run_command(args.command, build_cases(args.data / "series"))
    if args.record:
        print(json.dumps(ours))
        return 0
    return report(ours, args.figures)


if __name__ == "__main__":
    sys.exit(main())
