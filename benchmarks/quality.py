"""The scorecard for single volumes: a denoiser scored from outside, beside ANTs and DIPY.

    python -m benchmarks.quality --data DATA

It builds noisy NIfTI volumes, runs one command over the folder and scores what that writes. The denoiser is told
nothing about the noise. --record-peers needs antspyx and dipy. docs/model-card.md explains the rows and the data.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "shared" / "data"
COMMAND = "coil2coil denoise {inputs} -o {outputs}"
N_SLICES = 12
PLANE = (0, 1)
WORST = "worst-volume"


@dataclass
class Case:
    """One input volume, and how its output adds to rows of the table."""

    name: str
    image: np.ndarray
    voxel: tuple[float, ...]
    score: Callable[[dict[str, np.ndarray]], dict[str, float]]


def resample(image: np.ndarray, shape: tuple[int, int], window: np.ndarray | float = 1.0) -> np.ndarray:
    """Crop or zero-fill k-space in plane, as a scanner does."""
    kspace = np.fft.fftshift(np.fft.fft2(image, axes=PLANE, norm="forward"), PLANE) * window
    result = np.zeros(shape + image.shape[2:], complex)
    common = np.minimum(shape, image.shape[:2])
    source, target = (
        tuple(slice(n // 2 - c // 2, n // 2 - c // 2 + c) for n, c in zip(s, common, strict=True))
        for s in (image.shape[:2], shape)
    )
    result[target] = kspace[source]
    return np.fft.ifft2(np.fft.ifftshift(result, PLANE), axes=PLANE, norm="forward")


def tissue(image: np.ndarray) -> np.ndarray:
    bright = ndimage.gaussian_filter(image, (1, 1, 0)) > 0.15 * np.percentile(image, 99)
    return np.stack([ndimage.binary_fill_holes(s) for s in bright.transpose(2, 0, 1)], -1)


def mse(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    return float(np.mean((a - b)[mask] ** 2))


def decibels(before: float, after: float) -> float:
    """The gain, or NaN (which meets no target) where the error estimate is not positive."""
    return float(10 * np.log10(before / after)) if after > 0 else float("nan")


def load_reference(path: Path) -> tuple[np.ndarray, tuple[float, ...]]:
    """Central slices, scaled so that tissue averages 400.

    Single acquisitions are halved along every axis, which makes their own noise small beside the noise added.
    """
    volume = nib.load(path)
    image, voxel = volume.get_fdata(), np.array(volume.header.get_zooms()[:3])
    if not path.name.startswith("colin27"):
        image = np.abs(resample(image[:, :, :-1:2] + image[:, :, 1::2], (image.shape[0] // 2, image.shape[1] // 2)))
        voxel *= 2
    first = max(0, (image.shape[2] - N_SLICES) // 2)
    image = image[:, :, first : first + N_SLICES]
    return 400 * image / image[tissue(image)].mean(), tuple(voxel)


def synthetic_cases(path: Path, seed: int) -> Iterator[Case]:
    clean, voxel = load_reference(path)
    stem = path.name.split(".")[0]
    rng = np.random.default_rng(seed)
    nx, ny, _ = clean.shape
    x, y = np.linspace(-1, 1, nx)[:, None, None], np.linspace(-1, 1, ny)[None, :, None]
    inside = tissue(clean)

    def noise(snr: float) -> np.ndarray:
        return 400 / snr * (rng.normal(size=clean.shape) + 1j * rng.normal(size=clean.shape))

    def case(row, noisy, *truths, mask=inside, voxel=voxel) -> Case:
        name, noisy = f"{stem}__{row}", np.abs(noisy)

        def score(outputs):
            error = min(mse(outputs[name], np.abs(t), mask) for t in truths)
            gain = decibels(mse(noisy, np.abs(truths[0]), mask), error)
            return {row: gain, WORST: gain}

        return Case(name, noisy, voxel, score)

    base = clean + noise(8)
    yield case("white-snr8", base, clean)
    if stem.startswith("colin27"):
        yield case("white-snr8-1mm", base, clean)
    yield case("white-snr4", clean + noise(4), clean)

    g_factor = (1 + 1.2 * np.exp(-(x**2 + y**2) / 0.3)) * np.where(np.abs(y) < 0.2, 1.3, 1)
    yield case("g-factor", clean + noise(12) * g_factor, clean)

    def zero_filled(row: str, snr: float) -> Case:
        fine = (2 * nx, 2 * ny)
        truth = resample(clean, fine)
        half = (voxel[0] / 2, voxel[1] / 2, voxel[2])
        return case(row, resample(clean + noise(snr), fine), truth, mask=tissue(np.abs(truth)), voxel=half)

    yield zero_filled("zero-filled", 8)

    window = np.exp(-0.7 * (x**2 + y**2)) * (y > -0.5)
    yield case("partial-fourier", resample(clean + noise(6), (nx, ny), window), resample(clean, (nx, ny), window))

    def between_slices(image: np.ndarray) -> np.ndarray:
        return ndimage.zoom(image[:, :, :6], (1, 1, 2), order=1)

    truth = between_slices(clean)
    thin = (voxel[0], voxel[1], voxel[2] / 2)
    yield case("slice-interpolated", between_slices(np.abs(clean + noise(7))), truth, mask=tissue(truth), voxel=thin)

    # Root sum of squares of 8 coils. Keeping or removing the other 7 coils' floor both count as right.
    power = np.abs(clean + noise(8)) ** 2 + sum(np.abs(noise(8)) ** 2 for _ in range(7))
    yield case("sum-of-squares", np.sqrt(power), np.sqrt(clean**2 + 14 * 50**2), clean)

    core = ndimage.binary_erosion(inside, np.ones((13, 13, 1)))
    stripped = np.abs(clean + noise(8)) * core
    yield case("skull-stripped", stripped, clean, mask=core)
    yield case("constant-background", np.where(core, stripped, 0.01), clean, mask=core)

    # Spots of 2 x 2 x 1 voxels, 3 noise deviations bright or dark, under the very same noise.
    sign = np.zeros_like(clean)
    sign[::16, ::16, 1::4] = rng.choice([-1, 1], sign[::16, ::16, 1::4].shape)
    sign *= core & (ndimage.minimum_filter(clean, (5, 5, 1)) > 280)
    spots = 150 * sum(np.roll(sign, (i, j), PLANE) for i in (0, 1) for j in (0, 1))
    plain, spotted = f"{stem}__white-snr8", f"{stem}__lesions"

    def score_lesions(outputs):
        bright = core & (clean > 280)
        return {
            "lesion-contrast-%": 100 * float(np.sum((outputs[spotted] - outputs[plain]) * spots) / np.sum(spots**2)),
            "mean-shift-%": 100 * abs(float(outputs[plain][bright].mean() / clean[bright].mean()) - 1),
        }

    yield Case(spotted, np.abs(base + spots), voxel, score_lesions)

    # Few references are clean enough to judge mild noise, or none.
    if stem.startswith("colin27") or stem.endswith("_clean"):
        yield case("mild-white", clean + noise(25), clean)
        yield zero_filled("mild-zero-filled", 25)
        untouched = f"{stem}__clean"
        yield Case(untouched, clean, voxel, lambda o: {"clean-change-%": mse(o[untouched], clean, inside) ** 0.5 / 4})


def flat_case() -> Case:
    """A featureless slab: the strongest spot in the result, as a share of the strongest in the input."""
    noise = np.random.default_rng(0).normal(0, 50, (2, 128, 128, N_SLICES))
    noisy = np.hypot(400 + noise[0], noise[1])

    def strongest(image: np.ndarray) -> float:
        return float(np.abs(ndimage.uniform_filter(image, (2, 2, 1)) - 400)[8:-8, 8:-8].max())

    return Case("flat", noisy, (1, 1, 1), lambda o: {"invented-spot-%": 100 * strongest(o["flat"]) / strongest(noisy)})


def dot_cases() -> Iterator[Case]:
    """Featureless tissue at SNR 10: how often noise becomes a dot, and what is left of rare real spots and of lines."""
    noise = np.random.default_rng(1).normal(0, 40, (2, 256, 256, 48))
    noisy = np.hypot(400 + noise[0], noise[1])

    def dots(outputs):
        return {"false-dots-per-Mvox": 1e6 * ndimage.label(np.abs(outputs["plain"] - 400) > 40)[1] / noisy.size}

    def kept(row: str, added: np.ndarray) -> Case:
        name = row.removesuffix("-%")

        def score(outputs):
            return {row: 100 * float(np.sum((outputs[name] - outputs["plain"]) * added) / np.sum(added**2))}

        return Case(name, noisy + added, (1, 1, 1), score)

    yield Case("plain", noisy, (1, 1, 1), dots)
    spots = np.zeros_like(noisy)
    spots[38::90, 38::90, 2::4] = 140
    yield kept("lone-spot-%", ndimage.maximum_filter(spots, (2, 2, 1)))
    lines, along = np.zeros_like(noisy), np.arange(20, 236)
    for number, depth in enumerate(range(3, 44, 6)):
        across = np.rint(40 + 25 * number + 12 * np.sin(along / 18 + number)).astype(int)
        lines[along, across, depth + along // 80] = 80 * (-1) ** number
    yield kept("thin-vessel-%", lines)


def real_case(path: Path, *, repeats: bool) -> Case:
    """Denoise the first volume and hold it against the mean of the others."""
    volume = nib.load(path)
    series, name = volume.get_fdata(), path.name.split(".")[0]
    noisy, reference = series[..., 0], series[..., 1:].mean(-1)
    mask = ndimage.binary_erosion(tissue(reference), np.ones((3, 3, 1)))
    before = mse(noisy, reference, mask)
    # A mean of repeats has noise of its own, which is taken out of both errors.
    own = before / series.shape[-1] if repeats else 0.0
    return Case(
        name,
        noisy,
        volume.header.get_zooms()[:3],
        lambda o: {f"real-{name}": decibels(before - own, mse(o[name], reference, mask) - own)},
    )


def build_cases(data: Path) -> list[Case]:
    cases = [c for seed, p in enumerate(sorted(data.glob("anatomy/test/*"))) for c in synthetic_cases(p, seed)]
    cases += [flat_case(), *dot_cases()]
    cases += [real_case(p, repeats=True) for p in sorted(data.glob("repeats/*"))]
    return cases + [real_case(p, repeats=False) for p in sorted(data.glob("pairs/*"))]


def run_command(command: str, cases: list[Case]) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs = Path(scratch, "inputs"), Path(scratch, "outputs")
        inputs.mkdir()
        for case in cases:
            nib.save(nib.Nifti1Image(case.image.astype("f4"), np.diag([*case.voxel, 1])), inputs / f"{case.name}.nii")
        subprocess.run([word.format(inputs=inputs, outputs=outputs) for word in shlex.split(command)], check=True)
        return {case.name: nib.load(outputs / f"{case.name}.nii", mmap=False).get_fdata() for case in cases}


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


def table(cases: list[Case], outputs: dict[str, np.ndarray]) -> dict[str, float]:
    rows = defaultdict(list)
    for case in cases:
        for row, value in case.score(outputs).items():
            rows[row].append(value)
    return {row: round(float((np.min if row == WORST else np.mean)(values)), 2) for row, values in rows.items()}


def report(ours: dict[str, float], path: Path) -> int:
    """Print the scores beside the others and the targets. Returns 1 where a row falls short."""
    figures = json.loads(path.read_text())
    at_least, at_most = figures.pop("at least"), figures.pop("at most")
    if missing := (at_least | at_most).keys() - ours.keys():
        sys.exit(f"no data for: {', '.join(sorted(missing))}")
    print(f"{'gain in dB, unless named':30}{'this':>10}" + "".join(f"{n:>10}" for n in figures) + f"{'target':>10}")
    short = []
    for row, value in ours.items():
        met = value <= at_most[row] if row in at_most else value >= at_least[row]
        target = f"<= {at_most[row]}" if row in at_most else f">= {at_least[row]}"
        others = "".join(f"{scores.get(row, np.nan):10.4g}" for scores in figures.values())
        print(f"{row:30}{value:10.4g}{others}{target:>10}{'' if met else '  short'}")
        short += [] if met else [row]
    print(f"{len(ours) - len(short)} of {len(ours)} rows met; short: {', '.join(short) or 'none'}")
    return 1 if short else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default=COMMAND, help="default: %(default)s")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--figures", type=Path, default=HERE / "quality.json", help="peers' scores and the targets")
    parser.add_argument("--record-peers", action="store_true", help="run ANTs and DIPY, and print their scores")
    args = parser.parse_args()
    cases = build_cases(args.data)

    if args.record_peers:
        peers = {"ANTs": ants_denoise, "ANTs 2D": ants_denoise_by_slice, "DIPY": dipy_denoise}
        print(json.dumps({n: table(cases, {c.name: f(c.image) for c in cases}) for n, f in peers.items()}, indent=1))
        return 0

    return report(table(cases, run_command(args.command, cases)), args.figures)


if __name__ == "__main__":
    sys.exit(main())
