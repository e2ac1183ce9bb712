"""Reading and writing files that may be gzipped as a whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from isal import igzip

from coil2coil.formats.file_types import GZIP


@contextmanager
def open_inflated(path: Path) -> Iterator[Any]:
    """Open a file for reading, through gzip if its first bytes call for that. Its name often misleads."""
    with path.open("rb") as stream:
        yield igzip.IGzipFile(fileobj=stream, mode="rb") if stream.peek(2)[:2] == GZIP else stream


@contextmanager
def deflating(stream: BinaryIO, is_wanted: bool) -> Iterator[Any]:
    """Give a stream that writes to `stream`, through gzip if that is wanted.

    The gzip header holds neither a name nor the time, so that the same content always gives the same bytes.
    """
    if not is_wanted:
        yield stream
        return
    with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packer:
        yield packer
