"""Finding the files under a folder."""

import re
import zlib
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from os.path import realpath
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.formats.names import DICOM_ENDINGS, GZIP, is_dicom, is_volume_file
from coil2coil.formats.volume_file import open_file
from coil2coil.privacy import readings
from coil2coil.raw.readers import data_file
from coil2coil.study.record import RECORD_FOLDER

PATIENT_IN_HEADER = rb"(?im)^(?:\.\s+)?patient[ _']*s?[ _]?(?:name|id|birth_?date)\s*(?::=|[:=])(.*)$"
PATIENT_IN_MRTRIX_HEADER = rb"(?m)^comments: (.*?) \((.*?)\) \[MR\]"
MAX_HEADER_BYTES = 2**16
ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".7z", ".rar")


def walk(tops: Iterable[Path]) -> list[Path]:
    """Every file, in order. A folder counts once, under its own name if it has one, however many links lead to it.

    A folder that is hidden or closed is given as it is, but for the record that an earlier run left.
    """
    found, seen, folders = [], set(), deque(tops)
    while folders:
        if (real := realpath(folder := folders.popleft())) in seen:
            continue
        seen.add(real)
        try:
            children = sorted(folder.iterdir())
        except OSError:
            found.append(folder)
            continue
        for path in children:
            if path.name == RECORD_FOLDER:
                continue
            if not path.is_dir() or path.name.startswith("."):
                found.append(path)
            elif path.is_symlink():
                folders.append(path)
            else:
                folders.appendleft(path)
    return sorted(found)


def is_ours(path: Path) -> bool | None:
    """Whether an image's header says that coil2coil wrote it. None if it is no readable image."""
    try:
        if not path.is_file():
            return None
        if is_volume_file(path):
            return open_file(path).is_ours
        if not is_dicom(path):
            return None
        from coil2coil.formats.dicom import kinds, reading

        with reading.tolerant():
            return kinds.is_ours(reading.read(path, pixels=False))
    except (InputError, OSError):
        return None


def named_in(path: Path) -> set[str]:
    """What the text header of a PAR, NRRD, MetaImage or MRtrix file says of the patient."""
    with path.open("rb") as stream:
        start = stream.read(MAX_HEADER_BYTES)
    if start.startswith(GZIP):
        with suppress(zlib.error):
            start = zlib.decompressobj(wbits=31).decompress(start, MAX_HEADER_BYTES)
    values = [*re.findall(PATIENT_IN_HEADER, start), *chain(*re.findall(PATIENT_IN_MRTRIX_HEADER, start))]
    return {text for value in values for text in readings(value.strip())}


def reason_to_pass_over(path: Path) -> str | None:
    """Why a path is not worth opening."""
    if path.name.startswith("._") or (path.name.startswith(".") and (path.is_dir() or path.suffix == ".partial")):
        return "hidden"
    if path.is_dir():
        raise InputError("the folder cannot be read; check its permissions")
    if not path.exists():
        raise InputError("a link to a file that is missing; fetch the file")
    return None if path.is_file() else "not a regular file"


def reason_for_other(path: Path) -> str:
    """Why a file of no known format is skipped. One that should have been DICOM is an error."""
    name = path.name.lower()
    if name.endswith(DICOM_ENDINGS):
        raise InputError(f"{'not a DICOM file' if path.stat().st_size else 'the file is empty'}; export it again")
    if data_file(path) != path:
        return "the header of a cfl file"
    if name.endswith((".img", ".rec")):
        return "image data whose header file is missing"
    if name.endswith(".zip"):
        return "an archive; give it as an input of its own, or unpack it"
    if name.endswith(ARCHIVES):
        return "an archive; unpack it first"
    return "not an image or raw data" if path.stat().st_size else "an empty file"
