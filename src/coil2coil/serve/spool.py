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
from coil2coil.serve.room import Room, output_size_of_series
from coil2coil.serve.series_folder import Marker, SeriesFolder, instances_in
from coil2coil.serve.spool_migration import FORMER_NAMES, VERSION_FILE, check_version, migrate

FOLDERS = ("in", "work", "out", "failed", "history")
OWN_NAMES = {*FOLDERS, *FORMER_NAMES, VERSION_FILE, "lock", "full"}
SYSTEM_NAMES = {"lost+found", "desktop.ini", "Thumbs.db"}
PARTIAL_FILES = ".*.partial"

Clock = Callable[[], float]
"""Gives the time, in seconds since 1970."""


class Failure(msgspec.Struct, frozen=True):
    time: float
    reason: str
    back_to: str  # the folder that its files came from, within the spool

    @property
    def holds_outputs(self) -> bool:
        return self.back_to.startswith("out/")


class Spool:
    def __init__(self, root: Path, limit: float = float("inf"), clock: Clock = time.time) -> None:
        """`limit` is in bytes."""
        check_version(root)
        self.root, self.clock = root, clock
        self.full_note = root / "full"
        self.room = Room(root, limit)
        self.lock = threading.RLock()  # held for every change to `in`, `out`, `failed` and `room`
        self._ownership = FileLock(root / "lock", timeout=0, mode=0o600, thread_local=False)

    def claim(self) -> None:
        """Make the spool this user's and this process's, bring it up to date, and clear what a kill has left."""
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
        self.room.recount()
        for series in self.series():
            if not series.has(Marker.DENOISED):
                self.room.reserved[series] = output_size_of_series(series)

    def release(self) -> None:
        self._ownership.release()

    # Series that have come in

    def folders(self) -> list[SeriesFolder]:
        return [SeriesFolder(path) for study in _folders(self.root / "in") for path in _folders(study)]

    def series(self) -> list[SeriesFolder]:
        return [folder for folder in self.folders() if not folder.holds_phase]

    def locate(self, series: SeriesFolder) -> SeriesFolder:
        """Where a series lies now: in its own place, or among the failures."""
        aside = self.failed(series.id)
        return SeriesFolder(aside) if aside.exists() else series

    def write(self, path: Path, content: bytes) -> None:
        """Store an instance so that it outlasts a power cut."""
        with self.lock:
            replaced = path.stat().st_size if path.exists() else 0
            with atomic_write(path, durable=True) as stream:
                stream.write(content)
            self.room.used += len(content) - replaced
            self._stamp([path])

    def finish(self, series: SeriesFolder) -> None:
        """Note that a series' outputs have been queued."""
        with self.lock:
            self._stamp([series.mark(Marker.DENOISED)])
            series.unmark_all(Marker.CURRENT, Marker.EARLIER)
            self.room.reserved.pop(series, None)

    def remove(self, series: SeriesFolder) -> None:
        with self.lock:
            self._discard(series.path)
            self._vacate(series)

    # Outputs

    def scratch(self) -> Path:
        return self.root / "work" / secrets.token_hex(6)

    def gather(self, outputs: Iterable[Path], scratch: Path) -> Path:
        """Move finished files into one folder within `scratch` for `queue`, and wait until they are on the disk."""
        (batch := scratch / scratch.name).mkdir(parents=True)
        for path in outputs:
            path.rename(batch / path.name)
        self._stamp(instances_in(batch))
        sync([*instances_in(batch), batch])
        return batch

    def queue(self, batch: Path) -> None:
        """Hand a series' outputs over for delivery, all at once."""
        with self.lock:
            size = _size(batch)
            batch.rename(self.root / "out" / f"{round(self.clock() * 1e9):019}-{batch.name}")
            self.room.used += size
            sync([self.root / "out"])

    def batches(self) -> list[Path]:
        """The folders of outputs that wait, the oldest first."""
        return _folders(self.root / "out")

    def remove_output(self, path: Path) -> None:
        with self.lock:
            size = path.stat().st_size
            path.unlink()
            self.room.used -= size

    def remove_if_empty(self, batch: Path) -> None:
        with self.lock:
            if not instances_in(batch):
                self._discard(batch)

    # Failures

    def failed(self, name: str) -> Path:
        return self.root / "failed" / name

    def failures(self) -> dict[str, Failure]:
        return self._notes("json")

    def retries(self) -> dict[str, Failure]:
        """The failures that the operator has asked to have put back."""
        return self._notes("retry")

    def set_series_aside(self, series: SeriesFolder, reason: str) -> str:
        """Keep a series for `serve retry`, or until more of it arrives. Gives its ID."""
        with self.lock:
            self._write_note(series.id, series.path, reason)
            series.path.rename(self.failed(series.id))
            sync([self.root / "failed", series.path.parent])
            self._vacate(series)
        return series.id

    def set_outputs_aside(self, batch: Path, outputs: Iterable[Path], reason: str) -> str:
        """Keep some of a batch for `serve retry`, along with any of it that was set aside before. Gives their ID."""
        name = batch.name.partition("-")[2]
        with self.lock:
            self._write_note(name, batch, reason)
            self.failed(name).mkdir(exist_ok=True)
            for path in outputs:
                path.replace(self.failed(name) / path.name)
            sync([self.failed(name), self.root / "failed"])
        return name

    def request_retry(self, name: str) -> None:
        self.failed(f"{name}.json").replace(self.failed(f"{name}.retry"))

    def carry_out_retries(self) -> None:
        with self.lock:
            for name, failure in self.retries().items():
                target = self.root / failure.back_to
                self._stamp(instances_in(self.failed(name)))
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
            self.room.reserved[series] = output_size_of_series(series)

    def forget(self, name: str) -> None:
        with self.lock:
            self._discard(self.failed(name))
            for ending in ("json", "retry"):
                self.failed(f"{name}.{ending}").unlink(missing_ok=True)

    def _put_back(self, name: str, target: Path) -> None:
        """A file that is at the target already came later, and stays."""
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

    def _write_note(self, name: str, back_to: Path, reason: str) -> None:
        failure = Failure(self.clock(), reason, back_to.relative_to(self.root).as_posix())
        with atomic_write(self.failed(f"{name}.json"), durable=True) as stream:
            stream.write(msgspec.json.encode(failure))

    def _notes(self, ending: str) -> dict[str, Failure]:
        notes = {}
        for path in sorted(self.root.glob(f"failed/[!.]*.{ending}")):
            with suppress(FileNotFoundError):  # the other process has just dealt with it
                notes[path.stem] = msgspec.json.decode(path.read_bytes(), type=Failure)
        return notes

    def _discard(self, folder: Path) -> None:
        """Remove a folder at once, since half of a series must never be left to be denoised."""
        if folder.exists():
            folder.rename(doomed := self.scratch())
            self.room.used -= _size(doomed)
            shutil.rmtree(doomed)

    def _vacate(self, series: SeriesFolder) -> None:
        self.room.reserved.pop(series, None)
        with suppress(OSError):  # the study has other series
            series.path.parent.rmdir()

    def _stamp(self, paths: Iterable[Path]) -> None:
        """A file's time is when it began to wait."""
        now = self.clock()
        for path in paths:
            os.utime(path, (now, now))


def _folders(parent: Path) -> list[Path]:
    with suppress(FileNotFoundError):
        return sorted(path for path in parent.iterdir() if path.is_dir())
    return []


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in instances_in(folder))
