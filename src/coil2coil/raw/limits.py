"""How large raw data may claim to be."""

from collections.abc import Iterable
from math import prod

from coil2coil.errors import InputError

MIN_MATRIX = 16
MAX_MATRIX = 4096
MAX_COILS = 256
MAX_SLICES = 2**18
"""Over all volumes."""
MAX_BYTES = 16 * 2**30
"""Of what must be in memory at once: a slice, a 3D volume or a compressed array."""
BYTES_PER_SAMPLE = 8
"""Of complex64."""


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse (..., n_coils, rows, cols) that no scanner gives, before any memory is spent on it."""
    *_, n_coils, rows, cols = shape
    if not all(shape):
        raise InputError("holds no data; export it again")
    if min(rows, cols) < MIN_MATRIX or max(rows, cols) > MAX_MATRIX or n_coils > MAX_COILS:
        raise InputError(
            f"{n_coils} coils of {rows} × {cols} samples is outside the limits: up to {MAX_COILS} coils, "
            f"and {MIN_MATRIX} to {MAX_MATRIX} samples on each axis"
        )
    if prod(shape[:-3]) > MAX_SLICES:
        raise InputError(f"claims {prod(shape[:-3])} slices in all, past the limit of {MAX_SLICES}; split it")
    check_samples((n_coils, rows, cols))


def check_samples(shape: Iterable[int]) -> None:
    """Refuse a complex array of this shape if it is too large to hold in memory."""
    check_memory(BYTES_PER_SAMPLE * prod(map(float, shape)))


def check_memory(n_bytes: float) -> None:
    """Refuse a need for more memory than the limit, before it is allocated."""
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"needs {n_bytes / 2**30:.0f} GiB in memory at once, past the limit of {MAX_BYTES // 2**30}; "
            "split it or compress the coils"
        )
