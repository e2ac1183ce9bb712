"""Series beside MP-PCA (MRtrix3's dwidenoise): time, memory, and tensors fitted to a real diffusion scan.

    python -m benchmarks.series cost              # add --long for 1,200 volumes, which need 6 GB of temporary files
    python -m benchmarks.series tensors -o FA.png --peers PYTHON    # a Python with DIPY, for Patch2Self

`tensors` splits the directions in two halves, denoises each on its own, and fits each with dwi2tensor: once as
the scan is, and once with noise of a fifth of its mean weighted signal added.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.quality import DATA
from benchmarks.speed import measure
from coil2coil.evaluation.sheet import Panel, contact_sheet

PROGRAM = Path(sys.executable).with_name("coil2coil")
PATCH2SELF = """
import sys, nibabel, numpy
from dipy.denoise.patch2self import patch2self
image = nibabel.load(sys.argv[1])
result = patch2self(image.get_fdata(), numpy.loadtxt(sys.argv[3]))
nibabel.save(nibabel.Nifti1Image(result.astype("f4"), image.affine), sys.argv[2])
"""
# In its own process, because a child's peak memory starts from its parent's.
REPEATS = """
import sys, nibabel, numpy as np
from scipy import ndimage
source, shape, rng = nibabel.load(sys.argv[1]).get_fdata().mean(-1), [*map(int, sys.argv[3:])], np.random.default_rng(0)
mean = (ndimage.zoom(source, np.divide(shape[:3], source.shape), order=1) * 1000 / source.max()).astype("f4")
series = np.empty(shape, "i2", "F")
for volume in np.moveaxis(series, 3, 0):
    volume[:] = np.hypot(mean + 20 * rng.standard_normal(mean.shape, "f4"), 20 * rng.standard_normal(mean.shape, "f4"))
nibabel.save(nibabel.Nifti1Image(series, np.diag([2, 2, 2, 1])), sys.argv[2])
"""


def cost(data: Path, work: Path, long: bool) -> None:
    inputs = {"diffusion, 96 × 112 × 12 × 33": data / "series/dwi.nii.gz"}
    for shape in [(104, 104, 72, 1200)] if long else [(64, 64, 18, 120)]:
        inputs[name := f"repeats, {' × '.join(map(str, shape))}"] = work / "repeats.nii"
        subprocess.run(
            [sys.executable, "-c", REPEATS, data / "series/epi.nii.gz", inputs[name], *map(str, shape)], check=True
        )
    print("| series | seconds | peak memory, MB |\n|---|---|---|")
    for name, path in list(inputs.items())[long:]:
        measure(f"{name}, together", [PROGRAM, "denoise", path, "-o", "out.nii"], 1, 2)
        if not long:
            measure(f"{name}, separately", [PROGRAM, "denoise", path, "-o", "out.nii", "--separately"], 1, 2)
            measure(f"{name}, dwidenoise", ["dwidenoise", "-quiet", "-nthreads", 2, path, "out.nii"], 1, 2)


def anisotropy(work: Path, image: Path) -> np.ndarray:
    table, quiet = ["-fslgrad", work / "bvec", work / "bval"], ["-quiet", "-force"]
    subprocess.run(["dwi2tensor", *quiet, *table, image, work / "tensor.nii"], check=True)
    subprocess.run(["tensor2metric", *quiet, "-fa", work / "fa.nii", work / "tensor.nii"], check=True)
    return np.nan_to_num(nibabel.load(work / "fa.nii", mmap=False).get_fdata()).clip(0, 1)


def tensors(data: Path, work: Path, peers: Path | None, picture: Path | None) -> None:
    source, given, output = nibabel.load(data / "series/dwi.nii.gz"), work / "in.nii", work / "out.nii"
    scan, b, directions = source.get_fdata(), np.loadtxt(data / "series/dwi.bval"), np.loadtxt(data / "series/dwi.bvec")
    weighted, rng, rows = scan[..., b > 100].mean(-1), np.random.default_rng(0), []
    brain = ndimage.binary_erosion(weighted > 0.45 * np.percentile(weighted, 95), np.ones((3, 3, 1)))
    commands = {
        "none": ["cp", given, output],
        "coil2coil": [PROGRAM, "denoise", given, "-o", output, "--quiet"],
        "separately": [PROGRAM, "denoise", given, "-o", output, "--quiet", "--separately"],
        "MP-PCA": ["dwidenoise", "-quiet", given, output],
    } | ({"Patch2Self": [peers.absolute(), "-c", PATCH2SELF, given, output, work / "bval"]} if peers else {})
    print("| added noise | denoiser | FA between halves | FA against the other, plain half | white-matter FA, % |")
    print("|---" * 5 + "|")
    plain: list[np.ndarray] = []
    for share in (0, 0.2):
        noise = rng.normal(0, share * weighted[brain].mean(), (2, *scan.shape))
        maps, residuals = [], []
        for name, command in commands.items():
            halves = []
            for half in (0, 1):
                chosen = [*np.flatnonzero(b <= 100), *np.flatnonzero(b > 100)[half::2]]
                image = np.hypot(scan + noise[0], noise[1])[..., chosen].astype("f4")
                nibabel.save(nibabel.Nifti1Image(image, source.affine), given)
                np.savetxt(work / "bval", b[None, chosen])
                np.savetxt(work / "bvec", directions[:, chosen])
                output.unlink(missing_ok=True)
                subprocess.run(command, check=True)
                halves.append(anisotropy(work, output))
            plain = plain or halves
            between = np.sqrt(np.mean((halves[0] - halves[1])[brain] ** 2))
            against = np.sqrt(np.mean([(halves[n] - plain[1 - n])[brain] ** 2 for n in (0, 1)]))
            whites = [brain & (plain[1 - n] > 0.4) for n in (0, 1)]
            level = np.mean([halves[n][whites[n]].mean() / plain[n][whites[n]].mean() for n in (0, 1)])
            print(f"| {share:.0%} | {name} | {between:.3f} | {against:.3f} | {100 * (level - 1):+.1f} |", flush=True)
            removed, reach = (image - nibabel.load(output).get_fdata())[:, ::-1, 6, 5].T, 12 + 2 * noise.std()
            maps.append(Panel(f"FA, {name}", (halves[1] * brain)[:, ::-1, 6].T, 0, 0.9))
            residuals.append(Panel("removed", removed, -reach, reach))
        rows += [maps, residuals]
    if picture:
        picture.write_bytes(contact_sheet(rows, 336))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["cost", "tensors"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("-o", "--picture", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.what == "cost":
            cost(options.data.resolve(), Path(folder), options.long)
        else:
            tensors(options.data, Path(folder), options.peers, options.picture)


if __name__ == "__main__":
    main()
