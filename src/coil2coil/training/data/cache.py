"""Preparing scans for training: once, in parallel, into a cache from which training streams."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.hashing import digest
from coil2coil.raw.layout import Layout
from coil2coil.raw.scan_files import content_hash
from coil2coil.resources import end_with_parent, usable_cores
from coil2coil.training import defaults
from coil2coil.training.data.cache_entry import CachedScan, is_current, read_entry
from coil2coil.training.data.cache_eviction import STAMPS_NAME, create_cache
from coil2coil.training.data.cache_sources import EntrySource, Remark, find_coil_sources, find_repeat_sources

MAX_DEFAULT_WORKERS = 16
"""Each worker holds a scan in memory, so no more than this many are started unless the caller asks."""
STAMP_NAME_LENGTH = 32


@dataclass(frozen=True)
class PreparedScans:
    """The outcome of `prepare_scans`.

    Attributes:
        scans: The volumes that can be trained on.
        skipped: The scans that cannot, each with the reason.
        notes: What was inferred or set aside in the files that were prepared just now.
    """

    scans: list[CachedScan]
    skipped: list[Remark]
    notes: list[Remark]


@dataclass(frozen=True)
class ProcessGroup:
    """The processes of one distributed run, which share out the files. By default it is one process alone.

    Attributes:
        rank: This process's number.
        size: The number of processes.
        gather: Takes this process's value, and returns that of every process.
    """

    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda own: [own]


SINGLE_PROCESS = ProcessGroup()


@dataclass(frozen=True)
class _Job:
    """The making of one entry. `number` is its place among all the sources."""

    number: int
    source: EntrySource
    cache_dir: Path

    def stamp(self) -> Path:
        """Return the file that names this source's entry.

        Its own name is a hash of the inputs' sizes, times and inodes, so an unchanged input need not be read again.
        """
        states = [
            (state.st_dev, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
            for state in map(Path.stat, self.source.files)
        ]
        return self.cache_dir / STAMPS_NAME / digest(settings=self.source.settings, files=states)[:STAMP_NAME_LENGTH]

    def stamped_entry(self) -> Path | None:
        """Return the entry that an earlier run made of the same inputs, if it is still there."""
        stamp = self.stamp()
        entry = self.cache_dir / stamp.read_text() if stamp.exists() else None
        return entry if entry and is_current(entry) else None


@dataclass(frozen=True)
class _Outcome:
    """What became of job `number`: its entry, or else the reason why it has none."""

    number: int
    entry: Path | None = None
    failure: str = ""
    notes: tuple[str, ...] = ()


def prepare_scans(
    sources: Iterable[Any],
    cache_dir: Path | str,
    *,
    repeats: bool = False,
    mask: str | Path = defaults.MASK,
    layout: Layout | None = None,
    workers: int | None = None,
    group: ProcessGroup = SINGLE_PROCESS,
    progress: Callable[[int, int], None] | None = None,
) -> PreparedScans:
    """Calibrate the coil data in files, folders and scans in memory, unless the cache has them already.

    Args:
        repeats: Match repeated scans to each other, in place of calibrating coils.
        mask: The voxels that count: "object", "brain" or a NIfTI file.
        workers: The number of processes that this one starts for its share of the files.
        progress: Is called with the number of this process's entries that are done, and the number of all of them.
    """
    mask = mask if mask in ("object", "brain") else Path(mask)
    if isinstance(mask, Path) and not mask.is_file():
        raise InputError(f"`mask` is object, brain or a NIfTI file, and there is no file {mask}")
    find_sources = find_repeat_sources if repeats else find_coil_sources
    found = find_sources(list(sources), mask, layout or Layout())
    jobs = [_Job(number, source, Path(cache_dir)) for number, source in enumerate(found.sources)]
    create_cache(Path(cache_dir))
    if not all(source.is_portable for source in found.sources):
        workers = 1
    own_outcomes = _run_jobs(jobs[group.rank :: group.size], workers, progress)
    outcomes = [outcome for of_process in group.gather(own_outcomes) for outcome in of_process]
    outcomes.sort(key=lambda outcome: outcome.number)

    def remark(outcome: _Outcome, text: str) -> Remark:
        return Remark(found.sources[outcome.number].origin.name, text)  # Finding a name reads the file's header.

    failures = [remark(outcome, outcome.failure) for outcome in outcomes if outcome.entry is None]
    notes = {remark(outcome, note) for outcome in outcomes for note in outcome.notes}
    entries = dict.fromkeys(outcome.entry for outcome in outcomes if outcome.entry)  # Copies of a file count once.
    if not entries:
        others = f" (nor can any of the other {len(failures) - 1} scans be used)" if len(failures) > 1 else ""
        raise InputError(f"{failures[0].name}: {failures[0].text}{others}")
    for entry in entries:
        os.utime(entry)  # Eviction goes by this time.
    scans = [scan for entry in entries for scan in read_entry(entry)]
    return PreparedScans(scans, failures + found.skipped, sorted(notes))


def _run_jobs(jobs: list[_Job], workers: int | None, progress: Callable[[int, int], None] | None) -> list[_Outcome]:
    """Run the jobs that have no entry yet side by side, and return the outcomes of all, in any order."""
    outcomes, pending = [], []
    for job in jobs:
        if entry := job.stamped_entry():
            outcomes.append(_Outcome(job.number, entry))
        else:
            pending.append(job)
    workers = workers or min(usable_cores(), MAX_DEFAULT_WORKERS)
    pool = joblib.Parallel(
        max(1, min(workers, len(pending))),
        return_as="generator_unordered",
        initializer=end_with_parent,
        initargs=(os.getpid(),),
    )
    for outcome in pool(map(joblib.delayed(_run_job), pending)):
        outcomes.append(outcome)
        if progress:
            progress(len(outcomes), len(jobs))
    return outcomes


def _run_job(job: _Job) -> _Outcome:
    """Find or make one entry. Trouble with the source is an outcome; trouble with the cache, as a full disk, raises."""
    stamp = job.stamp()
    notes: list[str] = []
    try:
        entry = job.cache_dir / content_hash(list(job.source.files), job.source.settings)
    except OSError as error:
        return _Outcome(job.number, failure=f"cannot be read: {error.strerror}")
    try:
        if not is_current(entry):
            shutil.rmtree(entry, ignore_errors=True)
            _build_entry(job, entry, notes)
    except InputError as error:
        return _Outcome(job.number, failure=str(error), notes=tuple(notes))
    except OSError:
        if not entry.is_dir():  # If it is there, another process finished the same entry first.
            raise
    for leftover in job.cache_dir.glob(f".{entry.name}.*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with atomic_write(stamp) as stream:
        stream.write(entry.name.encode())
    return _Outcome(job.number, entry, notes=tuple(notes))


def _build_entry(job: _Job, entry: Path, notes: list[str]) -> None:
    """Write the entry under a hidden name, and rename it once it is whole."""
    folder = Path(tempfile.mkdtemp(prefix=f".{entry.name}.", dir=job.cache_dir))
    try:
        job.source.write(folder, notes.append)
        folder.rename(entry)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
