"""The one rule for what may be written where, and writing the outputs of one input together.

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
from pathlib import Path
from typing import BinaryIO

import msgspec

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.formats.names import split_ending
from coil2coil.study.outcome import PLACE_TAKEN
from coil2coil.study.record import Origin, Record, Written, content_hash, file_state, short_digest

TAG_DIGITS = 8


class OutputState(Enum):
    """What is at an output's place. Where the record allows several readings, the first of them here counts."""

    MISSING = auto()
    DONE = auto()  # all that would be written, header included
    SOURCES_LOST = auto()  # made from these sources and more, and so the better image
    OTHER_HEADER = auto()  # ours, from this source before its header or sidecar changed
    OTHER_PIXELS = auto()  # ours, from this source before it or its series changed
    OTHER_SETTINGS = auto()
    OTHER_SOURCE = auto()
    EDITED = auto()  # we wrote a file of this name, but not this one
    FOREIGN = auto()


UP_TO_DATE = (OutputState.DONE, OutputState.SOURCES_LOST)
OUTDATED = (OutputState.OTHER_HEADER, OutputState.OTHER_PIXELS)
_REMEDY = "use `overwrite=True` to replace it, or choose another output"
REFUSALS = {
    OutputState.OTHER_SETTINGS: f"an output made with other settings or another release is at its place; {_REMEDY}",
    OutputState.OTHER_SOURCE: f"the output of another source is at the output's place; {_REMEDY}",
    OutputState.EDITED: f"one of its outputs has been changed since coil2coil wrote it; {_REMEDY}",
    OutputState.FOREIGN: PLACE_TAKEN,
}


@dataclass(frozen=True)
class Output:
    """A file that a job would write."""

    path: Path
    record: Record
    origin: Origin
    content: str | None = None  # its hash, where that is known without denoising


@dataclass(frozen=True)
class Judged:
    """An output, and what was found at its place."""

    output: Output
    state: OutputState
    file_state: tuple[int, ...] | None = None
    earlier: Origin | None = None  # of the file that is there, if it is ours


class Judge:
    """Applies the rule to the outputs of one job."""

    def __init__(self, outputs: Sequence[Output], *, overwrite: bool) -> None:
        self._outputs, self._overwrite = outputs, overwrite
        self._sources = {name for output in outputs for name in output.origin.source}

    def look(self, output: Output) -> Judged:
        path, state = output.path, file_state(output.path)
        if not path.is_file():
            return Judged(output, OutputState.FOREIGN if state or path.is_symlink() else OutputState.MISSING)
        content = content_hash(path)
        if content == output.content:
            return Judged(output, OutputState.DONE, state)
        output.record.refresh()  # an identical run may be at work
        lines = output.record.written.get(_name_hash(path), [])
        origins = [line.origin for line in lines if line.content == content]
        if not origins:
            return Judged(output, OutputState.EDITED if lines else OutputState.FOREIGN, state)
        readings = [Judged(output, self._compare(earlier, output.origin), state, earlier) for earlier in origins]
        return min(readings, key=lambda reading: reading.state.value)

    def place(self, outputs: Sequence[Output]) -> list[Judged]:
        """What is at the places of one input's outputs. If one may not be written, InputError says why."""
        found = [self.look(output) for output in outputs]
        for one in found:
            if one.state in REFUSALS and not self._overwrite:
                raise InputError(REFUSALS[one.state])
        return found

    def place_or_beside(
        self, outputs: Sequence[Output], tags: Sequence[str], replaceable: Sequence[OutputState]
    ) -> list[Judged]:
        """The same where names are reused: if a place is taken, all the outputs get a tag after their name's stem.

        The first output is the image, and its stem begins the name of every other. A name that the image has had before
        is preferred to a vacant one.
        """
        stem = split_ending(outputs[0].path.name)[0]
        alternatives = [outputs, *([_tagged(output, stem, tag) for output in outputs] for tag in tags)]
        found = [[self.look(output) for output in alternative] for alternative in alternatives]
        allowed = (OutputState.MISSING, *UP_TO_DATE, *replaceable)
        usable = [places for places in found if all(one.state in allowed for one in places)]
        if not usable:
            raise InputError(PLACE_TAKEN)
        return min(usable, key=lambda places: places[0].state is OutputState.MISSING)

    def to_write(self, places: Sequence[Judged]) -> list[Judged]:
        return [one for one in places if self._overwrite or one.state not in UP_TO_DATE]

    @cached_property
    def _made_from_more(self) -> set[str]:
        """The `Origin.pixels` of earlier runs that had all that this job's sources hold, each from the same source."""
        shares = {share for output in self._outputs for share in _shares_by_source(output.origin)}
        earlier_shares: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for record in {output.record.path: output.record for output in self._outputs}.values():
            for line in (line for lines in record.written.values() for line in lines):
                earlier_shares[line.origin.pixels].update(_shares_by_source(line.origin))
        return {pixels for pixels, earlier in earlier_shares.items() if shares <= earlier}

    def _compare(self, earlier: Origin, now: Origin) -> OutputState:
        if earlier.settings != now.settings:
            return OutputState.OTHER_SETTINGS
        if (earlier.pixels, earlier.header) == (now.pixels, now.header):
            return OutputState.DONE
        if self._sources.isdisjoint(earlier.source):
            return OutputState.OTHER_SOURCE
        if earlier.pixels == now.pixels:
            return OutputState.OTHER_HEADER
        if earlier.header == now.header and earlier.pixels in self._made_from_more:
            return OutputState.SOURCES_LOST
        return OutputState.OTHER_PIXELS


def with_content(output: Output, content: Path | bytes) -> Output:
    """An output whose content is known beforehand, such as a sidecar or a copy, and which is judged by that."""
    known = content_hash(content)
    return replace(output, origin=msgspec.structs.replace(output.origin, header=known), content=known)


@contextmanager
def writing(places: Iterable[Judged]) -> Iterator[dict[Path, BinaryIO]]:
    """A stream for each. No file appears before all are whole, and if one then cannot, the new ones go again."""
    created: list[Path] = []
    try:
        with ExitStack() as stack:
            streams = {place.output.path: stack.enter_context(_writing(place, created)) for place in places}
            yield streams
            for stream in streams.values():
                stream.flush()
    except Exception:
        for path in created:
            path.unlink(missing_ok=True)
        raise


@contextmanager
def _writing(place: Judged, created: list[Path]) -> Iterator[BinaryIO]:
    """A file that has come or changed since the place was judged stays. If an identical run wrote it, all is well."""
    path, content = place.output.path, None
    is_new = place.state is OutputState.MISSING
    try:
        with atomic_write(path, overwrite=not is_new) as stream:
            yield stream
            stream.seek(0)
            content = content_hash(stream)
            place.output.record.append(Written(_name_hash(path), content, place.output.origin))
            if path.is_file() and file_state(path) != place.file_state:
                raise FileExistsError(errno.EEXIST, "File exists")
        if is_new:
            created.append(path)
    except (FileExistsError, FileNotFoundError):  # the other run may also have cleared our partial file away
        if not (content and path.is_file() and content_hash(path) == content):
            raise


def _shares_by_source(origin: Origin) -> set[tuple[str, ...]]:
    return {(*origin.source, share) for share in origin.shares}


def _name_hash(path: Path) -> str:
    return short_digest(name=path.name)


def _tagged(output: Output, stem: str, tag: str) -> Output:
    name = f"{stem}_{tag[:TAG_DIGITS]}{output.path.name.removeprefix(stem)}"
    return replace(output, path=output.path.with_name(name))
