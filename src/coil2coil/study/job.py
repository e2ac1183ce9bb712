"""A job is one DICOM series or one other file; an entry is one input file and what became of it."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError, Skip
from coil2coil.series.series import Product, Result, Series
from coil2coil.study.options import Options
from coil2coil.study.outputs import EXISTS

DYNAMIC = "a series of volumes: its noise statistics change, so run no other denoiser after this one"
TOGETHER = "its volumes were denoised together; `separately=True` keeps them apart"
PHASE_USED = "denoised as complex data, with its phase"
PHASE_LEFT_OUT = "its phase was left out, since that could not be matched or scaled with certainty"
DISK_FULL = "the disk is full; free some space and run the same command again"


class Status(StrEnum):
    PENDING = "pending"
    DENOISED = "denoised"
    ALREADY_DONE = "already_done"
    WOULD_DENOISE = "would_denoise"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(slots=True, eq=False)
class Entry:
    source: Path
    name: str  # as the summary gives it
    outputs: dict[Product, Path]
    copy: Path  # where it goes in a complete copy, if it is not denoised
    is_copied: bool = False
    status: Status = Status.PENDING
    reason: str | None = None
    source_uid: str | None = None
    output_uid: str | None = None

    @property
    def target(self) -> Path:
        return self.outputs[Product.DENOISED]

    @property
    def has_output(self) -> bool:
        return self.status in (Status.DENOISED, Status.ALREADY_DONE)

    def settle(self, status: Status, reason: str | None = None) -> None:
        self.status, self.reason = status, reason

    def give_up(self, error: Exception) -> None:
        self.settle(Status.SKIPPED if isinstance(error, Skip) else Status.FAILED, explain(error))

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Let what goes wrong in the block settle this file and no other."""
        try:
            yield
        except (InputError, OSError, MemoryError) as error:
            self.give_up(error)


@dataclass(eq=False)
class Job(ABC):
    entries: list[Entry]
    number: int | None = None
    description: str = ""
    notes: set[str] = field(default_factory=set)
    n_not_finite: int = 0
    may_be_shown: bool = True
    is_left_out: bool = False  # by the user's choice
    snrs: list[float] = field(default_factory=list)
    source_uid: str | None = None
    output_uid: str | None = None

    @property
    @abstractmethod
    def label(self) -> str:
        """What to call the job without using a file's name."""

    @abstractmethod
    def run(self, denoiser: Denoiser, options: Options) -> Iterator[Entry]:
        """Settle every pending entry, yielding each in turn."""

    @abstractmethod
    def comparisons(self) -> Iterator[tuple[Series, Series]]:
        """Each of its series that has an output: the input, and what was written."""

    def leave_out(self, reason: str) -> None:
        self.is_left_out = True
        for entry in self.entries:
            entry.settle(Status.SKIPPED, reason)

    def record(self, result: Result) -> Result:
        self.snrs += [result.snr] if result.snr else []
        self.notes |= {TOGETHER} if result.is_joint else set()
        return result

    @property
    def pending(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status is Status.PENDING]

    @property
    def outputs(self) -> list[Path]:
        return [path for entry in self.pending for path in entry.outputs.values()]


def explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this volume; close other programs or use a larger machine"
    if isinstance(error, OSError):  # its text would hold a full path
        known = {errno.ENOSPC: DISK_FULL, errno.EDQUOT: DISK_FULL, errno.EEXIST: EXISTS}
        return known.get(error.errno or 0, f"{error.strerror or 'input/output error'}; check the input and the output")
    return str(error)
