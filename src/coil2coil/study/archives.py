"""A zipped study as a folder, for as long as a run needs it."""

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

MOST_ZIPPED_FILES = 10**6
MOST_ZIPPED_BYTES = 2**37


@contextmanager
def unpacked(path: Path) -> Iterator[Source]:
    """A zip archive's content, in a private folder that goes when the block ends. Any other path stands for itself."""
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
    size = sum(member.file_size for member in archive.infolist())
    if len(archive.infolist()) > MOST_ZIPPED_FILES or size > MOST_ZIPPED_BYTES:
        raise InputError("the archive is over the limit of a million files or 128 GiB; unpack it yourself")
    if size > shutil.disk_usage(folder).free:
        raise InputError("the temporary folder has no room for the archive's files; unpack it yourself")


def _extract(archive: zipfile.ZipFile, top: Path, staging: Path) -> bool:
    """Unpack every file, and say whether a name stood more than once.

    A zip may hold one name twice, and so may the file system see it where case does not count. The second file of a
    name goes into a folder `repeat-2` beside the first, and so on, which keeps each image with its own sidecars.
    """
    numbers: dict[Path, Iterator[int]] = {}
    for member in archive.infolist():
        if member.is_dir():
            continue
        staged = Path(archive.extract(member, staging))  # zipfile makes the name safe
        first = target = top / staged.relative_to(staging)
        while target.exists():
            target = first.parent / f"repeat-{next(numbers.setdefault(first, count(2)))}" / first.name
        target.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(target)
    return bool(numbers)
