"""The types that describe a run's files and series, and what became of each."""

import errno
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from coil2coil.errors import InputError, Skip
from coil2coil.series.series import Product
from coil2coil.study.measures import Measures

FILE_ERRORS = (InputError, OSError, MemoryError)
"""The errors that make one input fail while the run goes on with the others."""
OUTPUT_EXISTS = "another file is at the output's place; use `overwrite=True` to replace it, or choose another output"


class Status(StrEnum):
    """What became of a file. The values stand in the JSON summary and in the record."""

    DENOISED = "denoised"
    ALREADY_DONE = "already_done"
    WOULD_DENOISE = "would_denoise"
    SKIPPED = "skipped"
    FAILED = "failed"


class Note(StrEnum):
    """What a user should know about how a series was denoised. A value is the sentence that they read."""

    SERIES_OF_VOLUMES = "a series of volumes: its noise statistics change, so run no other denoiser after this one"
    TOGETHER = "its volumes were denoised together; `separately=True` keeps them apart"
    NOT_THOROUGH = "`thorough=True` changed nothing, since it is no single isotropic volume"
    PHASE_USED = "denoised as complex data, with its phase"
    PHASE_LEFT_OUT = "its phase was left out, since that could not be matched or scaled with certainty"
    PHASE_NOT_USED = "its phase was not used, since that would remove the floor"
    BELOW_NOISE_LEVEL = "its output is fainter than the noise level; if you gave that level, check its units"
    NOISE_SCAN_USED = "its noise level was measured in the run's noRF scan"
    NOISE_SCAN_LEFT_OUT = "its noRF scan was left out"
    FRAMES_PASSED_THROUGH = "frames that are not magnitude images were passed through unchanged"
    SOURCES_LOST = "it was denoised with files that this run lacks, so its outputs stay; `overwrite=True` renews them"
    WRITTEN_BESIDE = "another image has its output's name, so the output was written beside that"
    NO_ORIENTATION = "the output has no orientation: the raw file gives none"
    NOISE_ESTIMATED = "its noise map is the network's estimate, since the coils do not tell the noise"


class Caution(StrEnum):
    """What a user must be warned of although nothing failed. A value is the sentence that they read."""

    STALE_OUTPUT = "it is now skipped, but a denoised file is at its output's place; if made from it, that is stale"
    NOT_JOINED = "no other image of its session shares its grid, so `together=True` joins it with none"


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One input file, and where its outputs go."""

    source: Path
    name: str  # as the summary gives it
    outputs: Mapping[Product, Path]
    copy: Path  # where it goes in a complete copy, if it is not denoised
    address: str  # its full path, or for a member of an archive the archive's path and its own within that
    series: int | None = None  # the `SeriesInfo.id`, if it is an image
    source_uid: str | None = None

    @property
    def target(self) -> Path:
        """The path of the denoised image."""
        return self.outputs[Product.DENOISED]


@dataclass(frozen=True)
class SeriesInfo:
    """What the headers say of a DICOM series or a volume file."""

    id: int  # its place in the run, from 1
    name: str  # what to call it without using a file's name
    number: int | None = None
    description: str = ""
    source_uid: str | None = None
    is_phase: bool = False
    may_be_shown: bool = True  # false where the pixels hold burned-in text


@dataclass(frozen=True, slots=True)
class FileOutcome:
    """What became of one input file."""

    entry: Entry
    status: Status
    reason: str | None = None  # for the user to read; nothing is decided by it
    output_uid: str | None = None
    is_copied: bool = False
    is_disk_full: bool = False

    @classmethod
    def from_error(cls, entry: Entry, error: Exception) -> "FileOutcome":
        """Make the outcome for one of `FILE_ERRORS`: a `Skip` skips the file, and any other fails it."""
        status = Status.SKIPPED if isinstance(error, Skip) else Status.FAILED
        return cls(entry, status, error_message(error), is_disk_full=is_disk_full(error))

    @property
    def has_output(self) -> bool:
        return self.status in (Status.DENOISED, Status.ALREADY_DONE)


@dataclass(frozen=True)
class SeriesOutcome:
    """What a job found out about a series. The record stores these fields, so they hold no identifier."""

    notes: tuple[str, ...] = ()
    n_not_finite: int = 0  # the number of NaN and infinite voxels
    measures: Measures | None = None
    output_uid: str | None = None
    shape: tuple[int, ...] = ()  # of a volume file


class FileCaution(NamedTuple):
    """A warning about one input file."""

    entry: Entry
    caution: Caution


@dataclass(frozen=True)
class Outcome:
    """What a job or a whole run did."""

    files: tuple[FileOutcome, ...]
    series: Mapping[int, SeriesOutcome]  # by `SeriesInfo.id`
    cautions: tuple[FileCaution, ...] = ()

    @property
    def is_disk_full(self) -> bool:
        return any(file.is_disk_full for file in self.files)

    def label(self, info: SeriesInfo) -> str:
        """Return a name for a series that uses no file's name, as the report needs: "T1w image, 181 × 217 × 181"."""
        size = " × ".join(map(str, self.series.get(info.id, SeriesOutcome()).shape))
        return ", ".join(filter(None, [info.name, size, "phase" if info.is_phase else None]))


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def error_message(error: Exception) -> str:
    """Word one of `FILE_ERRORS` as a line for the user. An OSError's own text is not used, since it holds a path."""
    if isinstance(error, MemoryError):
        return "there is not enough memory for this volume; close other programs or use a larger machine"
    if not isinstance(error, OSError):
        return str(error)
    if is_disk_full(error):
        return "the disk is full; free some space and run the same command again"
    if error.errno == errno.EEXIST:
        return OUTPUT_EXISTS
    return f"{error.strerror or 'input/output error'}; check the input and the output"
