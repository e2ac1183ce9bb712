"""The processor time for each scan that no number of workers can share: that of the command and of Dask's scheduler.

    python -m benchmarks.serial_share

It starts a scheduler and one worker on the loopback address. That time does not depend on the images' size, so they
are tiny, and it is the difference between a larger and a smaller run, so that starting up does not count.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np
import psutil

from benchmarks.generated_study import SLICES_PER_SERIES, write_study
from benchmarks.speed_inputs import PROGRAM
from benchmarks.timing import time_command

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
SIDE = 16


def write_nifti(folder: Path, n_scans: int) -> None:
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number in range(n_scans):
        image = rng.normal(500, 50, (SIDE, SIDE, 2)).astype(np.float32)
        nibabel.save(nibabel.Nifti1Image(image, np.diag([1, 1, 3, 1])), folder / f"{number}.nii.gz")


def write_dicom(folder: Path, n_scans: int) -> None:
    write_study(folder, n_scans * SLICES_PER_SERIES, SIDE)


@contextmanager
def dask(program: str, *words: str) -> Iterator[subprocess.Popen]:
    """Run Dask's "scheduler" or "worker" on the loopback address for the length of a `with` block."""
    command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *words, *LOCAL]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def cpu_seconds(process: subprocess.Popen) -> float:
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def main() -> None:
    print(
        "| scans | command, ms for each | scheduler, ms for each | command's memory, kB for each |\n" + "|---" * 4 + "|"
    )
    kinds = {
        "NIfTI files": (write_nifti, 100, 1100),
        f"DICOM series of {SLICES_PER_SERIES} files": (write_dicom, 5, 45),
    }
    with dask("scheduler", "--port", "0") as scheduler:
        address = next(found[0] for line in scheduler.stderr if (found := re.search(r"tcp://127\.0\.0\.1:\d+", line)))
        with dask("worker", address, "--no-nanny", "--nthreads", "1"):
            for name, (write, few, many) in kinds.items():
                costs = []
                for n_scans in (few, many):
                    with tempfile.TemporaryDirectory() as folder:
                        write(Path(folder, "in"), n_scans)
                        before = cpu_seconds(scheduler)
                        command = [PROGRAM, "denoise", "in", "-o", "out", "--scheduler", address]
                        usage = time_command(command, Path(folder), threads=1)
                        scheduling = cpu_seconds(scheduler) - before
                    costs.append([usage.cpu_seconds, scheduling, usage.megabytes])
                of_few, of_many = costs
                command_ms, scheduler_ms, kilobytes = 1000 * np.subtract(of_many, of_few) / (many - few)
                print(f"| {name} | {command_ms:.1f} | {scheduler_ms:.1f} | {kilobytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
