"""Listing a run's files, and the quick checks on each: whether to open it, and whether coil2coil wrote it."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from coil2coil import files
from coil2coil.errors import InputError
from coil2coil.formats.file_types import DICOM_ENDINGS, is_dicom, is_volume_file, read_start
from coil2coil.formats.volumes.data_files import source_files
from coil2coil.formats.volumes.volume_file import open_file
from coil2coil.privacy import possible_decodings
from coil2coil.raw.readers import data_file
from coil2coil.study.record import RECORD_FOLDER

PATIENT_IN_HEADER = rb"(?im)^(?:\.\s+)?patient[ _']*s?[ _]?(?:name|id|birth_?date)\s*(?::=|[:=])(.*)$"
PATIENT_IN_MRTRIX_HEADER = rb"(?m)^comments: (.*?) \((.*?)\) \[MR\]"
MAX_HEADER_BYTES = 2**16
ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".7z", ".rar")


def walk(tops: Iterable[Path]) -> list[Path]:
    """List the files below some folders as `files.walk` does, without the record that an earlier run left."""
    return files.walk(tops, ignored_names=[RECORD_FOLDER])


def files_at(path: Path) -> list[Path]:
    """List the files below a folder or, for one image, its header and its data files."""
    return walk([path]) if path.is_dir() else source_files(path)


def is_ours(path: Path) -> bool | None:
    """Return whether an image's header says that coil2coil wrote it, or None if the file is not a readable image."""
    try:
        if not path.is_file():
            return None
        if is_volume_file(path):
            return open_file(path).is_ours
        if not is_dicom(path):
            return None
        from coil2coil.formats.dicom import classification, reading

        with reading.reporting_damage():
            return classification.is_ours(reading.read(path, pixels=False))
    except (InputError, OSError):
        return None


def identifiers_in_text_header(path: Path) -> set[str]:
    """Return the patient's name, ID and birth date from the text header of a PAR, NRRD, MetaImage or MRtrix file."""
    start = read_start(path, MAX_HEADER_BYTES)
    values = [*re.findall(PATIENT_IN_HEADER, start), *chain(*re.findall(PATIENT_IN_MRTRIX_HEADER, start))]
    return {text for value in values for text in possible_decodings(value.strip())}


def reason_not_to_open(path: Path) -> str | None:
    """Return why a path is skipped without being opened, or None if it is an ordinary file.

    Raises:
        InputError: For an unreadable folder or a broken link, either of which may hide images.
    """
    if path.name.startswith("._") or (path.name.startswith(".") and (path.is_dir() or path.suffix == ".partial")):
        return "hidden"
    if path.is_dir():
        raise InputError("the folder cannot be read; check its permissions")
    if not path.exists():
        raise InputError("a link to a file that is missing; fetch the file")
    return None if path.is_file() else "not a regular file"


def reason_for_unknown_format(path: Path) -> str:
    """Return why a file of no known format is skipped.

    Raises:
        InputError: If its name says that it should have been a DICOM file.
    """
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
