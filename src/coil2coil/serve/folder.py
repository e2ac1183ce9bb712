"""A watched folder: each folder in it is denoised once its files have stopped changing."""

import logging
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from os.path import realpath
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.identity import digest
from coil2coil.privacy import scrub_quotes
from coil2coil.study import discover
from coil2coil.study.job import DISK_FULL, Status, explain
from coil2coil.study.options import Options
from coil2coil.study.plan import make_plan
from coil2coil.study.run import run

log = logging.getLogger("coil2coil")


def watch(
    source: Path, output: Path, denoiser: Denoiser, options: Options, settle: float, stop: threading.Event
) -> None:
    """Outputs know their sources, so nothing else is kept: a restart finds what is done, and renews what is not."""
    if not source.is_dir():
        raise InputError("the folder to watch does not exist; check the path")
    if Path(realpath(output)).is_relative_to(realpath(source)) or Path(realpath(source)).is_relative_to(
        realpath(output)
    ):
        raise InputError("the watched folder and the output lie within each other; choose another output")
    log.info("watching")
    seen: dict[Path, tuple[str, float]] = {}  # each folder's state, and when it is due
    while not stop.is_set():
        began, states = time.monotonic(), _states(source)
        seen = {folder: seen[folder] for folder in states if seen.get(folder, ("",))[0] == states[folder]}
        seen |= {folder: (states[folder], time.monotonic() + settle) for folder in states if folder not in seen}
        wait = max(min(settle / 4, 5), 10 * (time.monotonic() - began))
        for folder in (folder for folder, (_, due) in seen.items() if due <= began and not stop.is_set()):
            if _states(folder, shallow=True).get(folder) == states[folder]:
                is_settled = _denoise(
                    folder, output / folder.relative_to(source), denoiser, replace(options, shallow=True)
                )
                seen[folder] = states[folder], float("inf") if is_settled else time.monotonic() + 60
        stop.wait(wait)


def _states(source: Path, *, shallow: bool = False) -> dict[Path, str]:
    """Copies keep a file's time of modification, so sizes and times are compared and not held against the clock."""
    found = defaultdict(list)
    for path in discover.walk([source], shallow=shallow):
        with suppress(OSError):
            facts = path.stat()
            found[path.parent].append((path.name, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
    return {folder: digest(files=facts) for folder, facts in found.items()}


def _denoise(folder: Path, output: Path, denoiser: Denoiser, options: Options) -> bool:
    """False if the same files are worth another try. A folder's name may be a patient's, so the log has a hash."""
    name = digest(folder=str(folder))[:8]
    try:
        plan = make_plan([folder], output, denoiser, options)
        for _ in run(plan, denoiser, options):
            pass
    except Exception as error:  # one folder must not stop the others
        log.error(
            "folder %s: %s", name, explain(error) if isinstance(error, InputError | OSError) else type(error).__name__
        )
        return not isinstance(error, OSError)
    counts = Counter(entry.status.replace("_", " ") for entry in plan.entries)
    log.info("folder %s: %s", name, ", ".join(f"{count} {status}" for status, count in counts.items()))
    reasons = {str(entry.reason) for entry in plan.entries if entry.status is Status.FAILED}
    for reason in reasons:
        log.error("folder %s: %s", name, scrub_quotes(reason, lambda _: "file"))
    return DISK_FULL not in reasons
