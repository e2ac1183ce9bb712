"""An index of a finished run, by which the same command knows that its DICOM files are done without reading them.

A job can tell from sizes and times that it is done, but finding the jobs takes every header. So a run that finishes all
its DICOM jobs writes down what became of each file. The same command trusts that index while no input and no output has
changed its size or its times, as git trusts its own. The index holds no identifier, and knows a file by its position in
the run. What the summary says of a series is read again, from one representative of all the files whose headers agree
on the series and the patient.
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
    """What a run must read of each DICOM file even if all are done."""

    HEADER = auto()  # so the index is not used
    UID = auto()  # for the JSON summary
    NOTHING = auto()


class _IndexedFile(msgspec.Struct, frozen=True, array_like=True):
    """One DICOM file in the index, stored as a list of these fields."""

    position: int  # among the run's entries
    representative: int  # the position of the first file whose header says the same of the series and the patient
    result: FileResult


class _StoredIndex(msgspec.Struct, frozen=True):
    """The content of an index file."""

    version: int
    inputs: str  # `RunIndex.inputs`
    outputs: str  # the `outputs_stamp` of the files' entries
    files: tuple[_IndexedFile, ...]
    series: dict[int, SeriesOutcome]


@dataclass(frozen=True)
class Recalled:
    """What became of a run's DICOM files, each by its path."""

    representatives: Mapping[Path, Path]
    results: Mapping[Path, FileResult]
    series: Mapping[int, SeriesOutcome]


NOTHING_RECALLED = Recalled({}, {}, {})


@dataclass(frozen=True)
class RunIndex:
    """The index file of one command, and the state of that command's inputs before any of them was read."""

    path: Path
    entries: Sequence[Entry]
    inputs: str  # a hash of the inputs' names, sizes and times, and of the options

    @classmethod
    def of(cls, output: Path, command: str, entries: Sequence[Entry], choices: str) -> "RunIndex | None":
        """Locate a command's index, or return None if an input has changed too recently for its times to be trusted.

        Args:
            command: As in `Plan`.
            choices: A hash of the options.
        """
        stamp = input_stamp(entry.source for entry in entries)
        if not stamp:
            return None
        path = output / RECORD_FOLDER / f".run-{short_digest(command=command)}"
        inputs = short_digest(stamp=stamp, order=[entry.name for entry in entries], choices=choices)
        return cls(path, entries, inputs)

    def recall(self) -> Recalled:
        """Read the index. Nothing is recalled if it is missing or damaged, or if any input or output has changed."""
        try:
            stored = msgspec.json.decode(self.path.read_bytes(), type=_StoredIndex)
        except (OSError, msgspec.DecodeError, UnicodeError):
            return NOTHING_RECALLED
        if (stored.version, stored.inputs) != (VERSION, self.inputs):
            return NOTHING_RECALLED
        if stored.outputs != outputs_stamp(self.entries[file.position] for file in stored.files):
            return NOTHING_RECALLED
        paths = [entry.source for entry in self.entries]
        representatives = {paths[file.position]: paths[file.representative] for file in stored.files}
        results = {paths[file.position]: file.result for file in stored.files}
        return Recalled(representatives, results, stored.series)

    def write(self, outcome: Outcome, representatives: Mapping[Path, Path], outputs: str) -> None:
        """Write the index if that is possible. It only saves time, so a failure is ignored.

        Args:
            outputs: The `outputs_stamp` of the outcome's entries, taken before they were found to be done.
        """
        positions = {entry.source: position for position, entry in enumerate(self.entries)}

        def indexed(file: FileOutcome) -> _IndexedFile:
            path = file.entry.source
            result = FileResult(file.status, file.reason, file.output_uid)
            return _IndexedFile(positions[path], positions[representatives[path]], result)

        stored = _StoredIndex(VERSION, self.inputs, outputs, tuple(map(indexed, outcome.files)), dict(outcome.series))
        with suppress(OSError), atomic_write(self.path) as stream:
            stream.write(msgspec.json.encode(stored))


def outputs_stamp(entries: Iterable[Entry]) -> str:
    """Return a hash of the sizes and times of the entries' outputs."""
    return short_digest(states=[file_state(path) for entry in entries for path in entry.outputs.values()])
