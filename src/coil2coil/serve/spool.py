"""The node's state, all of it on disk, so that a restart goes on where a kill left off.

    version                     the layout's number
    in/STUDY/SERIES/            instances as they came (see `series_folder`)
    in/STUDY/phase/             the phase images that the study's series may draw on
    work/                       outputs while they are made, and folders on their way out
    out/TIME-ID/                one series' outputs, which wait for delivery
    failed/ID/                  instances or outputs that were set aside
    failed/ID.json              why; `serve retry` renames it to ID.retry, and the node then puts the files back
    history/STUDY/SERIES.json   the derived series that were made of it (see `revisions`)
    full                        there while the node lacks room for the last instance that it refused

Only the node moves or removes instances. Any other process uses `Spool.failures` and `Spool.request_retry` alone.
"""

import os
import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from coil2coil.errors import InputError
from coil2coil.files import atomic_write, sync
from coil2coil.serve.disk_budget import DiskBudget, output_size_of_series
from coil2coil.serve.series_folder import Marker, SeriesFolder, instances_in
from coil2coil.serve.spool_migration import FORMER_NAMES, VERSION_FILE, check_version, migrate

FOLDERS = ("in", "work", "out", "failed", "history")
OWN_NAMES = {*FOLDERS, *FORMER_NAMES, VERSION_FILE, "lock", "full"}
SYSTEM_NAMES = {"lost+found", "desktop.ini", "Thumbs.db"}
PARTIAL_FILES = ".*.partial"

Clock = Callable[[], float]
"""Gives the time, in seconds since 1970."""


class Failure(msgspec.Struct, frozen=True):
    """The note beside instances or outputs that were set aside. Its field names are stored."""

    time: float
    reason: str
    back_to: str  # the folder that its files came from, within the spool

    @property
    def holds_outputs(self) -> bool:
        """Whether its files are outputs that could not be delivered, and not instances that could not be denoised."""
        return self.back_to.startswith("out/")


class Spool:
    """The spool's folders, and the operations on them. Each leaves a state that a restart can go on from."""

    def __init__(self, root: Path, limit: float = float("inf"), clock: Clock = time.time) -> None:
        """Open the spool at `root`, which may hold up to `limit` bytes. Nothing is changed before `claim`."""
        check_version(root)
        self.root, self.clock = root, clock
        self.full_note = root / "full"
        self.budget = DiskBudget(root, limit)
        self.lock = threading.RLock()  # held for every change to `in`, `out`, `failed` and `budget`
        self._ownership = FileLock(root / "lock", timeout=0, mode=0o600, thread_local=False)

    def claim(self) -> None:
        """Lock the spool for this process, make it private, migrate it, and clear what a kill has left behind."""
        if {path.name for path in self.root.glob("[!.]*")} - OWN_NAMES - SYSTEM_NAMES:
            raise InputError("the spool folder holds other files; give it a folder of its own")
        for folder in (self.root, *(self.root / name for name in FOLDERS)):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
        try:
            self._ownership.acquire()
        except Timeout:
            raise InputError("another node is using this spool; stop it, or give another folder") from None
        migrate(self.root)
        for leftover in _folders(self.root / "work"):
            shutil.rmtree(leftover)
        for partial in list(self.root.rglob(PARTIAL_FILES)):
            partial.unlink()
        for name in self.failures():
            if not self.failed(name).exists():
                self.forget(name)
        self.budget.recount()
        for series in self.series():
            if not series.has(Marker.DENOISED):
                self.budget.reserved[series] = output_size_of_series(series)

    def release(self) -> None:
        self._ownership.release()

    # Series that have come in

    def folders(self) -> list[SeriesFolder]:
        """List the folders of all the series that have come in, and those of their studies' phase images."""
        return [SeriesFolder(path) for study in _folders(self.root / "in") for path in _folders(study)]

    def series(self) -> list[SeriesFolder]:
        """List the folders of the series, without those of phase images."""
        return [folder for folder in self.folders() if not folder.holds_phase]

    def locate(self, series: SeriesFolder) -> SeriesFolder:
        """Return where a series lies now: in its own place, or among the failures."""
        aside = self.failed(series.id)
        return SeriesFolder(aside) if aside.exists() else series

    def write(self, path: Path, content: bytes) -> None:
        """Store an instance so that it outlasts a power cut."""
        with self.lock:
            replaced = path.stat().st_size if path.exists() else 0
            with atomic_write(path, durable=True) as stream:
                stream.write(content)
            self.budget.used += len(content) - replaced
            self._start_waiting([path])

    def finish(self, series: SeriesFolder) -> None:
        """Mark a series as denoised, once its outputs have been queued, and release the room reserved for them."""
        with self.lock:
            self._start_waiting([series.mark(Marker.DENOISED)])
            series.unmark_all(Marker.CURRENT, Marker.EARLIER)
            self.budget.reserved.pop(series, None)

    def remove(self, series: SeriesFolder) -> None:
        with self.lock:
            self._discard(series.path)
            self._release_place(series)

    # Outputs

    def scratch(self) -> Path:
        """Return a new path for a temporary folder, which the next start clears if it is left behind."""
        return self.root / "work" / secrets.token_hex(6)

    def gather(self, outputs: Iterable[Path], scratch: Path) -> Path:
        """Move finished files into one folder within `scratch` for `queue`, and wait until they are on the disk."""
        batch = scratch / scratch.name
        batch.mkdir(parents=True)
        for path in outputs:
            path.rename(batch / path.name)
        self._start_waiting(instances_in(batch))
        sync([*instances_in(batch), batch])
        return batch

    def queue(self, batch: Path) -> None:
        """Hand a series' outputs over for delivery, all at once."""
        with self.lock:
            size = _size(batch)
            nanoseconds = round(self.clock() * 1e9)  # padded below, so that the names sort by time
            batch.rename(self.root / "out" / f"{nanoseconds:019}-{batch.name}")
            self.budget.used += size
            sync([self.root / "out"])

    def batches(self) -> list[Path]:
        """List the folders of outputs that wait for delivery, the oldest first."""
        return _folders(self.root / "out")

    def remove_output(self, path: Path) -> None:
        with self.lock:
            size = path.stat().st_size
            path.unlink()
            self.budget.used -= size

    def remove_if_empty(self, batch: Path) -> None:
        with self.lock:
            if not instances_in(batch):
                self._discard(batch)

    # Failures

    def failed(self, name: str) -> Path:
        """Return the path of a failure's folder, or of its note if `name` has that ending."""
        return self.root / "failed" / name

    def failures(self) -> dict[str, Failure]:
        """Return the failures that wait for the operator, by their ID."""
        return self._read_failures("json")

    def retries(self) -> dict[str, Failure]:
        """Return the failures that the operator has asked to retry, by their ID."""
        return self._read_failures("retry")

    def set_series_aside(self, series: SeriesFolder, reason: str) -> str:
        """Keep a series among the failures until it is retried or more of it arrives, and return its ID."""
        with self.lock:
            self._write_failure(series.id, series.path, reason)
            series.path.rename(self.failed(series.id))
            sync([self.root / "failed", series.path.parent])
            self._release_place(series)
        return series.id

    def set_outputs_aside(self, batch: Path, outputs: Iterable[Path], reason: str) -> str:
        """Keep some outputs among the failures, with any of their batch that are there, and return their ID."""
        name = batch.name.partition("-")[2]
        with self.lock:
            self._write_failure(name, batch, reason)
            self.failed(name).mkdir(exist_ok=True)
            for path in outputs:
                path.replace(self.failed(name) / path.name)
            sync([self.failed(name), self.root / "failed"])
        return name

    def request_retry(self, name: str) -> None:
        """Ask the node to put a failure back. Another process may call this, since it only renames the note."""
        self.failed(f"{name}.json").replace(self.failed(f"{name}.retry"))

    def carry_out_retries(self) -> None:
        """Put back the failures that were asked for. A retried series is denoised even if it is incomplete."""
        with self.lock:
            for name, failure in self.retries().items():
                target = self.root / failure.back_to
                self._start_waiting(instances_in(self.failed(name)))
                if failure.holds_outputs:
                    self._put_back(name, target)
                else:
                    SeriesFolder(self.failed(name)).mark(Marker.ACCEPTED)
                    self.restore(SeriesFolder(target), name)

    def restore(self, series: SeriesFolder, name: str) -> None:
        """Put back the instances that were set aside as `name`, to be denoised again."""
        with self.lock:
            series.unmark(Marker.DENOISED)
            for one in dict.fromkeys([series.id, name]):  # they differ for a failure in a spool of version 1
                SeriesFolder(self.failed(one)).unmark_all(Marker.ATTEMPT)
                self._put_back(one, series.path)
            self.budget.reserved[series] = output_size_of_series(series)

    def forget(self, name: str) -> None:
        """Delete a failure's files and its note."""
        with self.lock:
            self._discard(self.failed(name))
            for ending in ("json", "retry"):
                self.failed(f"{name}.{ending}").unlink(missing_ok=True)

    def _put_back(self, name: str, target: Path) -> None:
        """Move a failure's files to `target`. A file that is there already arrived later, and is kept."""
        if target.exists():
            for path in instances_in(self.failed(name)):
                if not (target / path.name).exists():
                    path.rename(target / path.name)
            sync([target])
        elif self.failed(name).exists():
            target.parent.mkdir(exist_ok=True)
            self.failed(name).rename(target)
            sync(target.parents[:2])
        self.forget(name)

    def _write_failure(self, name: str, back_to: Path, reason: str) -> None:
        failure = Failure(self.clock(), reason, back_to.relative_to(self.root).as_posix())
        with atomic_write(self.failed(f"{name}.json"), durable=True) as stream:
            stream.write(msgspec.json.encode(failure))

    def _read_failures(self, ending: str) -> dict[str, Failure]:
        notes = {}
        for path in sorted(self.root.glob(f"failed/[!.]*.{ending}")):
            with suppress(FileNotFoundError):  # the other process has just dealt with it
                notes[path.stem] = msgspec.json.decode(path.read_bytes(), type=Failure)
        return notes

    def _discard(self, folder: Path) -> None:
        """Remove a folder by renaming it first, so that a kill never leaves half a series to be denoised."""
        if folder.exists():
            discarded = self.scratch()
            folder.rename(discarded)
            self.budget.used -= _size(discarded)
            shutil.rmtree(discarded)

    def _release_place(self, series: SeriesFolder) -> None:
        """Release the room reserved for a series that has left, and remove its study's folder if that is empty."""
        self.budget.reserved.pop(series, None)
        with suppress(OSError):  # the study has other series
            series.path.parent.rmdir()

    def _start_waiting(self, paths: Iterable[Path]) -> None:
        """Set the files' modification time to now, from which `serve status` counts how long they have waited."""
        now = self.clock()
        for path in paths:
            os.utime(path, (now, now))


def _folders(parent: Path) -> list[Path]:
    with suppress(FileNotFoundError):
        return sorted(path for path in parent.iterdir() if path.is_dir())
    return []


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in instances_in(folder))
