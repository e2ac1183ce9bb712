"""Writing files so that a reader never meets half of one."""

import errno
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL = re.compile(r"\.(.+)\.\w+\.partial")


@contextmanager
def atomic_write(path: Path, *, overwrite: bool = True, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole.

    On Linux's local file systems it has no name until then, so not even a kill leaves anything. Elsewhere it is a
    hidden file, which `remove_partials` clears. Without `overwrite`, a file at `path` raises FileExistsError.
    A `durable` file outlasts a power cut.
    """
    if not path.parent.exists():  # a file there should give "Not a directory", not "File exists"
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    nameless = _open_nameless(path.parent)
    try:
        with nameless or partial.open("w+b") as stream:
            yield stream
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
            if nameless:
                try:
                    _link(stream, path)
                    sync([path.parent] * durable)
                    return
                except FileExistsError:
                    _link(stream, partial)
        if not overwrite and path.exists():
            raise FileExistsError(errno.EEXIST, "File exists", str(path))
        partial.replace(path)
        sync([path.parent] * durable)
    finally:
        partial.unlink(missing_ok=True)


def sync(paths: Iterable[Path]) -> None:
    """Wait until these files, or the names in these folders, are on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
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
                partial.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (AttributeError, OSError):
        return None


def _link(stream: BinaryIO, path: Path) -> None:
    # Naming a descriptor, though an absolute path ignores it, makes Python call linkat(), which follows the /proc link.
    os.link(f"/proc/self/fd/{stream.fileno()}", path, src_dir_fd=stream.fileno())
