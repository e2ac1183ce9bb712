"""Limits on the size of an image, which keep a damaged header from exhausting the memory."""

from math import prod

from coil2coil.errors import InputError

MAX_SIDE = 16384
"""The most rows or columns that a slice may have."""
MAX_VOXELS = 2**31
"""The most voxels in one volume or one multi-frame DICOM file, each of which is held in memory at once."""
MAX_CACHED_BYTES = 2**29
"""A series of up to this many bytes stays in memory once it has been read. A larger one is read again when needed."""


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a header's (rows, columns, n_slices) if it is past the limits, before anything is allocated for it."""
    claim = f"the header claims {' x '.join(map(str, shape))} voxels"
    if min(shape) < 1:
        raise InputError(f"{claim}, so it is damaged; export the image again")
    if max(shape[:2]) > MAX_SIDE or prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{claim}, over the limit of {MAX_SIDE} a side and {MAX_VOXELS} in all; crop or split the image"
        )
