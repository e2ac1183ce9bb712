"""How large an image may claim to be."""

from math import prod

from coil2coil.errors import InputError

MAX_SIDE = 16384
MAX_VOXELS = 2**31  # held in memory at once: a volume, or a multi-frame DICOM file
KEPT_BYTES = 2**29
"""Of a series' voxels, this much stays in memory once it has been read. A larger series is read again when needed."""


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse a header's (rows, columns, n_slices) before anything is allocated for it."""
    claim = f"the header claims {' x '.join(map(str, shape))} voxels"
    if min(shape) < 1:
        raise InputError(f"{claim}, so it is damaged; export the image again")
    if max(shape[:2]) > MAX_SIDE or prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{claim}, over the limit of {MAX_SIDE} a side and {MAX_VOXELS} in all; crop or split the image"
        )
