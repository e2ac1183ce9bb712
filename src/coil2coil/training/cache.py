"""Preparing raw files for training: once, in parallel, into a folder from which training streams."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib

from coil2coil.cores import usable_cores
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.identity import digest
from coil2coil.raw.calibration import FEWEST_VOXELS, NOTHING_USABLE, calibrate
from coil2coil.raw.fingerprint import content_hash, parts, truth_files
from coil2coil.raw.grid import read_first_volume
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import data_file, is_raw, read_scan, shown
from coil2coil.training.cached import CachedScan, is_current, read_entry, write_index, write_truth, write_volume

_ENTRY_NAME = "('0.1.0', ((3, Layout(variable={variable!r}, axes={axes!r}, domain={domain!r}), {mask!r}),))"
"""An entry is named by a hash of this text and the files. Checkpoints hold those names."""
_MOST_WORKERS = 16  # unless told: each holds a scan in memory


@dataclass(frozen=True)
class Prepared:
    scans: list[CachedScan]
    skipped: list[tuple[Path, str]]  # each file with the reason
    notes: list[tuple[Path, str]]  # what was inferred or set aside in the files that were prepared just now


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
    path: Path
    cache_dir: Path
    mask: str | Path
    layout: Layout

    @property
    def files(self) -> list[Path]:
        truths = filter(Path.is_file, truth_files(self.path).values())
        return [*parts(self.path), *self.layout.files, *truths, *([self.mask] if isinstance(self.mask, Path) else [])]

    @property
    def settings(self) -> str:
        layout, mask = self.layout, self.mask if isinstance(self.mask, str) else "file"
        return _ENTRY_NAME.format(variable=layout.variable, axes=layout.axes, domain=layout.domain, mask=mask)

    def stamp(self) -> Path:
        """A file that names the entry, and whose own name changes with the inputs, so that they need not be read."""
        states = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, self.files)]
        return self.cache_dir / "stamps" / digest(settings=self.settings, files=states)[:32]

    def known(self) -> Path | None:
        stamp = self.stamp()
        entry = self.cache_dir / stamp.read_text() if stamp.exists() else None
        return entry if entry and is_current(entry) else None


def prepare(
    paths: Iterable[Path | str],
    cache_dir: Path | str,
    *,
    mask: str | Path = "object",
    layout: Layout | None = None,
    workers: int | None = None,
    team: Team = ALONE,
    progress: Callable[[int, int], None] | None = None,
) -> Prepared:
    """Calibrate the raw files among `paths` and below its folders. `progress` gets (files done, files to do)."""
    mask = mask if mask in ("object", "brain") else Path(mask)
    if isinstance(mask, Path) and not mask.is_file():
        raise InputError(f"`mask` is object, brain or a NIfTI file, and there is no file {mask}")
    jobs = [_Job(path, Path(cache_dir), mask, layout or Layout()) for path in find_raw_files(paths)]
    Path(cache_dir).mkdir(parents=True, exist_ok=True, mode=0o700)
    own = jobs[team.rank :: team.size]
    results: dict[Path, Path | str] = {job.path: entry for job in own if (entry := job.known())}
    pending = [job for job in own if job.path not in results]
    n_jobs = max(1, min(workers or min(usable_cores(), _MOST_WORKERS), len(pending)))
    notes = []
    pool = joblib.Parallel(n_jobs, return_as="generator_unordered", initializer=_end_with, initargs=(os.getpid(),))
    for path, result, told in pool(map(joblib.delayed(_run), pending)):
        results[path] = result
        notes += [(path, note) for note in told]
        if progress:
            progress(len(results), len(own))
    for theirs, their_notes in team.gather((dict(results), list(notes))):
        results |= theirs
        notes += their_notes

    outcomes = [(job.path, results[job.path]) for job in jobs]
    skipped = [(path, outcome) for path, outcome in outcomes if isinstance(outcome, str)]
    entries = dict.fromkeys(outcome for _, outcome in outcomes if isinstance(outcome, Path))  # copies count once
    if not entries:
        others = f" (nor can any of the other {len(skipped) - 1} files be used)" if len(skipped) > 1 else ""
        raise InputError(f"{shown(skipped[0][0])}: {skipped[0][1]}{others}")
    for entry in entries:
        os.utime(entry)  # the cache drops what has gone unused for longest
    return Prepared([scan for entry in entries for scan in read_entry(entry)], skipped, sorted(set(notes)))


def find_raw_files(paths: Iterable[Path | str]) -> list[Path]:
    """The files themselves, and the raw files below the folders, each once. Hidden ones are left out."""
    found = []
    for path in (data_file(Path(path)) for path in paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
        below = (p for p in sorted(path.rglob("*")) if not any(n.startswith(".") for n in p.relative_to(path).parts))
        found += [data_file(p) for p in below if p.is_file() and is_raw(p)] if path.is_dir() else [path]
    if not found:
        raise InputError(
            "found no raw files; give twix, ISMRMRD, fastMRI, cfl, npy, npz or mat files with several coils"
        )
    return list(dict.fromkeys(found))


def _end_with(parent: int) -> None:
    """A worker would otherwise outlive a killed run."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run(job: _Job) -> tuple[Path, Path | str, list[str]]:
    """The file's entry or why it has none, and notes. Trouble with the cache itself, such as a full disk, is raised."""
    stamp = job.stamp()
    notes: list[str] = []
    try:
        entry = job.cache_dir / content_hash(job.files, job.settings)
    except OSError as error:
        return job.path, f"cannot be read: {error.strerror}", notes
    try:
        if not is_current(entry):
            shutil.rmtree(entry, ignore_errors=True)
            _build(job, entry, notes)
    except InputError as error:
        return job.path, str(error), notes
    except OSError:
        if not entry.is_dir():  # else another process finished first
            raise
    for leftover in job.cache_dir.glob(f".{entry.name}.*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with atomic_write(stamp) as stream:
        stream.write(entry.name.encode())
    return job.path, entry, notes


def _build(job: _Job, entry: Path, notes: list[str]) -> None:
    scan = read_scan(job.path, job.layout)
    notes += scan.notes
    folder = Path(tempfile.mkdtemp(prefix=f".{entry.name}.", dir=job.cache_dir))
    try:
        volumes = [
            write_volume(folder, v, calibrate(scan, job.mask, volume=v, tell=notes.append))
            for v in range(scan.n_volumes)
        ]
        if sum(sum(volume["usable"]) for volume in volumes) < FEWEST_VOXELS:
            raise InputError(NOTHING_USABLE)
        for name, path in truth_files(job.path).items():
            stack = scan.geometry.to_stack(read_first_volume(path)[0]) if path.is_file() else None
            if stack is not None and stack.shape == (scan.n_slices, *volumes[0]["shape"][2:]):
                write_truth(folder, name, abs(stack))
        write_index(folder, volumes, scan.spacing)
        folder.rename(entry)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
