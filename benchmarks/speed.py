"""Time everything that users call, as whole commands, beside release 0.6.0 and the fastest other tools.

    python -m venv peers && peers/bin/pip install antspyx dipy
    mkdir release && git archive d0457a8 src | tar -x -C release
    python -m benchmarks.speed --peers peers/bin/python --release release/src [--long] [--only WORD ...]
    python -m benchmarks.speed --targets --release release/src

It prints a table of timings, and then one of the targets that follow from them. `--targets` runs just what the second
table needs. The machine must be idle, run Linux, and have MRtrix3, DCMTK and ISMRMRD's tools. A command that takes
under ten seconds gives the median of --repeats runs, and any other runs once. A peer is stopped after 90 seconds.
The rows of --long take twenty minutes on two cores, and 4 GB of temporary files.
"""

import argparse
import compileall
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median_high

from benchmarks.data_folder import DATA
from benchmarks.speed_inputs import PROGRAM, Inputs
from benchmarks.speed_targets import PEER_LIMIT_SECONDS, TIMES_AS_FAST_AS_RELEASE, Runs, Timing, Work, print_targets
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
    """One piece of work to time."""

    name: str
    source: Callable[[], Path]  # gives the input, and generates it if need be
    command: Command
    peers: Mapping[str, Command] = field(default_factory=dict)
    is_rerun: bool = False  # whether the same command is timed again, with all done
    is_long: bool = False  # whether it takes minutes


def denoising(output: str, *options: object) -> Command:
    return lambda source: [PROGRAM, "denoise", source, "-o", output, *options]


def rows(inputs: Inputs, peer_python: Path | None, threads: int) -> list[Row]:
    def colin() -> Path:
        return inputs.colin

    def session(server: str) -> Command:
        return lambda source: [sys.executable, "-m", "benchmarks.server_round_trip", server, source]

    def script(python: object, text: str) -> Command:
        return lambda source: [python, "-c", text, source]

    def mp_pca(source: Path) -> Sequence[object]:
        return ["dwidenoise", "-quiet", "-nthreads", threads, source, "out.nii.gz"]

    def training(source: Path) -> Sequence[object]:
        return [PROGRAM, "train", source, "-o", "model.onnx", "--epochs", 1, "--device", "cpu"]

    folder = denoising("out")
    nifti = denoising("out.nii.gz")
    series = {"`dwidenoise`": mp_pca}
    filters = {"ANTs": script(peer_python, ANTS), "DIPY": script(peer_python, DIPY)} if peer_python else {}
    return [
        Row("one DICOM slice", inputs.dicom_slice, denoising("out.dcm")),
        Row("DICOM study, 200 files of 64²", partial(inputs.study, 200), folder),
        Row(Work.STUDY, partial(inputs.study, 2000), folder, is_rerun=True),
        Row(Work.LARGE_STUDY, partial(inputs.study, 20000), folder, is_rerun=True, is_long=True),
        Row("DICOM study, 1,000 files of 256²", partial(inputs.study, 1000, 256), folder, is_rerun=True),
        Row(Work.COLIN, colin, nifti, filters),
        Row(Work.COLIN_WITH_REPORT, colin, denoising("out.nii.gz", "--report", "report.html")),
        Row(Work.LONG_COLIN, inputs.long_colin, nifti, is_rerun=True),
        Row("Colin27 through `coil2coil.denoise`", colin, script(sys.executable, FUNCTION)),
        Row(Work.INTERPOLATED, inputs.interpolated, nifti),
        Row(Work.DIFFUSION, partial(inputs.diffusion, 33), nifti, series),
        Row(Work.LONG_DIFFUSION, partial(inputs.diffusion, 100), nifti, series, is_long=True),
        Row(Work.SHORT_FMRI, partial(inputs.fmri, 30), nifti, series),
        Row(Work.FMRI, partial(inputs.fmri, 300), nifti, series, is_long=True),
        Row("complex echoes, 51 × 51 × 41 × 3", lambda: inputs.data / "formats/nifti_multiecho_gre", folder),
        Row("2D raw, 16 slices, 16 coils", inputs.raw_2d, nifti),
        Row(Work.RAW_3D, inputs.raw_3d, nifti, is_rerun=True, is_long=True),
        Row("`evaluate` on the 2D raw scan", inputs.raw_2d, lambda source: [PROGRAM, "evaluate", source]),
        Row("`train` on it for one epoch", inputs.raw_2d, training, is_long=True),
        Row("the DICOM node, 200 files of 256²", partial(inputs.study, 200, 256), session("dicom")),
        Row("the MRD server, 4 × 256², 8 coils", inputs.mrd_request, session("mrd")),
    ]


def timed(
    command: Sequence[object],
    threads: int,
    repeats: int,
    *,
    is_rerun: bool = False,
    code: Path = ROOT / "src",
    limit: float | None = None,
) -> Runs:
    """Run a command in an empty folder, `repeats` times if it is short, and return the median run.

    Args:
        is_rerun: Also time the same command again in the same folder, where it finds all done.
        code: The folder to import coil2coil from.
        limit: The seconds after which it is stopped.
    """
    variables = {"PYTHONPATH": os.pathsep.join(map(str, (code, ROOT)))}
    firsts: list[Usage] = []
    reruns: list[Usage] = []
    while not firsts or (len(firsts) < repeats and firsts[0].seconds < SHORT_SECONDS):
        with tempfile.TemporaryDirectory() as folder:
            firsts.append(time_command(command, Path(folder), threads, variables, limit))
            if is_rerun:
                reruns.append(time_command(command, Path(folder), threads, variables))
    return Runs(median_high(firsts), median_high(reruns) if reruns else None)


def measure(name: str, command: Sequence[object], repeats: int, threads: int) -> None:
    """Print one row of seconds and peak memory, for other benchmarks' tables."""
    usage = timed(command, threads, repeats).first
    print(f"| {name} | {usage.seconds:.2f} | {usage.megabytes:.0f} |", flush=True)


def time_row(row: Row, release: Path | None, threads: int, repeats: int) -> Timing:
    """Time a row's command, the same command in the `release` if one is given, and the row's peers."""
    source = row.source()
    command = row.command(source)
    return Timing(
        ours=timed(command, threads, repeats, is_rerun=row.is_rerun),
        release=timed(command, threads, repeats, is_rerun=row.is_rerun, code=release) if release else None,
        peer_seconds={
            name: timed(peer(source), threads, repeats, limit=PEER_LIMIT_SECONDS).first.seconds
            for name, peer in row.peers.items()
        },
    )


def print_row(name: str, timing: Timing, threads: int) -> None:
    """Print a row of the table of timings, and a second one for its rerun if it has one."""

    def print_line(title: str, usage: Usage, released: Usage | None, others: str) -> None:
        ours = f"{usage.seconds:.1f} | {usage.busy_fraction(threads):.0%} | {usage.megabytes:,.0f}"
        earlier = f"{released.seconds:.1f}" if released else "not run"
        print(f"| {title} | {ours} | {earlier} | {others} |", flush=True)

    def shown(seconds: float) -> str:
        return f"{seconds:.1f}" if seconds < PEER_LIMIT_SECONDS else f"over {PEER_LIMIT_SECONDS}"

    fastest_first = sorted(timing.peer_seconds, key=timing.peer_seconds.get)
    others = ", ".join(f"{peer} {shown(timing.peer_seconds[peer])}" for peer in fastest_first)
    print_line(name, timing.ours.first, timing.release and timing.release.first, others)
    if timing.ours.again:
        print_line("… again, with all done", timing.ours.again, timing.release and timing.release.again, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, help="a Python that has antspyx and dipy")
    parser.add_argument("--release", type=Path, help="the src folder of release 0.6.0")
    parser.add_argument("--inputs", type=Path, help="keep the generated inputs in this folder, for the next run")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="the rows whose names hold one of these")
    parser.add_argument("--long", action="store_true", help="also the rows that take minutes")
    parser.add_argument("--targets", action="store_true", help="only what the table of targets needs, long or not")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for code in filter(None, (ROOT / "src", options.release)):  # as pip does, or every process might compile it anew
        compileall.compile_dir(code, quiet=1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.inputs or Path(temporary)).absolute()
        folder.mkdir(exist_ok=True)
        inputs = Inputs(DATA.resolve(), folder)
        print("| work | seconds | cores busy | peak memory, MB | 0.6.0, s | other tools, s |\n" + "|---" * 6 + "|")
        timings = {}
        for row in rows(inputs, options.peers and options.peers.absolute(), options.threads):
            is_wanted = row.name in list(Work) if options.targets else options.long or not row.is_long
            if not (is_wanted and any(word in row.name for word in options.only or [""])):
                continue
            is_compared = options.release and (row.name in TIMES_AS_FAST_AS_RELEASE or not options.targets)
            release = options.release.absolute() if is_compared else None
            timings[row.name] = time_row(row, release, options.threads, options.repeats)
            print_row(row.name, timings[row.name], options.threads)
        print_targets(timings, options.threads)


if __name__ == "__main__":
    main()
