"""BART's .cfl and .hdr pair as an output of raw data: complex64, with the volumes on BART's axis of time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coil2coil.formats.volumes.volume_file import AppendVolume

TIME_AXIS = 10
"""The index of the dimension that BART calls TIME_DIM."""
DTYPE = np.dtype("<c8")
CREATOR = "# Creator\n"


def read_shape(header: Path) -> tuple[int, ...]:
    """Read the dimensions from a .hdr file. The first varies fastest in the .cfl file."""
    lines = [line.strip() for line in header.read_text("latin-1").splitlines()]
    return tuple(int(n) for n in lines[lines.index("# Dimensions") + 1].split())


@contextmanager
def writer(streams: Sequence[BinaryIO], shape: tuple[int, ...], mark: str) -> Iterator[AppendVolume]:
    """Write the header, and give a function that appends one volume, (n_slices, rows, columns).

    Args:
        streams: Those of the .cfl file and of the .hdr file.
        shape: (x, y, z) or (x, y, z, n_volumes).
        mark: The text that says which program made the file.
    """
    data, header = streams
    sizes = [*shape[:3], *[1] * (TIME_AXIS - 3), prod(shape[3:])]
    header.write(f"# Dimensions\n{' '.join(map(str, sizes))}\n{CREATOR}{mark}\n".encode())
    yield lambda volume: data.writelines(plane.astype(DTYPE).tobytes() for plane in volume)


def stored_mark(path: Path) -> str:
    """Return the mark of a complete .cfl file that coil2coil wrote, and "" for any other."""
    header = path.with_suffix(".hdr")
    mark = header.read_text("latin-1").partition(CREATOR)[2].strip() if header.is_file() else ""
    if not mark.startswith("coil2coil "):
        return ""
    is_whole = path.stat().st_size == DTYPE.itemsize * prod(read_shape(header))
    return mark if is_whole else ""


def volume_reader(path: Path) -> Callable[[int], np.ndarray]:
    """Return a function that reads one volume, by its index, of a file that `writer` wrote."""
    volume_shape = read_shape(path.with_suffix(".hdr"))[:3]
    volumes = np.memmap(path, DTYPE, "r").reshape(-1, *reversed(volume_shape))
    return lambda index: np.array(volumes[index])
