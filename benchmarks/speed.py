"""Everything that users call, as whole commands beside release 0.6.0 and the fastest other tool.

    python -m venv peers && peers/bin/pip install antspyx dipy
    mkdir release && git archive d0457a8 src | tar -x -C release
    python -m benchmarks.speed --peers peers/bin/python --release release/src [--long] [--only WORD ...]

It prints the table of docs/performance.md, and needs an idle Linux machine with MRtrix3, DCMTK and ISMRMRD's tools.
A command that takes under ten seconds gives the median of --repeats runs, and any other runs once. The rows of --long
take half an hour on two cores, and 4 GB of temporary files.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.data_folder import DATA
from benchmarks.speed_inputs import PROGRAM, Inputs
from benchmarks.timing import Usage, time_command

ROOT = Path(__file__).resolve().parents[1]
SHORT_SECONDS = 10
ANTS = "import sys, ants; ants.image_write(ants.denoise_image(ants.image_read(sys.argv[1])), 'out.nii.gz')"
DIPY = """
import os, sys, nibabel
from dipy.denoise.nlmeans import nlmeans
from dipy.denoise.noise_estimate import estimate_sigma
source = nibabel.load(sys.argv[1])
image = source.get_fdata()
sigma, threads = float(estimate_sigma(image, N=1)[0]), int(os.environ["OMP_NUM_THREADS"])
result = nlmeans(image, sigma, patch_radius=1, block_radius=2, rician=True, num_threads=threads, method="classic")
nibabel.save(nibabel.Nifti1Image(result.astype("f4"), source.affine), "out.nii.gz")
"""
FUNCTION = "import sys, nibabel, coil2coil; coil2coil.denoise(nibabel.load(sys.argv[1]))"

Command = Callable[[Path], Sequence[object]]
"""Gives the words of a command from its input. It is run in an empty folder."""


@dataclass(frozen=True)
class Row:
    name: str
    source: Callable[[], Path]
    command: Command
    peers: Mapping[str, Command] = field(default_factory=dict)
    is_rerun: bool = False  # whether the same command is timed again, with all done
    is_long: bool = False


def denoising(output: str, *options: object) -> Command:
    return lambda source: [PROGRAM, "denoise", source, "-o", output, *options]


def rows(inputs: Inputs, peer_python: Path | None, threads: int) -> list[Row]:
    def colin() -> Path:
        return inputs.colin

    def session(server: str) -> Command:
        return lambda source: [sys.executable, "-m", "benchmarks.sessions", server, source]

    def script(python: object, text: str) -> Command:
        return lambda source: [python, "-c", text, source]

    def mp_pca(source: Path) -> Sequence[object]:
        return ["dwidenoise", "-quiet", "-nthreads", threads, source, "out.nii.gz"]

    def training(source: Path) -> Sequence[object]:
        return [PROGRAM, "train", source, "-o", "model.onnx", "--epochs", 1, "--device", "cpu"]

    folder, nifti, series = denoising("out"), denoising("out.nii.gz"), {"dwidenoise": mp_pca}
    filters = {"ANTs": script(peer_python, ANTS), "DIPY": script(peer_python, DIPY)} if peer_python else {}
    return [
        Row("one DICOM slice", inputs.dicom_slice, denoising("out.dcm")),
        Row("DICOM study, 200 files of 64²", partial(inputs.study, 200), folder),
        Row("DICOM study, 2,000 files of 64²", partial(inputs.study, 2000), folder, is_rerun=True),
        Row("DICOM study, 20,000 files of 64²", partial(inputs.study, 20000), folder, is_rerun=True, is_long=True),
        Row("DICOM study, 1,000 files of 256²", partial(inputs.study, 1000, 256), folder, is_rerun=True),
        Row("Colin27", colin, nifti, filters),
        Row("Colin27 with `--report`", colin, denoising("out.nii.gz", "--report", "report.html")),
        Row("Colin27, ten times the slices", inputs.long_colin, nifti, is_rerun=True),
        Row("Colin27 through `coil2coil.denoise`", colin, script(sys.executable, FUNCTION)),
        Row("diffusion, 96 × 112 × 48 × 33", partial(inputs.diffusion, 33), nifti, series),
        Row("diffusion, 96 × 112 × 48 × 100", partial(inputs.diffusion, 100), nifti, series, is_long=True),
        Row("fMRI, 64 × 64 × 36 × 30", partial(inputs.fmri, 30), nifti, series),
        Row("fMRI, 64 × 64 × 36 × 300", partial(inputs.fmri, 300), nifti, series, is_long=True),
        Row("complex echoes, 51 × 51 × 41 × 3", lambda: inputs.data / "formats/nifti_multiecho_gre", folder),
        Row("2D raw, 16 slices, 16 coils", inputs.raw_2d, nifti),
        Row("3D raw, 256 × 256 × 176, 32 coils", inputs.raw_3d, nifti, is_rerun=True, is_long=True),
        Row("`evaluate` on the 2D raw scan", inputs.raw_2d, lambda source: [PROGRAM, "evaluate", source]),
        Row("`train` on it for one epoch", inputs.raw_2d, training, is_long=True),
        Row("the DICOM node, 200 files of 256²", partial(inputs.study, 200, 256), session("dicom")),
        Row("the MRD server, 4 × 256², 8 coils", inputs.mrd_request, session("mrd")),
    ]


def timed(
    command: Sequence[object], threads: int, repeats: int, *, is_rerun: bool = False, code: Path = ROOT / "src"
) -> list[Usage]:
    """The median run, and then that of the rerun if it is wanted. `code` is the folder to import coil2coil from."""
    variables = {"PYTHONPATH": os.pathsep.join(map(str, (code, ROOT)))}
    runs: list[list[Usage]] = []
    while len(runs) < (repeats if runs and runs[0][0].seconds < SHORT_SECONDS else 1):
        with tempfile.TemporaryDirectory() as folder:
            runs.append([time_command(command, Path(folder), threads, variables) for _ in range(1 + is_rerun)])
    return [sorted(usages)[len(usages) // 2] for usages in zip(*runs, strict=True)]


def measure(name: str, command: Sequence[object], repeats: int, threads: int) -> None:
    """Print one row of seconds and peak memory, for other benchmarks' tables."""
    (usage,) = timed(command, threads, repeats)
    print(f"| {name} | {usage.seconds:.2f} | {usage.megabytes:.0f} |", flush=True)


def print_row(row: Row, release: Path | None, threads: int, repeats: int) -> None:
    source = row.source()
    ours = timed(row.command(source), threads, repeats, is_rerun=row.is_rerun)
    released = ["not run"] * len(ours)
    if release:
        usages = timed(row.command(source), threads, repeats, is_rerun=row.is_rerun, code=release)
        released = [f"{usage.seconds:.1f}" for usage in usages]
    peers = sorted((timed(command(source), threads, repeats)[0].seconds, name) for name, command in row.peers.items())
    others = ", ".join(f"{name} {seconds:.1f}" for seconds, name in peers)
    for is_again, (usage, earlier) in enumerate(zip(ours, released, strict=True)):
        name, other = ("… again, with all done", "") if is_again else (row.name, others)
        busy = usage.cpu_seconds / usage.seconds / threads
        print(
            f"| {name} | {usage.seconds:.1f} | {busy:.0%} | {usage.megabytes:,.0f} | {earlier} | {other} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, help="a Python that has antspyx and dipy")
    parser.add_argument("--release", type=Path, help="the src folder of release 0.6.0")
    parser.add_argument("--inputs", type=Path, help="keep the generated inputs in this folder, for the next run")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="the rows whose names hold one of these")
    parser.add_argument("--long", action="store_true", help="also the rows that take minutes")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.inputs or Path(temporary)).absolute()).mkdir(exist_ok=True)
        inputs = Inputs(DATA.resolve(), folder)
        print("| work | seconds | cores busy | peak memory, MB | 0.6.0, s | other tools, s |\n" + "|---" * 6 + "|")
        for row in rows(inputs, options.peers and options.peers.absolute(), options.threads):
            if (options.long or not row.is_long) and any(word in row.name for word in options.only or [""]):
                print_row(row, options.release and options.release.absolute(), options.threads, options.repeats)


if __name__ == "__main__":
    main()
