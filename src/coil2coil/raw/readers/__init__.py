"""Choosing the reader for a file. A new format is one module with a `read(path, layout) -> Scan`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from coil2coil.errors import InputError, Skip, parsing
from coil2coil.formats.volumes import paravision
from coil2coil.privacy import possible_decodings, scrubber
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import unsupported_formats

if TYPE_CHECKING:
    from coil2coil.raw.scan import Scan

_DICOM_PREAMBLE_BYTES = 128
_READERS = {
    ".dat": "twix",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".mrd": "hdf5",
    ".ismrmrd": "hdf5",
    ".cfl": "cfl",
    ".npy": "array_files",
    ".npz": "array_files",
    ".mat": "array_files",
}


def is_raw(path: Path) -> bool:
    """Tell whether the name is that of a raw file, even of one that must first be converted. DICOM is never raw."""
    if path.is_dir() or not (_reader(path) or unsupported_formats.by_name(path)):
        return False
    if not (path.is_file() and os.access(path, os.R_OK)):
        return True
    with path.open("rb") as stream:
        stream.seek(_DICOM_PREAMBLE_BYTES)
        return stream.read(4) != b"DICM"


def data_file(path: Path) -> Path:
    """Return the .cfl file for a BART scan that was named by its .hdr file or its stem, and any other path as it is."""
    cfl = path.with_suffix(".cfl") if path.suffix == ".hdr" else Path(f"{path}.cfl")
    return cfl if (path.suffix == ".hdr" or not path.exists()) and cfl.is_file() else path


def read_scan(path: Path | str, layout: Layout | None = None) -> "Scan":
    """Open a raw file. Skip means that it holds no raw data.

    Wrap the work in `errors_naming_file(path)` to say which file.
    """
    path = data_file(Path(path))
    if not path.is_file():
        raise InputError("is a folder; name one raw file" if path.is_dir() else "no such file; check the path")
    if path.stat().st_size == 0:
        raise Skip("the file is empty; copy it again, unless its scan was never run")
    from coil2coil.raw.scan import DAMAGED

    with parsing(DAMAGED):
        if other_format := unsupported_formats.by_name(path) or unsupported_formats.by_content(path):
            raise Skip(other_format)
    reader = _reader(path)
    if reader is None:
        raise InputError(f"not a multi-coil raw file; give one of {', '.join(_READERS)}, or Bruker's fid")
    module = _module(reader)
    with parsing(DAMAGED):
        return module.read(path, layout or Layout())


def identifiers(path: Path) -> set[str]:
    """Search a twix, ISMRMRD or Bruker header for what identifies the patient. It works on a damaged file too."""
    with suppress(OSError):
        if paravision.is_paravision(path) or _reader(path) in ("twix", "hdf5"):
            module = paravision if paravision.is_paravision(path) else _module(_READERS[path.suffix.lower()])
            return {text for value in module.patient_fields(path) for text in possible_decodings(value)}
    return set()


def path_without_identifiers(path: Path, *, name_only: bool = False) -> str:
    """Spell the path for a message, without the patient's identifiers, since raw files are often named after them."""
    return scrubber(identifiers(path))(path.name if name_only else str(path))


@contextmanager
def errors_naming_file(path: Path) -> Iterator[None]:
    """Put the file's name before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path_without_identifiers(path)}: {error}") from error


def _reader(path: Path) -> str | None:
    return "bruker" if path.name in paravision.RAW_NAMES else _READERS.get(path.suffix.lower())


def _module(reader: str) -> ModuleType:
    return import_module(f"{__name__}.{reader}")
