"""BART's .cfl and .hdr pair as an output of raw data: complex64, with the volumes on BART's axis of time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from coil2coil.formats.volume_file import Append

TIME_AXIS = 10
CREATOR = "# Creator\n"


def read_shape(header: Path) -> tuple[int, ...]:
    lines = [line.strip() for line in header.read_text("latin-1").splitlines()]
    return tuple(int(n) for n in lines[lines.index("# Dimensions") + 1].split())


@contextmanager
def writer(streams: Sequence[BinaryIO], shape: tuple[int, ...], mark: str) -> Iterator[Append]:
    """For (x, y, z) or (x, y, z, n_volumes)."""
    data, header = streams
    sizes = [*shape[:3], *[1] * (TIME_AXIS - 3), prod(shape[3:])]
    header.write(f"# Dimensions\n{' '.join(map(str, sizes))}\n{CREATOR}{mark}\n".encode())
    yield lambda volume: data.writelines(plane.astype("<c8").tobytes() for plane in volume)


def stored_mark(path: Path) -> str:
    header = path.with_suffix(".hdr")
    mark = header.read_text("latin-1").partition(CREATOR)[2].strip() if header.is_file() else ""
    return mark if mark.startswith("coil2coil ") and path.stat().st_size == 8 * prod(read_shape(header)) else ""


def volume_reader(path: Path) -> Callable[[int], np.ndarray]:
    """Of a file that `writer` wrote."""
    volumes = np.memmap(path, "<c8", "r").reshape(-1, *read_shape(path.with_suffix(".hdr"))[2::-1])
    return lambda index: np.array(volumes[index])
