"""The time and peak memory of denoising a series, beside MP-PCA (MRtrix3's dwidenoise), on two threads.

python -m benchmarks.series_cost [--long]
"""

import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.data_folder import DATA
from benchmarks.scoring import argument_parser
from benchmarks.timing import time_command

PROGRAM = Path(sys.executable).with_name("coil2coil")
N_THREADS = 2
PEAK, SIGMA = 1000, 20
COMMANDS = {
    "together": lambda path: [PROGRAM, "denoise", path, "-o", "out.nii"],
    "separately": lambda path: [PROGRAM, "denoise", path, "-o", "out.nii", "--separately"],
    "dwidenoise": lambda path: ["dwidenoise", "-quiet", "-nthreads", N_THREADS, path, "out.nii"],
}


def write_repeats(path: Path, shape: tuple[int, int, int, int]) -> Path:
    """Write repeats of a real EPI volume with Rician noise, resampled to `shape`."""
    epi, rng = nibabel.load(DATA / "series/epi.nii.gz").get_fdata().mean(-1), np.random.default_rng(0)
    clean = (ndimage.zoom(epi, np.divide(shape[:3], epi.shape), order=1) * PEAK / epi.max()).astype(np.float32)
    series = np.empty(shape, np.int16, order="F")
    for volume in np.moveaxis(series, 3, 0):
        real, imaginary = SIGMA * rng.standard_normal((2, *clean.shape), np.float32)
        volume[:] = np.hypot(clean + real, imaginary)
    nibabel.save(nibabel.Nifti1Image(series, np.diag([2, 2, 2, 1])), path)
    return path


def print_row(path: Path, denoiser: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        usage = time_command(COMMANDS[denoiser](path), Path(folder), N_THREADS)
    shape = " × ".join(map(str, nibabel.load(path).shape))
    print(f"| {shape}, {denoiser} | {usage.seconds:.1f} | {usage.megabytes:.0f} |", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--long", action="store_true", help="1,200 volumes, which need 6 GB of temporary files")
    options = parser.parse_args()
    print("| series | seconds | peak memory, MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        repeats = Path(folder, "repeats.nii")
        if options.long:
            print_row(write_repeats(repeats, (104, 104, 72, 1200)), "together")
            return
        for path in DATA / "series/dwi.nii.gz", write_repeats(repeats, (64, 64, 18, 120)):
            for denoiser in COMMANDS:
                print_row(path, denoiser)


if __name__ == "__main__":
    main()
