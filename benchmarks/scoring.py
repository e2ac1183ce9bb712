"""What the scorecards share: their cases, the error measures, and running a denoiser as an outside command."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

DEFAULT_COMMAND = "coil2coil denoise {inputs} -o {outputs}"
IN_PLANE = (0, 1)
TISSUE_MEAN = 400
"""The mean signal in tissue of every simulated scan."""
TISSUE_THRESHOLD = 0.15
"""The share of the 99th percentile above which a voxel is tissue."""
N_REFERENCE_SLICES = 12

Outputs = Mapping[str, np.ndarray]
"""The denoised magnitude of each case, by its name."""
Scores = dict[str, float]
"""A value for each row of a scorecard."""


@dataclass(frozen=True)
class Case:
    """One input of a scorecard.

    Attributes:
        name: The file's name, without its ending.
        image: The noisy voxels, (x, y, z) or (x, y, z, volume).
        voxel_size: In millimetres.
        score: Gives this case's rows. It sees all outputs, since some rows compare two of them.
        tables: Text files that go beside the image, such as "bval", by their endings.
    """

    name: str
    image: np.ndarray
    voxel_size: tuple[float, ...]
    score: Callable[[Outputs], Scores]
    tables: Mapping[str, np.ndarray] = field(default_factory=dict)


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Make a parser whose help shows a benchmark's docstring as it is written."""
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def with_rician_noise(image: np.ndarray, sigma: float) -> np.ndarray:
    """Add seeded Rician noise, with the standard deviation `sigma` in each of the real and imaginary parts."""
    real, imaginary = np.float32(sigma) * np.random.default_rng(0).standard_normal((2, *image.shape), np.float32)
    return np.hypot(image + real, imaginary)


def mse(image: np.ndarray, reference: np.ndarray, mask: np.ndarray) -> float:
    return float(np.mean((image - reference)[mask] ** 2))


def gain_db(error_before: float, error_after: float) -> float:
    """Return 10 log₁₀ of the ratio of two mean squared errors, or NaN where the second estimate is not positive."""
    return float(10 * np.log10(error_before / error_after)) if error_after > 0 else float("nan")


def percent_kept(change: np.ndarray, added: np.ndarray) -> float:
    """Return how much of a structure that was added to the input shows in the output, by least squares."""
    return 100 * float(np.sum(change * added) / np.sum(added**2))


def tissue_mask(image: np.ndarray, erosion: int = 1) -> np.ndarray:
    """Threshold a volume (x, y, z), fill each slice's holes, and erode it in plane by a square of side `erosion`.

    The scorecards have a mask of their own, so that a change to coil2coil's cannot move their figures.
    """
    bright = ndimage.gaussian_filter(image, (1, 1, 0)) > TISSUE_THRESHOLD * np.percentile(image, 99)
    filled = np.stack([ndimage.binary_fill_holes(plane) for plane in bright.transpose(2, 0, 1)], -1)
    return ndimage.binary_erosion(filled, np.ones((erosion, erosion, 1)))


def gain_against_others(denoised: np.ndarray, scans: np.ndarray, *, are_repeats: bool = True) -> float:
    """Return the gain in dB of the first scan's denoised image, against the mean of the other scans.

    Of n equally noisy repeats, the first differs from the mean of the others by a variance of σ² n / (n − 1). One
    n-th of that is the mean's own noise, which is taken out of the errors before and after.

    Args:
        denoised: The result for the first scan, (x, y, z).
        scans: All scans, (x, y, z, n).
        are_repeats: False if the other scans are far cleaner than the first, so that their noise is ignored.
    """
    reference = scans[..., 1:].mean(-1)
    mask = tissue_mask(reference, erosion=3)
    before = mse(scans[..., 0], reference, mask)
    reference_noise = before / scans.shape[-1] if are_repeats else 0.0
    return gain_db(before - reference_noise, mse(denoised, reference, mask) - reference_noise)


def fourier_resample(image: np.ndarray, shape: tuple[int, int], window: np.ndarray | float = 1.0) -> np.ndarray:
    """Filter k-space by a centred window, and crop or zero-fill it in plane, as a scanner does. Returns complex."""
    kspace = np.fft.fftshift(np.fft.fft2(image, axes=IN_PLANE, norm="forward"), IN_PLANE) * window
    common = np.minimum(shape, image.shape[:2])

    def centre(sides: tuple[int, ...]) -> tuple[slice, ...]:
        return tuple(slice(n // 2 - c // 2, n // 2 - c // 2 + c) for n, c in zip(sides, common, strict=True))

    resampled = np.zeros(shape + image.shape[2:], complex)
    resampled[centre(shape)] = kspace[centre(image.shape[:2])]
    return np.fft.ifft2(np.fft.ifftshift(resampled, IN_PLANE), axes=IN_PLANE, norm="forward")


def load_reference(path: Path) -> tuple[np.ndarray, tuple[float, ...]]:
    """Read a volume's central slices as a ground truth, scaled to `TISSUE_MEAN`, and their voxel size.

    Colin27 is a mean of 27 scans. Any other volume is halved along every axis, which makes its own noise small beside
    the noise that is added.
    """
    volume = nibabel.load(path)
    image, voxel_size = volume.get_fdata(), np.array(volume.header.get_zooms()[:3])
    if not path.name.startswith("colin27"):
        thick_slices = image[:, :, :-1:2] + image[:, :, 1::2]
        image = np.abs(fourier_resample(thick_slices, (image.shape[0] // 2, image.shape[1] // 2)))
        voxel_size *= 2
    first = max(0, (image.shape[2] - N_REFERENCE_SLICES) // 2)
    image = image[:, :, first : first + N_REFERENCE_SLICES]
    return TISSUE_MEAN * image / image[tissue_mask(image)].mean(), tuple(voxel_size)


def run_command(command: str, cases: Sequence[Case]) -> Outputs:
    """Write the cases as NIfTI files, run the command once over their folder, and read what it wrote."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs = Path(scratch, "inputs"), Path(scratch, "outputs")
        inputs.mkdir()
        for case in cases:
            voxels = case.image.astype(np.complex64 if np.iscomplexobj(case.image) else np.float32)
            nibabel.save(nibabel.Nifti1Image(voxels, np.diag([*case.voxel_size, 1])), inputs / f"{case.name}.nii")
            for ending, values in case.tables.items():
                np.savetxt(inputs / f"{case.name}.{ending}", values, "%g")
        subprocess.run([word.format(inputs=inputs, outputs=outputs) for word in shlex.split(command)], check=True)
        return {case.name: _read_output(outputs / f"{case.name}.nii") for case in cases}


def _read_output(path: Path) -> np.ndarray:
    voxels = np.asarray(nibabel.load(path, mmap=False).dataobj)
    return (np.abs(voxels) if np.iscomplexobj(voxels) else voxels).astype(float)


def collect_scores(
    cases: Sequence[Case], outputs: Outputs, worst_of: Mapping[str, Callable] = {}, digits: int = 2
) -> Scores:
    """Score every case, and take each row's mean over the cases, or the extreme that `worst_of` names for it."""
    rows = defaultdict(list)
    for case in cases:
        for row, value in case.score(outputs).items():
            rows[row].append(value)
    return {row: round(float(worst_of.get(row, np.mean)(values)), digits) for row, values in rows.items()}


def scorecard_parser(description: str | None) -> argparse.ArgumentParser:
    """Make a parser with the options that every scorecard takes."""
    parser = argument_parser(description)
    parser.add_argument("--command", default=DEFAULT_COMMAND, help="the denoiser to score; default: %(default)s")
    parser.add_argument("--record", action="store_true", help="print the scores alone, as JSON")
    return parser


def print_scorecard(scores: Scores, name: str, *, as_json: bool) -> int:
    """Print the scores beside the peers' and the bounds that are recorded in benchmarks/NAME.json.

    Returns:
        The exit code, which is 1 if a row is outside its bound.
    """
    if as_json:
        print(json.dumps(scores))
        return 0
    peers = json.loads(Path(__file__).with_name(f"{name}.json").read_text())
    at_least, at_most = peers.pop("at least"), peers.pop("at most")
    if missing := (at_least | at_most).keys() - scores.keys():
        sys.exit(f"no scans for these rows; see benchmarks.fetch_data: {', '.join(sorted(missing))}")
    print(f"{'gain in dB, unless named':30}{'this':>10}" + "".join(f"{peer:>10}" for peer in peers) + f"{'bound':>10}")
    short = []
    for row, value in scores.items():
        is_met = value <= at_most[row] if row in at_most else value >= at_least[row]
        bound = f"<= {at_most[row]}" if row in at_most else f">= {at_least[row]}"
        others = "".join(f"{theirs.get(row, np.nan):10.4g}" for theirs in peers.values())
        print(f"{row:30}{value:10.4g}{others}{bound:>10}{'' if is_met else '  short'}")
        if not is_met:
            short.append(row)
    print(f"{len(scores) - len(short)} of {len(scores)} rows met; short: {', '.join(short) or 'none'}")
    return 1 if short else 0
