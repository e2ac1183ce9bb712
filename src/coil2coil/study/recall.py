"""Knowing that a study's DICOM files are all done, without reading all their headers again.

A job can tell from sizes and times that it is done, but it takes every header to find the jobs. So a run that leaves
every DICOM job done notes what became of each file. The same command trusts that note while no input and no output has
changed its size or its times, as git trusts its index. The note holds no identifier, and knows a file by its place in
the run. What the summary says of a series is read again, from one file for all whose headers say the same.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import msgspec

from coil2coil.files import atomic_write
from coil2coil.study.outcome import Entry, FileOutcome, Outcome, SeriesOutcome
from coil2coil.study.record import RECORD_FOLDER, FileResult, file_state, input_stamp, short_digest

VERSION = 1


class Reread(Enum):
    """What a run reads of each DICOM file even where all are done."""

    HEADER = auto()
    UID = auto()
    NOTHING = auto()


class _File(msgspec.Struct, frozen=True, array_like=True):
    place: int
    exemplar: int  # the place of the first file whose header says the same of the series and the patient
    result: FileResult


class _Note(msgspec.Struct, frozen=True):
    version: int
    inputs: str
    outputs: str
    files: tuple[_File, ...]
    series: dict[int, SeriesOutcome]


@dataclass(frozen=True)
class Recalled:
    """What became of a run's DICOM files, each by its path."""

    exemplars: Mapping[Path, Path]
    results: Mapping[Path, FileResult]
    series: Mapping[int, SeriesOutcome]


NOTHING_RECALLED = Recalled({}, {}, {})


@dataclass(frozen=True)
class Memo:
    """The place of one command's note, and the state of its inputs before any of them was read."""

    path: Path
    entries: Sequence[Entry]
    inputs: str

    @classmethod
    def of(cls, output: Path, command: str, entries: Sequence[Entry], choices: str) -> "Memo | None":
        """None if an input has changed too lately for its times to be trusted. `choices` is a hash of the options."""
        if not (stamp := input_stamp(entry.source for entry in entries)):
            return None
        path = output / RECORD_FOLDER / f".run-{short_digest(command=command)}"
        inputs = short_digest(stamp=stamp, order=[entry.name for entry in entries], choices=choices)
        return cls(path, entries, inputs)

    def recall(self) -> Recalled:
        try:
            note = msgspec.json.decode(self.path.read_bytes(), type=_Note)
        except (OSError, msgspec.DecodeError, UnicodeError):
            return NOTHING_RECALLED
        if (note.version, note.inputs) != (VERSION, self.inputs):
            return NOTHING_RECALLED
        if note.outputs != outputs_stamp(self.entries[file.place] for file in note.files):
            return NOTHING_RECALLED
        paths = [entry.source for entry in self.entries]
        exemplars = {paths[file.place]: paths[file.exemplar] for file in note.files}
        return Recalled(exemplars, {paths[file.place]: file.result for file in note.files}, note.series)

    def write(self, outcome: Outcome, exemplars: Mapping[Path, Path], outputs: str) -> None:
        """`outputs` is the `outputs_stamp` of the outcome's entries, taken before they were found to be done."""
        places = {entry.source: place for place, entry in enumerate(self.entries)}

        def noted(file: FileOutcome) -> _File:
            path = file.entry.source
            return _File(places[path], places[exemplars[path]], FileResult(file.status, file.reason, file.output_uid))

        note = _Note(VERSION, self.inputs, outputs, tuple(map(noted, outcome.files)), dict(outcome.series))
        with suppress(OSError), atomic_write(self.path) as stream:  # it only saves time
            stream.write(msgspec.json.encode(note))


def outputs_stamp(entries: Iterable[Entry]) -> str:
    return short_digest(states=[file_state(path) for entry in entries for path in entry.outputs.values()])
