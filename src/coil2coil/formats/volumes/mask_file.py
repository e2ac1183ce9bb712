"""Reading a mask from a NIfTI file or another volume file."""

from pathlib import Path

from coil2coil.errors import InputError
from coil2coil.formats.file_types import is_volume_file
from coil2coil.formats.volumes.volume_file import open_file
from coil2coil.series.region import Region


def read_mask(path: Path) -> Region:
    """Read a file of one volume as a mask, which holds the voxels that are neither zero nor NaN."""
    if not (path.is_file() and is_volume_file(path)):
        raise InputError("`mask` takes a NIfTI file, or one of its kin, that exists")
    with open_file(path).open() as series:
        return Region.from_mask(series)
