"""Measuring the time, processor use and memory of a whole command, with all the processes it starts. Linux only."""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

THREAD_VARIABLES = ("OMP_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
SAMPLE_SECONDS = 0.05
SAMPLES_PER_SEARCH = 10
"""Looking for new processes costs more than reading the memory of known ones."""


@dataclass(frozen=True, order=True)
class Usage:
    """What one run of a command took."""

    seconds: float  # by the wall clock
    cpu_seconds: float
    megabytes: float  # the sum of each process's own peak, so shared libraries count more than once

    def busy_fraction(self, n_cores: int) -> float:
        return self.cpu_seconds / self.seconds / n_cores


def time_command(
    command: Sequence[object], folder: Path, threads: int, more: Mapping[str, str] = {}, limit: float | None = None
) -> Usage:
    """Run a command in `folder`, with `more` variables in its environment, and exit with its output if it fails.

    A command that is stopped after `limit` seconds has not failed.
    """
    if limit:
        command = ["timeout", limit, *command]
    limits = dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment = os.environ | limits | dict(more)
    peaks: dict[int, int] = {}
    ended = threading.Event()
    start = time.perf_counter()
    with (log := folder / "log.txt").open("w") as stream:
        child = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=stream, stderr=stream)
        watcher = threading.Thread(target=_watch_memory, args=(psutil.Process(child.pid), peaks, ended), daemon=True)
        watcher.start()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    ended.set()
    watcher.join()
    if child.returncode and not (limit and seconds >= limit):
        sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read_text()}")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, sum(peaks.values()) * 1024 / 1e6)


def _watch_memory(top: psutil.Process, peaks: dict[int, int], ended: threading.Event) -> None:
    """Keep the peak memory of a process and its descendants in `peaks`, in KiB by process ID, until `ended` is set.

    The figure that `wait4` gives will not do: it starts from the parent's peak, and covers only the largest process.
    """
    family = [top]
    n_samples = 0
    while not ended.wait(SAMPLE_SECONDS):
        n_samples += 1
        with suppress(psutil.NoSuchProcess):
            if n_samples % SAMPLES_PER_SEARCH == 0:
                family = [top, *top.children(recursive=True)]
        for process in family:
            with suppress(OSError, IndexError):  # it has ended
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks[process.pid] = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
