"""The node's state, all of it on disk, so that a restart goes on where a kill left off.

    in/STUDY/SERIES/    instances as they came; in/STUDY/phase/ holds the phase images that its series may draw on
    done/STUDY-SERIES   which instances have been denoised
    work/               a series' outputs while they are made
    out/ID/             outputs that wait for delivery
    failed/ID/          instances or outputs, with failed/ID.json saying why

Every name is a hash or a random number, never the sender's text.
"""

import json
import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.files import atomic_write, sync
from coil2coil.identity import digest

FOLDERS = ("in", "done", "work", "out", "failed")
PHASE = "phase"


class Spool:
    def __init__(self, root: Path, limit: float = float("inf")) -> None:
        self.root, self.limit = root, limit
        self.lock = threading.Lock()  # held while an instance arrives, and while its folder goes
        self.is_full = False
        self._used, self._counted = 0, 0.0

    def claim(self) -> None:
        """Make the spool this user's, and this process's for as long as it lives."""
        import fcntl

        if self.root.exists() and {path.name for path in self.root.iterdir()} - {*FOLDERS, "lock", "lost+found"}:
            raise InputError("the spool folder holds other files; give it a folder of its own")
        for folder in (self.root, *(self.root / name for name in FOLDERS)):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
        try:
            fcntl.flock(os.open(self.root / "lock", os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("another node is using this spool; stop it, or give another folder") from None
        for leftover in (self.root / "work").iterdir():
            shutil.rmtree(leftover)
        self._count()

    def store(self, study: object, series: object, instance: object, content: bytes) -> bool:
        """True once the instance is safely on disk, and False if the spool is full."""
        folder = self.root / "in" / _name(study) / (PHASE if series is None else _name(series))
        with self.lock:
            if self._used + len(content) > self.limit and time.monotonic() > self._counted + 1:
                self._count()
            self.is_full = self._used + len(content) > self.limit
            if not self.is_full:
                is_new = not folder.exists()
                with atomic_write(folder / f"{_name(instance)}.dcm", durable=True) as stream:
                    stream.write(content)
                sync([folder.parent, folder.parent.parent] * is_new)
                self._used += len(content)
            return not self.is_full

    def series(self) -> list[Path]:
        return [folder for folder in self.root.glob("in/*/*") if folder.name != PHASE]

    def state(self, folder: Path) -> str:
        """Changes whenever an instance arrives, or arrives again."""
        return str(folder.stat().st_mtime_ns)

    def marker(self, folder: Path) -> Path:
        return self.root / "done" / f"{folder.parent.name}-{folder.name}"

    def is_done(self, folder: Path) -> bool:
        return self.marker(folder).exists() and self.marker(folder).read_text() == self.state(folder)

    def mark(self, folder: Path, state: str) -> None:
        with atomic_write(self.marker(folder), durable=True) as stream:
            stream.write(state.encode())

    def scratch(self) -> Path:
        return self.root / "work" / secrets.token_hex(4)

    def queue(self, outputs: Iterable[Path]) -> None:
        """Hand finished files over for delivery, all at once."""
        batch = self._gather(outputs)
        with self.lock:
            self._used += sum(path.stat().st_size for path in files(batch))
        batch.rename(self.root / "out" / f"{time.time_ns()}-{batch.name}")
        sync([self.root / "out"])

    def fail(self, paths: Iterable[Path], back_to: Path, reason: str) -> str:
        """Keep these files, so that a retry can put them `back_to` where they were. Gives their ID."""
        batch = self._gather(paths)
        about = {"time": time.time(), "reason": reason, "back_to": back_to.relative_to(self.root).as_posix()}
        with atomic_write(self.root / "failed" / f"{batch.name}.json", durable=True) as stream:
            stream.write(json.dumps(about).encode())
        batch.rename(self.root / "failed" / batch.name)
        sync([self.root / "failed"])
        return batch.name

    def failures(self) -> dict[str, dict[str, Any]]:
        found = {path.stem: json.loads(path.read_bytes()) for path in sorted(self.root.glob("failed/*.json"))}
        return {name: about | {"files": len(files(self.root / "failed" / name))} for name, about in found.items()}

    def retry(self, name: str) -> None:
        target = self.root / self.failures()[name]["back_to"]
        target = target.with_name(f"{time.time_ns()}-{name}") if target.parent.name == "out" else target
        if target.exists():
            for path in files(self.root / "failed" / name):
                path.replace(target / path.name)
        else:
            target.parent.mkdir(0o700, exist_ok=True)
            os.utime(self.root / "failed" / name)
            (self.root / "failed" / name).rename(target)
        self.forget(name)

    def forget(self, name: str) -> None:
        shutil.rmtree(self.root / "failed" / name, ignore_errors=True)
        (self.root / "failed" / f"{name}.json").unlink(missing_ok=True)

    def remove(self, folder: Path) -> None:
        """A folder of instances, at once: half of a series must never be left to be denoised again."""
        folder.rename(doomed := self.scratch())
        self.marker(folder).unlink(missing_ok=True)
        with suppress(OSError):
            folder.parent.rmdir()
        shutil.rmtree(doomed)

    def _gather(self, paths: Iterable[Path]) -> Path:
        (batch := self.scratch()).mkdir()
        for path in paths:
            os.link(path, batch / path.name)
        sync([*files(batch), batch])
        return batch

    def _count(self) -> None:
        self._used = 0
        for path in self.root.rglob("*.dcm"):
            with suppress(FileNotFoundError):
                self._used += path.stat().st_size
        self._counted = time.monotonic()


def files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.dcm"))


def _name(thing: object) -> str:
    return digest(thing=thing)[:20]
