"""The rule for when an existing file may be replaced, and the atomic writing of one input's outputs.

A file is replaced unasked only if the record says that coil2coil wrote it with these settings, it is unchanged since,
and its own source is in this run. Nothing is ever removed because its source has gone.
"""

import errno
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.formats.file_types import split_ending
from coil2coil.study.outcome import OUTPUT_EXISTS
from coil2coil.study.record import FileState, Origin, Record, Written, content_hash, file_state, short_digest

TAG_DIGITS = 8
"""The length of the hash that is added to an output's name if the plain name is taken."""


class OutputState(Enum):
    """What is found at an output's path. If the record allows several of these, the first in this order counts."""

    MISSING = auto()
    DONE = auto()  # exactly what would be written, header included
    SOURCES_LOST = auto()  # ours, from these sources and others that this run lacks, and so the better image
    OTHER_HEADER = auto()  # ours, from this source before its header or sidecar changed
    OTHER_PIXELS = auto()  # ours, from this source before it or its series changed
    OTHER_SETTINGS = auto()  # ours, from other settings or another release
    OTHER_SOURCE = auto()  # ours, from a source that is not in this job
    EDITED = auto()  # we wrote a file of this name, but with other content
    FOREIGN = auto()  # the record knows no file of this name


UP_TO_DATE = (OutputState.DONE, OutputState.SOURCES_LOST)
OUTDATED = (OutputState.OTHER_HEADER, OutputState.OTHER_PIXELS)
_REMEDY = "use `overwrite=True` to replace it, or choose another output"
REFUSALS = {
    OutputState.OTHER_SETTINGS: f"an output made with other settings or another release is at its place; {_REMEDY}",
    OutputState.OTHER_SOURCE: f"the output of another source is at the output's place; {_REMEDY}",
    OutputState.EDITED: f"one of its outputs has been changed since coil2coil wrote it; {_REMEDY}",
    OutputState.FOREIGN: OUTPUT_EXISTS,
}


@dataclass(frozen=True)
class Output:
    """A file that a job would write."""

    path: Path
    record: Record
    origin: Origin
    content: str | None = None  # its hash, where that is known without denoising


@dataclass(frozen=True)
class CheckedOutput:
    """An output, together with what was found at its path."""

    output: Output
    state: OutputState
    file_state: FileState | None = None  # of the file that is there, at the time of the check
    earlier: Origin | None = None  # of the file that is there, if it is ours


class OverwritePolicy:
    """Decides which of one job's outputs must be written, and refuses those that would destroy something."""

    def __init__(self, outputs: Sequence[Output], *, overwrite: bool) -> None:
        """`outputs` are all those of the job, and `overwrite` is the user's leave to replace any file."""
        self._outputs = outputs
        self._overwrite = overwrite
        self._sources = {name for output in outputs for name in output.origin.source}

    def check(self, outputs: Sequence[Output]) -> list[CheckedOutput]:
        """Find what is at the path of each of one input's outputs.

        Raises:
            InputError: If any of those files may not be replaced.
        """
        checked = [self._inspect(output) for output in outputs]
        for one in checked:
            if one.state in REFUSALS and not self._overwrite:
                raise InputError(REFUSALS[one.state])
        return checked

    def check_or_rename(
        self, outputs: Sequence[Output], tags: Sequence[str], replaceable: Sequence[OutputState]
    ) -> list[CheckedOutput]:
        """Do as `check`, but if a name is taken, add one of `tags` to the names of all the input's outputs.

        This is for a watched folder, where unrelated images arrive under one name. A name that the image has had before
        is preferred to a vacant one.

        Args:
            outputs: The first is the image, whose stem begins the name of every other.
            tags: Hashes, in the order in which they are tried.
            replaceable: The states in which an outdated file is replaced, rather than kept beside the new one.
        """
        stem = split_ending(outputs[0].path.name)[0]
        namings = [outputs, *([_tagged(output, stem, tag) for output in outputs] for tag in tags)]
        candidates = [[self._inspect(output) for output in naming] for naming in namings]
        allowed = (OutputState.MISSING, *UP_TO_DATE, *replaceable)
        usable = [checked for checked in candidates if all(one.state in allowed for one in checked)]
        if not usable:
            raise InputError(OUTPUT_EXISTS)
        return min(usable, key=lambda checked: checked[0].state is OutputState.MISSING)

    def to_write(self, checked: Sequence[CheckedOutput]) -> list[CheckedOutput]:
        """Select the outputs that are missing or outdated or, with `overwrite`, all of them."""
        return [one for one in checked if self._overwrite or one.state not in UP_TO_DATE]

    def _inspect(self, output: Output) -> CheckedOutput:
        """Hash the file at an output's path, and look that hash up in the record."""
        path = output.path
        state = file_state(path)
        if not path.is_file():
            return CheckedOutput(output, OutputState.FOREIGN if state or path.is_symlink() else OutputState.MISSING)
        content = content_hash(path)
        if content == output.content:
            return CheckedOutput(output, OutputState.DONE, state)
        output.record.refresh()  # An identical run may be at work.
        lines = output.record.written.get(_name_hash(path), [])
        origins = [line.origin for line in lines if line.content == content]
        if not origins:
            return CheckedOutput(output, OutputState.EDITED if lines else OutputState.FOREIGN, state)
        interpretations = [
            CheckedOutput(output, self._compare(earlier, output.origin), state, earlier) for earlier in origins
        ]
        return min(interpretations, key=lambda one: one.state.value)

    @cached_property
    def _made_from_superset(self) -> set[str]:
        """The `Origin.pixels` of the earlier runs that had all of this job's data, each part from the same source."""
        shares = {share for output in self._outputs for share in _shares_by_source(output.origin)}
        records = {output.record.path: output.record for output in self._outputs}
        earlier_shares: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for record in records.values():
            for line in chain.from_iterable(record.written.values()):
                earlier_shares[line.origin.pixels].update(_shares_by_source(line.origin))
        return {pixels for pixels, earlier in earlier_shares.items() if shares <= earlier}

    def _compare(self, earlier: Origin, now: Origin) -> OutputState:
        """Classify a file of ours by how its origin differs from that of the output that would replace it."""
        if earlier.settings != now.settings:
            return OutputState.OTHER_SETTINGS
        if (earlier.pixels, earlier.header) == (now.pixels, now.header):
            return OutputState.DONE
        if self._sources.isdisjoint(earlier.source):
            return OutputState.OTHER_SOURCE
        if earlier.pixels == now.pixels:
            return OutputState.OTHER_HEADER
        if earlier.header == now.header and earlier.pixels in self._made_from_superset:
            return OutputState.SOURCES_LOST
        return OutputState.OTHER_PIXELS


def with_content(output: Output, content: Path | bytes) -> Output:
    """Give an output the hash of a content that is known beforehand, as that of a sidecar or a copy is."""
    known = content_hash(content)
    origin = msgspec.structs.replace(output.origin, header=known)
    return replace(output, origin=origin, content=known)


@contextmanager
def writing(outputs: Iterable[CheckedOutput]) -> Iterator[dict[Path, BinaryIO]]:
    """Yield a stream for each output, by its path.

    No file appears before all have been written. If one of them then cannot be put in place, those that were newly
    created are removed again.
    """
    created: list[Path] = []
    try:
        with ExitStack() as stack:
            streams = {one.output.path: stack.enter_context(_writing(one, created)) for one in outputs}
            yield streams
            for stream in streams.values():
                stream.flush()
    except Exception:
        for path in created:
            path.unlink(missing_ok=True)
        raise


@contextmanager
def _writing(checked: CheckedOutput, created: list[Path]) -> Iterator[BinaryIO]:
    """Write one output atomically, and note it in the record before it takes its name.

    A file that has appeared or changed at the path since it was checked is left alone. That raises FileExistsError,
    unless it has the same content, as it does if an identical run wrote it. A new file's path is added to `created`.
    """
    path = checked.output.path
    content = None
    is_new = checked.state is OutputState.MISSING
    try:
        with atomic_write(path, overwrite=not is_new) as stream:
            yield stream
            stream.seek(0)
            content = content_hash(stream)
            checked.output.record.append(Written(_name_hash(path), content, checked.output.origin))
            if path.is_file() and file_state(path) != checked.file_state:
                raise FileExistsError(errno.EEXIST, "File exists")
        if is_new:
            created.append(path)
    except (FileExistsError, FileNotFoundError):  # the other run may also have cleared our partial file away
        if not (content and path.is_file() and content_hash(path) == content):
            raise


def _shares_by_source(origin: Origin) -> set[tuple[str, ...]]:
    """Pair each hash of a source's data with the names of that source."""
    return {(*origin.source, share) for share in origin.shares}


def _name_hash(path: Path) -> str:
    return short_digest(name=path.name)


def _tagged(output: Output, stem: str, tag: str) -> Output:
    """Return the output with `tag` inserted into its name after `stem`."""
    name = f"{stem}_{tag[:TAG_DIGITS]}{output.path.name.removeprefix(stem)}"
    return replace(output, path=output.path.with_name(name))
