"""Preparing scans for training: once, in parallel, into a folder from which training streams."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from coil2coil.cores import end_with_parent, usable_cores
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.identity import digest
from coil2coil.raw.fingerprint import content_hash
from coil2coil.raw.layout import Layout
from coil2coil.training.cached import CachedScan, is_current, read_entry
from coil2coil.training.entries import EntrySource, coil_entries, repeat_entries

_MOST_WORKERS = 16  # unless told: each holds a scan in memory


@dataclass(frozen=True)
class Prepared:
    scans: list[CachedScan]
    skipped: list[tuple[str, str]]  # each scan's name with the reason
    notes: list[tuple[str, str]]  # what was inferred or set aside in the files that were prepared just now


@dataclass(frozen=True)
class Team:
    """The processes of one run, which share the files out."""

    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda own: [own]
    """What each of them gave."""


ALONE = Team()


@dataclass(frozen=True)
class _Job:
    entry: EntrySource
    cache_dir: Path

    def stamp(self) -> Path:
        """A file that names the entry, and whose own name changes with the inputs, so that they need not be read."""
        states = [
            (s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, self.entry.files)
        ]
        return self.cache_dir / "stamps" / digest(settings=self.entry.settings, files=states)[:32]

    def known(self) -> Path | None:
        stamp = self.stamp()
        entry = self.cache_dir / stamp.read_text() if stamp.exists() else None
        return entry if entry and is_current(entry) else None


def prepare(
    sources: Iterable[Any],
    cache_dir: Path | str,
    *,
    repeats: bool = False,
    mask: str | Path = "object",
    layout: Layout | None = None,
    workers: int | None = None,
    team: Team = ALONE,
    progress: Callable[[int, int], None] | None = None,
) -> Prepared:
    """Calibrate the coil data, or match the `repeats`, in files, folders and scans in memory.

    `progress` gets the number of entries that are done, and the number to do.
    """
    mask = mask if mask in ("object", "brain") else Path(mask)
    if isinstance(mask, Path) and not mask.is_file():
        raise InputError(f"`mask` is object, brain or a NIfTI file, and there is no file {mask}")
    found, skipped = (repeat_entries if repeats else coil_entries)(list(sources), mask, layout or Layout())
    jobs = dict(enumerate(_Job(entry, Path(cache_dir)) for entry in found))
    Path(cache_dir).mkdir(parents=True, exist_ok=True, mode=0o700)
    own = list(jobs)[team.rank :: team.size]
    results: dict[int, Path | str] = {number: entry for number in own if (entry := jobs[number].known())}
    pending = [number for number in own if number not in results]
    n_jobs = max(1, min(workers or min(usable_cores(), _MOST_WORKERS), len(pending)))
    n_jobs = n_jobs if all(entry.is_portable for entry in found) else 1
    notes = []
    pool = joblib.Parallel(
        n_jobs, return_as="generator_unordered", initializer=end_with_parent, initargs=(os.getpid(),)
    )
    for number, result, told in pool(joblib.delayed(_run)(number, jobs[number]) for number in pending):
        results[number] = result
        notes += [(found[number].origin.name, note) for note in told]
        if progress:
            progress(len(results), len(own))
    for theirs, their_notes in team.gather((dict(results), list(notes))):
        results |= theirs
        notes += their_notes

    outcomes = [(entry.origin, results[number]) for number, entry in enumerate(found)]
    failed = [(origin.name, outcome) for origin, outcome in outcomes if isinstance(outcome, str)]
    entries = dict.fromkeys(outcome for _, outcome in outcomes if isinstance(outcome, Path))  # copies count once
    if not entries:
        others = f" (nor can any of the other {len(failed) - 1} scans be used)" if len(failed) > 1 else ""
        raise InputError(f"{failed[0][0]}: {failed[0][1]}{others}")
    for entry in entries:
        os.utime(entry)  # the cache drops what has gone unused for longest
    return Prepared([scan for entry in entries for scan in read_entry(entry)], failed + skipped, sorted(set(notes)))


def _run(number: int, job: _Job) -> tuple[int, Path | str, list[str]]:
    """The job's entry or why it has none, and notes. Trouble with the cache itself, such as a full disk, is raised."""
    stamp = job.stamp()
    notes: list[str] = []
    try:
        entry = job.cache_dir / content_hash(list(job.entry.files), job.entry.settings)
    except OSError as error:
        return number, f"cannot be read: {error.strerror}", notes
    try:
        if not is_current(entry):
            shutil.rmtree(entry, ignore_errors=True)
            _build(job, entry, notes)
    except InputError as error:
        return number, str(error), notes
    except OSError:
        if not entry.is_dir():  # else another process finished first
            raise
    for leftover in job.cache_dir.glob(f".{entry.name}.*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with atomic_write(stamp) as stream:
        stream.write(entry.name.encode())
    return number, entry, notes


def _build(job: _Job, entry: Path, notes: list[str]) -> None:
    folder = Path(tempfile.mkdtemp(prefix=f".{entry.name}.", dir=job.cache_dir))
    try:
        job.entry.write(folder, notes.append)
        folder.rename(entry)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
