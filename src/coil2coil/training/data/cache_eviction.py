"""Keeping the training cache within its bounds, and emptying it. Only what training wrote is ever removed."""

import math
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from coil2coil.errors import InputError
from coil2coil.files import PARTIAL
from coil2coil.training.data.cache_entry import INDEX_NAME

MAX_UNUSED_TIME = timedelta(days=30)
BYTES_PER_GB = 1e9
STAMPS_NAME = "stamps"
"""The folder of small files that say which entry a source file has, so that the source need not be hashed again."""
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}")
_UNFINISHED_NAME = re.compile(r"\.[0-9a-f]{32}\.\w+")


def create_cache(cache: Path) -> None:
    """Make the folder if it is missing. It will hold patients' images, so only its owner may read it."""
    cache.mkdir(parents=True, exist_ok=True, mode=0o700)


def _folders(cache: Path, name: re.Pattern[str]) -> list[Path]:
    return [path for path in cache.glob("*") if name.fullmatch(path.name) and path.is_dir()]


def entry_sizes(cache: Path) -> dict[Path, float]:
    """Return each entry's folder with its size in GB, the most recently used first."""
    entries = [path for path in _folders(cache, _ENTRY_NAME) if (path / INDEX_NAME).is_file()]
    entries.sort(key=lambda path: -path.stat().st_mtime)
    return {path: sum(file.stat().st_size for file in path.iterdir()) / BYTES_PER_GB for path in entries}


@contextmanager
def in_use(cache: Path) -> Iterator[None]:
    """Keep other processes from removing anything meanwhile. The system releases the lock of a killed process."""
    create_cache(cache)
    lock = cache / f"run-{secrets.token_hex(8)}.lock"
    try:
        with FileLock(lock):
            yield
    finally:
        lock.unlink(missing_ok=True)


def is_in_use(cache: Path) -> bool:
    """Say whether any run holds its lock, and remove the locks that killed runs left."""
    for lock in cache.glob("run-*.lock"):
        try:
            with FileLock(lock, blocking=False):
                pass
        except Timeout:
            return True
        lock.unlink(missing_ok=True)
    return False


def evict(cache: Path, max_gb: float) -> None:
    """Remove the entries that have long gone unused, and the least recently used ones beyond `max_gb`.

    Nothing is removed while another run uses the cache, so the last run to leave a shared cache does it.
    """
    if is_in_use(cache):
        return
    doomed = _folders(cache, _UNFINISHED_NAME)
    total_gb = 0.0
    for entry, size in entry_sizes(cache).items():
        total_gb += size
        unused_seconds = time.time() - entry.stat().st_mtime
        if total_gb > max_gb or unused_seconds > MAX_UNUSED_TIME.total_seconds():
            # It is renamed first, so that a kill leaves no half entry.
            doomed.append(entry.rename(entry.with_name(f".{entry.name}.{secrets.token_hex(4)}")))
    for folder in doomed:
        shutil.rmtree(folder)
    for stamp in (cache / STAMPS_NAME).glob("*"):
        is_stale = _ENTRY_NAME.fullmatch(stamp.name) and not (cache / stamp.read_text()).is_dir()
        if is_stale or PARTIAL.fullmatch(stamp.name):
            stamp.unlink()
    with suppress(OSError):  # It is absent, or not empty.
        (cache / STAMPS_NAME).rmdir()


def clear(cache: Path) -> None:
    """Remove every entry."""
    if is_in_use(cache):
        raise InputError(f"a training run is using {cache}; clear it when that has ended")
    evict(cache, -math.inf)
