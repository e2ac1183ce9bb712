"""Listing the files that make up a volume, such as a detached header and its data, without importing a reader."""

import os
import re
from itertools import islice
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.formats import file_types

MAX_HEADER_BYTES = 2**22
MAX_DATA_FILES = 2**16
MAX_NAME_LENGTH = 255
_NRRD_FIELD = re.compile(rb"(?im)^data ?file: *(.*)")
_METAIMAGE_FIELD = re.compile(rb"(?im)^\s*ElementDataFile *[=:] *(.*)")
_DATA_FIELDS = {".nrrd": _NRRD_FIELD, ".nhdr": _NRRD_FIELD, ".mha": _METAIMAGE_FIELD, ".mhd": _METAIMAGE_FIELD}
_NUMBERED = re.compile(
    r"(?P<pattern>[^%]*%0?\d?[di][^%\s]*) +(?P<first>-?\d{1,9}) +(?P<last>-?\d{1,9})"
    r"(?: +(?P<step>-?[1-9]\d{0,8}))?(?: +\d)?"
)
"""A series of data files, such as "slice%03d.raw 1 60 1". A last digit may give the dimension of each."""


def source_files(path: Path) -> list[Path]:
    """List `path`, and then every other file that holds its voxels or its geometry. Sidecars are not among them.

    An output's files follow from its name (`file_types.parts`), but a detached header may name any data file.
    Any path may be given: one that is missing, damaged or of another format stands for itself. A listed file
    need not exist.
    """
    ending = path.suffix.lower()
    if ending in _DATA_FIELDS:
        return [path, *_named_in_header(path, _DATA_FIELDS[ending])]
    files = file_types.parts(path)
    if ending == ".hdr" and (spm_matrix := file_types.with_ending(path, ".mat")).is_file():
        files.append(spm_matrix)
    return files


def check_data_files(header: Path) -> None:
    """Refuse a header whose data are missing, or lie outside its folder, where they could be any file of the user's."""
    folder = os.path.normpath(header.absolute().parent)
    for path in source_files(header)[1:]:
        if not Path(os.path.normpath(path.absolute())).is_relative_to(folder):
            raise InputError("its data lie in another folder; put the header and its data side by side")
        if not path.is_file():
            raise InputError("the data file that its header names is missing; put the header and its data side by side")


def _named_in_header(header: Path, field: re.Pattern[bytes]) -> list[Path]:
    """List the data files that a NRRD or MetaImage header names in `field`.

    Both formats allow three forms: one name, a numbered pattern with its range, and LIST followed by a name on each
    line.
    """
    if not (header.is_file() and os.access(header, os.R_OK)):
        return []
    with header.open("rb") as stream:
        text = stream.read(MAX_HEADER_BYTES)
    if field is _NRRD_FIELD:
        text = re.split(rb"\r?\n\r?\n", text, maxsplit=1)[0]  # attached data follow an empty line
    match = field.search(text)
    value = _file_name(match[1]) if match else ""
    if not match or value.upper() in ("", "LOCAL"):
        return []
    if re.fullmatch(r"LIST( +\w+)?", value):
        listed = [_file_name(line) for line in text[match.end() :].splitlines() if line.strip()]
    elif numbered := _NUMBERED.fullmatch(value):
        first, last, step = int(numbered["first"]), int(numbered["last"]), int(numbered["step"] or 1)
        numbers = range(first, last + (1 if step > 0 else -1), step)
        listed = [numbered["pattern"] % number for number in islice(numbers, MAX_DATA_FILES)]
    else:
        listed = [value]
    return [header.parent / name for name in listed[:MAX_DATA_FILES]]


def _file_name(text: bytes) -> str:
    """Decode a file name from a header, which may have been written on Windows."""
    return text.decode("utf-8", "surrogateescape").replace("\0", "").replace("\\", "/").strip()[:MAX_NAME_LENGTH]
