"""Time and peak memory of whole commands, beside ANTs and DIPY, with the same threads.

    python -m venv peers && peers/bin/pip install antspyx dipy
    python benchmarks/speed.py --peers peers/bin/python

Run it on an idle Linux machine. Our short commands give the median of --repeats runs; the long ones run once.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ANTS = "import sys, ants; ants.image_write(ants.denoise_image(ants.image_read(sys.argv[1])), sys.argv[2])"
DIPY = """
import os, sys, nibabel
from dipy.denoise.nlmeans import nlmeans
from dipy.denoise.noise_estimate import estimate_sigma
source = nibabel.load(sys.argv[1])
image = source.get_fdata()
sigma, threads = float(estimate_sigma(image, N=1)[0]), int(os.environ["OMP_NUM_THREADS"])
result = nlmeans(image, sigma, patch_radius=1, block_radius=2, rician=True, num_threads=threads, method="classic")
nibabel.save(nibabel.Nifti1Image(result.astype("f4"), source.affine), sys.argv[2])
"""
# In its own process, because a child's peak memory starts from its parent's.
ENLARGE = """
import sys, nibabel, numpy
source = nibabel.load(sys.argv[1])
image = numpy.tile(source.dataobj, [int(n) for n in sys.argv[3:]])
nibabel.save(nibabel.Nifti1Image(image, numpy.diag([1, 1, 1.1, 1])), sys.argv[2])
"""


def measure(name: str, command: list[object], repeats: int, threads: int) -> None:
    limits = dict.fromkeys(("OMP_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"), str(threads))
    seconds, megabytes = [], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as empty:
            start = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, command)), cwd=empty, env=os.environ | limits, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds.append(time.perf_counter() - start)
        if status:
            sys.exit(f"{name} failed")
        megabytes.append(usage.ru_maxrss * 1024 / 1e6)
    print(f"| {name} | {statistics.median(seconds):.2f} | {statistics.median(megabytes):.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    parser.add_argument("--peers", type=Path, help="a Python that has antspyx and dipy")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    colin = options.data.resolve() / "anatomy/test/colin27_t1.nii.gz"
    dicom = min((options.data.resolve() / "formats/prostate_series").iterdir())
    program = Path(sys.executable).with_name("coil2coil")
    denoise = [program, "denoise", "--threads", options.threads]

    commands = {
        "`--help`": [program, "--help"],
        "one DICOM slice": [*denoise, dicom, "-o", "out.dcm"],
        "Colin27": [*denoise, colin, "-o", "out.nii.gz"],
    }
    if options.peers:
        commands["Colin27, ANTs"] = [options.peers.absolute(), "-c", ANTS, colin, "out.nii.gz"]
        commands["Colin27, DIPY"] = [options.peers.absolute(), "-c", DIPY, colin, "out.nii.gz"]
    print("| command | seconds | peak memory, MB |\n|---|---|---|")
    for name, command in commands.items():
        measure(name, command, options.repeats if command[0] == program else 1, options.threads)
    for name, copies in ("ten times the slices", (1, 1, 10)), ("ten times the area", (5, 2, 1)):
        with tempfile.TemporaryDirectory() as folder:
            large = Path(folder, "large.nii.gz")
            subprocess.run([sys.executable, "-c", ENLARGE, colin, large, *map(str, copies)], check=True)
            measure(f"Colin27, {name}", [*denoise, large, "-o", "out.nii.gz"], 1, options.threads)


if __name__ == "__main__":
    main()
