"""The files that a volume file's reader opens, found without importing that reader."""

import os
import re
from itertools import islice
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.formats import names

MAX_HEADER_BYTES = 2**22
MAX_DATA_FILES = 2**16
_NRRD_FIELD = re.compile(rb"(?im)^data ?file: *(.*)")
_METAIMAGE_FIELD = re.compile(rb"(?im)^\s*ElementDataFile *[=:] *(.*)")
_DATA_FIELDS = {".nrrd": _NRRD_FIELD, ".nhdr": _NRRD_FIELD, ".mha": _METAIMAGE_FIELD, ".mhd": _METAIMAGE_FIELD}
_NUMBERED = re.compile(r"([^%]*%0?\d?[di][^%\s]*) +(-?\d{1,9}) +(-?\d{1,9})(?: +(-?[1-9]\d{0,8}))?(?: +\d)?")


def source_files(path: Path) -> list[Path]:
    """`path`, then every other file that holds its voxels or its geometry. Sidecars are not among them.

    An output's files follow from its name (`names.parts`), but a detached header may name any data file. Any path may
    be given: one that is missing, damaged or of another format stands for itself. A listed file need not exist.
    """
    ending = path.suffix.lower()
    if ending in _DATA_FIELDS:
        return [path, *_named_in_header(path, _DATA_FIELDS[ending])]
    orientation = path.with_suffix(".MAT" if path.suffix.isupper() else ".mat") if ending == ".hdr" else None
    return names.parts(path) + ([orientation] if orientation and orientation.is_file() else [])


def check_data_files(header: Path) -> None:
    """Refuse a header whose data are missing, or lie outside its folder, where they could be any file of the user's."""
    folder = os.path.normpath(header.absolute().parent)
    for path in source_files(header)[1:]:
        if not Path(os.path.normpath(path.absolute())).is_relative_to(folder):
            raise InputError("its data lie in another folder; put the header and its data side by side")
        if not path.is_file():
            raise InputError("the data file that its header names is missing; put the header and its data side by side")


def _named_in_header(header: Path, field: re.Pattern[bytes]) -> list[Path]:
    """NRRD and MetaImage share three forms: one name, a numbered pattern with its range, and LIST before the names."""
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
        first, last, step = int(numbered[2]), int(numbered[3]), int(numbered[4] or 1)
        numbers = range(first, last + (1 if step > 0 else -1), step)
        listed = [numbered[1] % number for number in islice(numbers, MAX_DATA_FILES)]
    else:
        listed = [value]
    return [header.parent / name for name in listed[:MAX_DATA_FILES]]


def _file_name(text: bytes) -> str:
    """As this system spells it, wherever the header was written."""
    return text.decode("utf-8", "surrogateescape").replace("\0", "").replace("\\", "/").strip()[:255]
