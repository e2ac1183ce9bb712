"""Files that may be gzipped as a whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from isal import igzip

from coil2coil.formats.names import GZIP


@contextmanager
def open_inflated(path: Path) -> Iterator[Any]:
    """A stream of the file's content. Its first bytes say whether it is compressed, since names often mislead."""
    with path.open("rb") as stream:
        yield igzip.IGzipFile(fileobj=stream, mode="rb") if stream.peek(2)[:2] == GZIP else stream


@contextmanager
def deflating(stream: BinaryIO, is_wanted: bool) -> Iterator[Any]:
    """A stream that writes to `stream`, through gzip if that is wanted. It records neither a name nor the time."""
    if not is_wanted:
        yield stream
        return
    with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packer:
        yield packer
