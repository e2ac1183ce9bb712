"""The record of which outputs coil2coil wrote from which inputs, kept in a hidden folder beside the outputs.

It holds hashes, and no name, path or source UID. There is one small file for each DICOM series or other image, so a job
reads only its own, and jobs that run side by side, even on several machines, do not write to the same file. A file is
only ever appended to, with one JSON object on each line. Each line states a fact that stays true, so their order does
not matter, and a lost line can only make coil2coil take one of its own outputs for someone else's.

The fields of the structs here are the stored keys, so they cannot be renamed.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from coil2coil.hashing import digest
from coil2coil.study.outcome import SeriesOutcome, Status

RECORD_FOLDER = ".coil2coil"
HASH_DIGITS = 24
CHUNK_BYTES = 2**18
TIME_RESOLUTION_NS = 2 * 10**9
"""FAT keeps times to two seconds, the coarsest of the file systems in use."""


class FileState(NamedTuple):
    """What the file system says of a file. Any change to the file changes one of these."""

    size: int
    modified_ns: int
    changed_ns: int  # Unlike the time of modification, this cannot be set by a program.


class Origin(msgspec.Struct, frozen=True):
    """Everything that an output is made from, as hashes."""

    source: tuple[str, ...]  # each name by which its source is known
    settings: str
    pixels: str  # of all that decides its pixels, which includes the other files of its series
    shares: tuple[str, ...]  # one for each part that its own source adds to that: voxels, phase and noise scan
    header: str  # of all else that it takes from its source


class Line(msgspec.Struct, frozen=True, tag_field="kind", kw_only=True):
    """One line of the record. A later release may add kinds and versions, which this one ignores."""

    version: int = 1


class Written(Line, frozen=True, tag="written"):
    """States that a file of this name and content, both hashed, was made from this origin."""

    name: str
    content: str
    origin: Origin


class Denoised(Line, frozen=True, tag="denoised"):
    """States what was measured while these pixels were made, since a run that finds them done cannot measure it."""

    settings: str
    pixels: str
    outcome: SeriesOutcome


class FileResult(msgspec.Struct, frozen=True, array_like=True):
    """What became of one file, without its path. It is stored as a list of these fields."""

    status: Status
    reason: str | None
    output_uid: str | None


class Finished(Line, frozen=True, tag="finished"):
    """States that a job was finished while its inputs and outputs had the sizes and times hashed in `state`."""

    state: str
    files: tuple[FileResult, ...]
    series: tuple[SeriesOutcome, ...]


_DECODER = msgspec.json.Decoder(Written | Denoised | Finished)


@dataclass
class Record:
    """One file of the record, with the lines that have been read from it so far."""

    path: Path
    written: dict[str, list[Written]] = field(default_factory=lambda: defaultdict(list))  # by name
    denoised: dict[tuple[str, str], SeriesOutcome] = field(default_factory=dict)  # by settings and pixels
    finished: dict[str, Finished] = field(default_factory=dict)  # by state
    _n_bytes_read: int = 0

    def refresh(self) -> None:
        """Take in the lines that have been added since the last call, by this process or another."""
        try:
            with self.path.open("rb") as stream:
                stream.seek(self._n_bytes_read)
                whole_lines = stream.read().rpartition(b"\n")[0]
        except (FileNotFoundError, NotADirectoryError):
            return
        self._n_bytes_read += len(whole_lines)
        for text in whole_lines.split(b"\n"):
            with suppress(msgspec.DecodeError, UnicodeError):  # cut off by a full disk, or of a later release
                self._add(_DECODER.decode(text))

    def append(self, line: Line) -> None:
        """Add a line to the file. It also starts with a line break, in case the line before it was cut off."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as stream:
            stream.write(b"\n%b\n" % msgspec.json.encode(line))

    def _add(self, line: Written | Denoised | Finished) -> None:
        match line:
            case Written(version=1):
                self.written[line.name].append(line)
            case Denoised(version=1):
                self.denoised[line.settings, line.pixels] = line.outcome
            case Finished(version=1):
                self.finished[line.state] = line


class Records:
    """The files of the record that one job has opened."""

    def __init__(self) -> None:
        self._opened: dict[tuple[Path, str], Record] = {}

    def of(self, output: Path, key: str) -> Record:
        """Return the record of the series or image whose hash is `key`, in the folder of `output`.

        The file's own name is hidden too, for programs that search all folders and skip only hidden files.
        """
        if (output.parent, key) not in self._opened:
            record = Record(output.parent / RECORD_FOLDER / f".{key}")
            self._opened[output.parent, key] = record
            record.refresh()
        return self._opened[output.parent, key]


def short_digest(**fields: object) -> str:
    """Return the first `HASH_DIGITS` digits of the hash of named plain values."""
    return digest(**fields)[:HASH_DIGITS]


def content_hash(content: Path | bytes | BinaryIO) -> str:
    """Return the first `HASH_DIGITS` digits of the SHA-256 of a file, of bytes, or of the rest of a stream."""
    if isinstance(content, Path):
        with content.open("rb") as stream:
            return content_hash(stream)
    found = hashlib.sha256()
    for chunk in [content] if isinstance(content, bytes) else iter(partial(content.read, CHUNK_BYTES), b""):
        found.update(chunk)
    return found.hexdigest()[:HASH_DIGITS]


def file_state(path: Path) -> FileState | None:
    """Return a file's size and times, or None if it cannot be found."""
    try:
        status = path.stat()
    except OSError:
        return None
    return FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def input_stamp(paths: Iterable[Path]) -> str | None:
    """Return a hash that changes whenever one of these files does. It must be taken before they are read.

    Returns:
        None if a file changed so recently that it could change again and keep its times, which git calls "racily
        clean".
    """
    states = {str(path.absolute()): file_state(path) for path in paths}
    latest = max((max(state.modified_ns, state.changed_ns) for state in states.values() if state), default=0)
    return short_digest(states=states) if time.time_ns() - latest > TIME_RESOLUTION_NS else None
