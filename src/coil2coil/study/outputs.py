"""Which outputs are still to be written, and writing those of one input together."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO

from coil2coil.errors import InputError
from coil2coil.files import atomic_write

EXISTS = "another file is at the output's place; use `overwrite=True` to replace it, or choose another output"


class Standing(Enum):
    """What a file at an output's place is."""

    DONE = auto()
    OUTDATED = auto()  # our own, with these settings, from what this source held earlier
    FOREIGN = auto()


@dataclass(frozen=True)
class Output:
    path: Path
    judge: Callable[[Path], Standing]
    replaces: bool = False


def with_content(path: Path, content: bytes, otherwise: Standing) -> Output:
    return Output(path, lambda path: Standing.DONE if path.read_bytes() == content else otherwise)


def still_needed(outputs: Iterable[Output], *, overwrite: bool) -> list[Output]:
    """Those that are not done. A foreign file in the place of one is an error, unless it may be replaced."""
    needed = []
    for output in outputs:
        path = output.path
        there = path.is_symlink() or path.exists()
        standing = None if not there else output.judge(path) if path.is_file() else Standing.FOREIGN
        if standing is Standing.FOREIGN and not overwrite:
            raise InputError(EXISTS)
        if standing is not Standing.DONE:
            needed.append(replace(output, replaces=overwrite or standing is Standing.OUTDATED))
    return needed


@contextmanager
def writing(outputs: Iterable[Output]) -> Iterator[dict[Path, BinaryIO]]:
    """A stream for each. All the files appear, or none does. An identical run that gets there first is no failure."""
    written: list[Path] = []

    @contextmanager
    def one(output: Output) -> Iterator[BinaryIO]:
        is_whole = False
        try:
            with atomic_write(output.path, overwrite=output.replaces) as stream:
                yield stream
                is_whole = True
            written.append(output.path)
        except (FileExistsError, FileNotFoundError):
            if not (is_whole and output.path.is_file() and output.judge(output.path) is Standing.DONE):
                raise

    try:
        with ExitStack() as stack:
            yield {output.path: stack.enter_context(one(output)) for output in outputs}
    except Exception:
        for path in written:
            path.unlink(missing_ok=True)
        raise
