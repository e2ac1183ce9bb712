"""Unpacking a zipped study into a private temporary folder, for as long as a run needs it."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from coil2coil.errors import InputError, parsing
from coil2coil.files import private_folder
from coil2coil.formats import bids
from coil2coil.study.paths import Source

MAX_ZIPPED_FILES = 10**6
MAX_UNPACKED_BYTES = 2**37


@contextmanager
def unpacked(path: Path) -> Iterator[Source]:
    """Yield a path as a `Source`. A zip archive is first unpacked into a folder that is removed when the block ends.

    If an archive holds nothing but one BIDS data set, that data set's folder is the source.
    """
    if path.suffix.lower() != ".zip" or path.is_dir():
        yield Source(path)
        return
    with private_folder() as folder:
        top = folder / "content" / path.stem
        top.mkdir(parents=True)
        with (
            parsing("the archive is damaged or needs a password; unpack it yourself"),
            zipfile.ZipFile(path) as archive,
        ):
            _check_size(archive, folder)
            has_repeats = _extract(archive, top, folder / "staging")
        children = [child for child in top.iterdir() if child.name != "__MACOSX"]
        if len(children) == 1 and bids.is_data_set(children[0]):
            top = children[0]
        if has_repeats and bids.is_data_set(top):
            raise InputError("the archive holds two files of one name, and a data set has room for one; pack it again")
        yield Source(top, archive=path)


def _check_size(archive: zipfile.ZipFile, folder: Path) -> None:
    """Refuse an archive whose stated size is over the limits, or more than `folder` has room for."""
    size = sum(member.file_size for member in archive.infolist())
    if len(archive.infolist()) > MAX_ZIPPED_FILES or size > MAX_UNPACKED_BYTES:
        raise InputError("the archive is over the limit of a million files or 128 GiB; unpack it yourself")
    if size > shutil.disk_usage(folder).free:
        raise InputError("the temporary folder has no room for the archive's files; unpack it yourself")


def _extract(archive: zipfile.ZipFile, top: Path, staging: Path) -> bool:
    """Unpack every file below `top`, and return whether any name occurred more than once.

    An archive may hold one name twice, or two names that a case-insensitive file system takes for one. The second file
    of a name goes into a folder `repeat-2` beside the first, and so on, which keeps each image with its own sidecars.
    Files are extracted to `staging` first, so that none overwrites another.
    """
    repeat_counters: dict[Path, Iterator[int]] = {}
    for member in archive.infolist():
        if member.is_dir():
            continue
        staged = Path(archive.extract(member, staging))  # zipfile makes the name safe
        first = target = top / staged.relative_to(staging)
        while target.exists():
            number = next(repeat_counters.setdefault(first, count(2)))
            target = first.parent / f"repeat-{number}" / first.name
        target.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(target)
    return bool(repeat_counters)
