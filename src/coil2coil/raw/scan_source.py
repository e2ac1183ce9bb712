"""Where a scan comes from, as a value that can be sent to another process and read there."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import path_without_identifiers, read_scan
from coil2coil.raw.scan import Scan
from coil2coil.raw.scan_files import scan_files


@dataclass(frozen=True)
class ScanSource:
    """A scan that may not have been read yet.

    Attributes:
        find_name: Gives `name`. That means searching the file for identifiers, so it waits until there is a message.
        files: All the files that decide it. A scan in memory has none.
        read: Opens it.
    """

    find_name: Callable[[], str]
    files: tuple[Path, ...]
    read: Callable[[], Scan]

    @classmethod
    def of_file(cls, path: Path, layout: Layout) -> "ScanSource":
        return cls(
            partial(path_without_identifiers, path),
            (*scan_files(path), *layout.files),
            partial(read_scan, path, layout),
        )

    @classmethod
    def in_memory(cls, scan: Scan, number: int) -> "ScanSource":
        return cls(lambda: f"scan {number}", (), lambda: scan)

    @cached_property
    def name(self) -> str:
        """For messages. It holds no identifier of the patient."""
        return self.find_name()

    @property
    def path(self) -> Path | None:
        return self.files[0] if self.files else None


@contextmanager
def errors_naming(name: str) -> Iterator[None]:
    """Put a scan's name before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def as_list(sources: Any) -> list[Any]:
    """Turn one source or several into a list. A text or an image is one source, although it can be iterated."""
    is_one = isinstance(sources, str) or hasattr(sources, "shape") or hasattr(sources, "GetSize")
    return [sources] if is_one or not isinstance(sources, Iterable) else list(sources)
