"""The record of what coil2coil wrote from what, in a hidden folder beside the outputs.

It holds hashes, and no name, path or source UID. There is one small file for each DICOM series or other image, so a
job reads only its own, and jobs that run side by side, even on several machines, do not write to the same file. A file
is only ever appended to, one JSON object to a line. Each line states a fact that stays true, so their order does not
matter, and a line that is lost can only make coil2coil take one of its own outputs for someone else's.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from coil2coil.identity import digest
from coil2coil.study.outcome import SeriesOutcome, Status

RECORD_FOLDER = ".coil2coil"
HASH_DIGITS = 24
CHUNK_BYTES = 2**18
TIME_RESOLUTION_NS = 2 * 10**9
"""FAT keeps times to two seconds, the coarsest of the file systems in use."""


class Origin(msgspec.Struct, frozen=True):
    """All that an output is made from, as hashes."""

    source: tuple[str, ...]  # each name by which its source is known
    settings: str
    pixels: str  # of all that decides its pixels, which includes the other files of its series
    shares: tuple[str, ...]  # what its own source adds to that: its voxels, its phase and its noise scan
    header: str  # of all else that it takes from its source


class Line(msgspec.Struct, frozen=True, tag_field="kind", kw_only=True):
    """A later release may add kinds and versions, which this one passes over."""

    version: int = 1


class Written(Line, frozen=True, tag="written"):
    """A file of this name and content was made from this origin. It is noted before the file gets its name."""

    name: str
    content: str
    origin: Origin


class Denoised(Line, frozen=True, tag="denoised"):
    """What was measured while these pixels were made, which a run that finds them done cannot measure again."""

    settings: str
    pixels: str
    outcome: SeriesOutcome


class FileResult(msgspec.Struct, frozen=True, array_like=True):
    status: Status
    reason: str | None
    output_uid: str | None


class Finished(Line, frozen=True, tag="finished"):
    """A job had nothing left to do while its inputs and outputs had the sizes and times that `state` is a hash of."""

    state: str
    files: tuple[FileResult, ...]
    series: tuple[SeriesOutcome, ...]


_DECODER = msgspec.json.Decoder(Written | Denoised | Finished)


@dataclass
class Record:
    """One file of the record."""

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
                self._take(_DECODER.decode(text))

    def append(self, line: Line) -> None:
        """A line starts with a line break too, so that one that was cut off does not spoil the next."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as stream:
            stream.write(b"\n%b\n" % msgspec.json.encode(line))

    def _take(self, line: Written | Denoised | Finished) -> None:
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
        """The record in the folder of `output` of the series or image that `key` is a hash of.

        Its own name is hidden too, for programs that search folders and pass over only hidden files.
        """
        if (output.parent, key) not in self._opened:
            self._opened[output.parent, key] = record = Record(output.parent / RECORD_FOLDER / f".{key}")
            record.refresh()
        return self._opened[output.parent, key]


def short_digest(**fields: object) -> str:
    return digest(**fields)[:HASH_DIGITS]


def content_hash(content: Path | bytes | BinaryIO) -> str:
    if isinstance(content, Path):
        with content.open("rb") as stream:
            return content_hash(stream)
    found = hashlib.sha256()
    for chunk in [content] if isinstance(content, bytes) else iter(partial(content.read, CHUNK_BYTES), b""):
        found.update(chunk)
    return found.hexdigest()[:HASH_DIGITS]


def file_state(path: Path) -> tuple[int, int, int] | None:
    """Its size and the times of its last modification and change, of which no program can set the last."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def input_stamp(paths: Iterable[Path]) -> str | None:
    """A hash that changes whenever one of these files does. It must be taken before they are read.

    None if a file changed so lately that it could change again and keep its times, which git calls "racily clean".
    """
    states = {str(path.absolute()): file_state(path) for path in paths}
    latest = max((max(state[1:]) for state in states.values() if state), default=0)
    return short_digest(states=states) if time.time_ns() - latest > TIME_RESOLUTION_NS else None
