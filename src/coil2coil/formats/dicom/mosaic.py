"""Siemens mosaics: a whole volume laid out as the tiles of one picture."""

from math import ceil, sqrt

import numpy as np
from pydicom.dataset import Dataset

from coil2coil.errors import InputError
from coil2coil.formats.dicom.reading import numbers, private

MAX_TILES = 4096


def tiles(dataset: Dataset) -> list[tuple[slice, slice]]:
    """The (rows, columns) of each tile that holds a slice, in order."""
    count = private(dataset, 0x0019, "SIEMENS MR HEADER", 0x0A)
    counts = _csa(dataset, "NumberOfImagesInMosaic") or (count[:1] if isinstance(count, bytes) else numbers(count))
    n_tiles = int(counts[0]) if counts else 0
    if n_tiles < 1:
        raise InputError("a mosaic whose number of slices was removed; export it again with its private tags")
    across = ceil(sqrt(n_tiles))
    if n_tiles > MAX_TILES or dataset.Rows % across or dataset.Columns % across:
        raise InputError(f"a mosaic whose size does not fit its {n_tiles} slices; export it again")
    height, width = dataset.Rows // across, dataset.Columns // across
    corners = (divmod(index, across) for index in range(n_tiles))
    return [np.s_[row * height : (row + 1) * height, column * width : (column + 1) * width] for row, column in corners]


def tile_step(dataset: Dataset, normal: np.ndarray) -> np.ndarray:
    """(3,): the move from one tile to the next, which may run against the image's normal."""
    stated = _csa(dataset, "SliceNormalVector")
    spacing = numbers(dataset.get("SpacingBetweenSlices")) or numbers(dataset.get("SliceThickness")) or (0,)
    return normal * abs(spacing[0]) * (-1 if len(stated) == 3 and normal @ stated < 0 else 1)


def _csa(dataset: Dataset, name: str) -> tuple[float, ...]:
    from nibabel.nicom import csareader

    try:
        return numbers(csareader.read(private(dataset, 0x0029, "SIEMENS CSA HEADER", 0x10))["tags"][name]["items"])
    except (csareader.CSAError, AssertionError, KeyError, TypeError, ValueError):
        return ()
