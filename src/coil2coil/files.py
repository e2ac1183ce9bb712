"""File system helpers: atomic writes, walking folders, comparing paths, and private temporary folders."""

import errno
import os
import re
import secrets
import shutil
import tempfile
from collections import deque
from collections.abc import Container, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL = re.compile(r"\.(.+)\.\w+\.partial")
PRIVATE_PREFIX = "coil2coil-private-"


@contextmanager
def atomic_write(path: Path, *, overwrite: bool = True, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a file for writing that takes the name `path` only once the block has ended without an error.

    Until then it is a hidden file beside `path`. If the process is killed, `remove_partials` clears that away.

    Args:
        overwrite: Without it, a file that is at `path` by then stays, and FileExistsError is raised.
        durable: Wait until the file and its name are on the disk, so that they outlast a power cut.
    """
    if not path.parent.exists():  # a file there should give "Not a directory", not "File exists"
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("w+b") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if not overwrite and path.exists():
            raise FileExistsError(errno.EEXIST, "File exists", str(path))
        partial.replace(path)
        if durable:
            sync([path.parent])
    finally:
        partial.unlink(missing_ok=True)


def sync(paths: Iterable[Path]) -> None:
    """Wait until these files, or the names in these folders, are on the disk.

    Windows flushes only what is open for writing, which a folder cannot be; NTFS journals the names itself.
    """
    is_windows = os.name == "nt"
    for path in paths:
        if is_windows and path.is_dir():
            continue
        descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_partials(paths: Iterable[Path]) -> None:
    """Remove what a killed `atomic_write` of any of `paths` left behind."""
    wanted = set(paths)
    for folder in {path.parent for path in wanted}:
        for partial in folder.glob(".*.partial"):
            if (match := PARTIAL.fullmatch(partial.name)) and folder / match[1] in wanted:
                with suppress(PermissionError):  # on Windows, another run has it open
                    partial.unlink(missing_ok=True)


def walk(tops: Iterable[Path], ignored_names: Container[str] = ()) -> list[Path]:
    """List the files below some folders, sorted, following symbolic links.

    A folder is entered once, however many links lead to it, and under its real name if that lies below `tops` too. A
    folder that is hidden or cannot be read is not entered but listed itself, so that the caller can report it.

    Args:
        ignored_names: Files and folders with these names are left out.
    """
    found: list[Path] = []
    visited: set[str] = set()
    folders = deque(tops)
    while folders:
        folder = folders.popleft()
        real_path = os.path.realpath(folder)
        if real_path in visited:
            continue
        visited.add(real_path)
        try:
            children = sorted(folder.iterdir())
        except OSError:
            found.append(folder)
            continue
        for path in children:
            if path.name in ignored_names:
                continue
            if not path.is_dir() or path.name.startswith("."):
                found.append(path)
            elif path.is_symlink():
                folders.append(path)  # last, so that a folder's real name comes first
            else:
                folders.appendleft(path)
    return sorted(found)


def is_within(path: Path, folder: Path) -> bool:
    """Whether a path is a folder or lies below it, allowing for links and for file systems that ignore case."""
    real = Path(os.path.realpath(path))
    if not folder.exists():
        return real.is_relative_to(os.path.realpath(folder))
    return any(file_identity(one) == file_identity(folder) for one in (real, *real.parents))


def file_identity(path: Path) -> Hashable:
    """Return a key that is equal for all the names of one file or folder, or None if the path does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some network and cloud drives on Windows give every file the inode 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


@contextmanager
def private_folder() -> Iterator[Path]:
    """Make a temporary folder for patients' data, which only this user can read, and remove it afterwards.

    A lock beside the folder is held while it is in use. The system releases the lock of a process that was killed,
    which is how `remove_abandoned_folders` knows what to clear.
    """
    folder = Path(tempfile.gettempdir(), PRIVATE_PREFIX + secrets.token_hex(8))
    with _locked_then_removed(folder):
        folder.mkdir(mode=0o700)
        yield folder


def remove_abandoned_folders() -> None:
    """Remove each `private_folder` whose process has died."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PRIVATE_PREFIX}{'?' * 16}"):
        with suppress(OSError), _locked_then_removed(folder):  # it is in use, or another user's
            pass


@contextmanager
def _locked_then_removed(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, and remove both in the end. Raises TimeoutError if another process holds it."""
    from filelock import FileLock

    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows cannot remove an open file, and filelock does so there on release
                lock.unlink()
