"""Keeping the training cache within its bounds, and emptying it. Only what training wrote is ever removed."""

import math
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from coil2coil.errors import InputError

DEFAULT_NAME = "coil2coil-cache"
DEFAULT_GB = 10.0
MOST_DAYS = 30
_ENTRY = re.compile(r"[0-9a-f]{32}")
_UNFINISHED = re.compile(r"\.[0-9a-f]{32}\.\w+")


def _folders(cache: Path, name: re.Pattern[str]) -> list[Path]:
    return [path for path in cache.glob("*") if name.fullmatch(path.name) and path.is_dir()]


def entries(cache: Path) -> dict[Path, float]:
    """Each prepared file's folder with its size in GB, the last used first."""
    found = [path for path in _folders(cache, _ENTRY) if (path / "index.json").is_file()]
    found.sort(key=lambda path: -path.stat().st_mtime)
    return {path: sum(file.stat().st_size for file in path.iterdir()) / 1e9 for path in found}


@contextmanager
def in_use(cache: Path) -> Iterator[None]:
    """Keeps other processes from removing anything. A killed process lets go of its lock."""
    cache.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = cache / f"run-{secrets.token_hex(8)}.lock"
    try:
        with FileLock(lock):
            yield
    finally:
        lock.unlink(missing_ok=True)


def is_in_use(cache: Path) -> bool:
    for lock in cache.glob("run-*.lock"):
        try:
            with FileLock(lock, blocking=False):
                pass
        except Timeout:
            return True
        lock.unlink(missing_ok=True)
    return False


def trim(cache: Path, gb: float) -> None:
    """Remove what is too old, and the longest unused beyond `gb`. The last run to leave a shared cache does it."""
    if is_in_use(cache):
        return
    total, stale = 0.0, _folders(cache, _UNFINISHED)
    for entry, size in entries(cache).items():
        total += size
        if total > gb or time.time() - entry.stat().st_mtime > MOST_DAYS * 86400:
            # Renamed first, so that a kill leaves no half entry.
            stale.append(entry.rename(entry.with_name(f".{entry.name}.{secrets.token_hex(4)}")))
    for folder in stale:
        shutil.rmtree(folder)
    for stamp in cache.glob("stamps/*"):
        if _ENTRY.fullmatch(stamp.name) and not (cache / stamp.read_text()).is_dir():
            stamp.unlink()
    with suppress(OSError):
        (cache / "stamps").rmdir()


def clear(cache: Path) -> None:
    if is_in_use(cache):
        raise InputError(f"a training run is using {cache}; clear it when that has ended")
    trim(cache, -math.inf)
