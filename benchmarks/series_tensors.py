"""What denoising does to the FA of a real diffusion scan, beside MP-PCA and Patch2Self. It needs MRtrix3.

    python -m benchmarks.series_tensors [--peers PYTHON]

The directions are split into two halves. Each half is denoised on its own and fitted with dwi2tensor: once as the scan
is, and once with noise of a fifth of its mean diffusion-weighted signal added.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.data_folder import DATA
from benchmarks.diffusion_tensor import MAX_UNWEIGHTED_B, brain_mask
from benchmarks.quality_series import MIN_WHITE_MATTER_FA
from benchmarks.scoring import argument_parser, mse

PROGRAM = Path(sys.executable).with_name("coil2coil")
ADDED_NOISE = (0, 0.2)
"""σ, as a share of the brain's mean diffusion-weighted signal."""
PATCH2SELF = """
import nibabel, numpy
from dipy.denoise.patch2self import patch2self
image = nibabel.load("in.nii")
result = patch2self(image.get_fdata(), numpy.loadtxt("bval"))
nibabel.save(nibabel.Nifti1Image(result.astype("f4"), image.affine), "out.nii")
"""
COMMANDS = {
    "none": ["cp", "in.nii", "out.nii"],
    "coil2coil": [PROGRAM, "denoise", "in.nii", "-o", "out.nii", "--quiet"],
    "separately": [PROGRAM, "denoise", "in.nii", "-o", "out.nii", "--quiet", "--separately"],
    "MP-PCA": ["dwidenoise", "-quiet", "in.nii", "out.nii"],
}


def denoised_fa(command: list, image: nibabel.Nifti1Image, b: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Denoise a scan by a command that turns in.nii into out.nii, and return MRtrix3's FA map of the result."""
    with tempfile.TemporaryDirectory() as folder:
        nibabel.save(image, Path(folder, "in.nii"))
        np.savetxt(Path(folder, "bval"), b[None])
        np.savetxt(Path(folder, "bvec"), directions)
        fit = ["dwi2tensor", "-quiet", "-fslgrad", "bvec", "bval", "out.nii", "tensor.nii"]
        for step in command, fit, ["tensor2metric", "-quiet", "-fa", "fa.nii", "tensor.nii"]:
            subprocess.run(step, cwd=folder, check=True)
        return np.nan_to_num(nibabel.load(Path(folder, "fa.nii"), mmap=False).get_fdata()).clip(0, 1)


def compare(halves: list[np.ndarray], originals: list[np.ndarray], brain: np.ndarray) -> str:
    """Give the table's three figures from the FA maps of two halves, and those of the halves as they were acquired.

    A half is held against the other original, and its white matter is chosen there, since their noise is independent.
    """
    between = np.sqrt(mse(*halves, brain))
    against = np.sqrt(np.mean([mse(halves[n], originals[1 - n], brain) for n in (0, 1)]))
    white = [brain & (originals[1 - n] > MIN_WHITE_MATTER_FA) for n in (0, 1)]
    ratio = np.mean([halves[n][white[n]].mean() / originals[n][white[n]].mean() for n in (0, 1)])
    return f"{between:.3f} | {against:.3f} | {100 * (ratio - 1):+.1f}"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="a Python with DIPY, to add Patch2Self")
    peers = parser.parse_args().peers
    commands = COMMANDS | ({"Patch2Self": [peers.absolute(), "-c", PATCH2SELF]} if peers else {})
    source, rng = nibabel.load(DATA / "series/dwi.nii.gz"), np.random.default_rng(0)
    scan, b, directions = source.get_fdata(), np.loadtxt(DATA / "series/dwi.bval"), np.loadtxt(DATA / "series/dwi.bvec")
    brain, is_weighted = brain_mask(scan, b), b > MAX_UNWEIGHTED_B

    def fa_of_halves(command: list, series: np.ndarray) -> list[np.ndarray]:
        maps = []
        for half in (0, 1):
            chosen = [*np.flatnonzero(~is_weighted), *np.flatnonzero(is_weighted)[half::2]]
            image = nibabel.Nifti1Image(series[..., chosen].astype(np.float32), source.affine)
            maps.append(denoised_fa(command, image, b[chosen], directions[:, chosen]))
        return maps

    originals = fa_of_halves(COMMANDS["none"], scan)
    print("| added noise | denoiser | FA between halves | FA against the other, plain half | white-matter FA, % |")
    print("|---" * 5 + "|")
    for share in ADDED_NOISE:
        real, imaginary = rng.normal(0, share * scan[brain][:, is_weighted].mean(), (2, *scan.shape))
        noisy = np.hypot(scan + real, imaginary)
        for name, command in commands.items():
            print(f"| {share:.0%} | {name} | {compare(fa_of_halves(command, noisy), originals, brain)} |", flush=True)


if __name__ == "__main__":
    main()
