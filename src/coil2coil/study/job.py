"""A job is one series or NIfTI image; an entry is one input file and what became of it."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.images.geometry import Comparison
from coil2coil.images.kinds import Skip
from coil2coil.study.settings import Settings

DYNAMIC = "diffusion, fMRI or other repeated volumes: each is denoised on its own, and their noise statistics change"
EXISTS = "another file is at the output's place; use --overwrite to replace it, or choose another output"
DISK_FULL = "the disk is full; free some space and run the same command again"


class Status(StrEnum):
    PENDING = "pending"
    DENOISED = "denoised"
    ALREADY_DONE = "already_done"
    WOULD_DENOISE = "would_denoise"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(slots=True)
class Entry:
    source: Path
    target: Path
    residual: Path | None = None
    status: Status = Status.PENDING
    reason: str | None = None

    @property
    def outputs(self) -> list[Path]:
        return [self.target, self.residual] if self.residual else [self.target]

    @property
    def has_output(self) -> bool:
        return self.status in (Status.DENOISED, Status.ALREADY_DONE)

    def settle(self, status: Status, reason: str | None = None) -> None:
        self.status, self.reason = status, reason

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Let what goes wrong in the block settle this file and no other."""
        try:
            yield
        except Skip as skip:
            self.settle(Status.SKIPPED, str(skip))
        except (InputError, OSError, MemoryError) as error:
            self.settle(Status.FAILED, explain(error))


@dataclass
class Job(ABC):
    entries: list[Entry]
    number: int | None = None
    description: str = ""
    notes: set[str] = field(default_factory=set)
    n_not_finite: int = 0
    may_be_shown: bool = True

    @property
    @abstractmethod
    def label(self) -> str:
        """What to call the job without using a file's name."""

    @abstractmethod
    def run(self, settings: Settings) -> Iterator[Entry]:
        """Settle every pending entry, yielding each in turn."""

    @abstractmethod
    def comparisons(self, limit: int) -> Iterator[Comparison]:
        """Up to `limit` volumes, spread over the job, read back from the input and the output."""

    @property
    def outputs(self) -> list[Path]:
        return [path for entry in self.entries if entry.status is Status.PENDING for path in entry.outputs]


def is_needed(path: Path, is_done: Callable[[Path], bool], settings: Settings) -> bool:
    """Whether `path` is still to be written. Any other file there is an error, unless it may be replaced."""
    if not (path.exists() or path.is_symlink()):
        return True
    if path.is_file() and is_done(path):
        return False
    if not settings.overwrite:
        raise InputError(EXISTS)
    return True


def explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this volume; close other programs or use a larger machine"
    if isinstance(error, OSError):  # its text would hold a full path
        known = {errno.ENOSPC: DISK_FULL, errno.EDQUOT: DISK_FULL, errno.EEXIST: EXISTS}
        return known.get(error.errno or 0, f"{error.strerror or 'input/output error'}; check the input and the output")
    return str(error)
