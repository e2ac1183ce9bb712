"""Siemens' mosaics and United Imaging's grids: a whole volume laid out as the tiles of one picture."""

from math import ceil, sqrt

import numpy as np
from pydicom.dataset import Dataset
from pydicom.values import convert_SQ

from coil2coil.errors import InputError
from coil2coil.formats.dicom.reading import numbers, private, terms

MAX_TILES = 4096
UIH = (0x0065, "Image Private Header")


def is_tiled(dataset: Dataset) -> bool:
    """Only ImageType counts. A frame's own type still says MOSAIC after the tiles have become slices."""
    said = {"MOSAIC", "GRID", "VFRAME"}.intersection(terms(dataset.get("ImageType")))
    return bool(said) and "PerFrameFunctionalGroupsSequence" not in dataset


def tiles(dataset: Dataset) -> list[tuple[slice, slice]]:
    """The (rows, columns) of each tile that holds a slice, in order."""
    count = private(dataset, 0x0019, "SIEMENS MR HEADER", 0x0A)
    counts = _csa(dataset, "NumberOfImagesInMosaic") or (count[:1] if isinstance(count, bytes) else numbers(count))
    in_grid = numbers(private(dataset, *UIH, 0x50))
    counts = in_grid or counts
    n_tiles = int(counts[0]) if counts else 0
    if n_tiles < 1:
        raise InputError("a mosaic whose number of slices was removed; export it again with its private tags")
    across = ceil(sqrt(n_tiles))
    down = ceil(n_tiles / across) if in_grid else across
    if n_tiles > MAX_TILES or dataset.Rows % down or dataset.Columns % across:
        raise InputError(f"a mosaic whose size does not fit its {n_tiles} slices; export it again")
    height, width = dataset.Rows // down, dataset.Columns // across
    corners = (divmod(index, across) for index in range(n_tiles))
    return [np.s_[row * height : (row + 1) * height, column * width : (column + 1) * width] for row, column in corners]


def grid_positions(dataset: Dataset) -> list[tuple[float, ...]]:
    """United Imaging gives each tile's position, and none for the picture."""
    items = private(dataset, *UIH, 0x51) or []
    if isinstance(items, bytes):  # a private sequence that crossed a PACS as implicit VR
        items = convert_SQ(items, True, True)
    return [numbers(item.get("ImagePositionPatient")) for item in items]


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
