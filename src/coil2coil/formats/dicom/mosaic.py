"""Siemens' mosaics and United Imaging's grids: a whole volume laid out as the tiles of one picture."""

from math import ceil, sqrt

import numpy as np
from pydicom.dataset import Dataset
from pydicom.values import convert_SQ

from coil2coil.errors import InputError
from coil2coil.formats.dicom import private_tags
from coil2coil.formats.dicom.reading import numbers, private, terms

MAX_TILES = 4096
TILED_TERMS = {"MOSAIC", "GRID", "VFRAME"}


def is_tiled(dataset: Dataset) -> bool:
    """Whether an image is a mosaic. A multi-frame image is none, though its type may still say MOSAIC."""
    has_tiled_type = not TILED_TERMS.isdisjoint(terms(dataset.get("ImageType")))
    return has_tiled_type and "PerFrameFunctionalGroupsSequence" not in dataset


def tiles(dataset: Dataset) -> list[tuple[slice, slice]]:
    """Return the rows and columns of each tile that holds a slice, in reading order.

    A mosaic of n slices is ⌈√n⌉ tiles wide. Siemens' is as many tiles high, and United Imaging's only as high as
    needed.
    """
    siemens_count = private(dataset, private_tags.SIEMENS_MOSAIC_SLICES)
    # Where its type was lost, the count arrives as little-endian bytes.
    siemens_count = siemens_count[:1] if isinstance(siemens_count, bytes) else numbers(siemens_count)
    uih_count = numbers(private(dataset, private_tags.UIH_GRID_SLICES))
    counts = uih_count or _csa_numbers(dataset, "NumberOfImagesInMosaic") or siemens_count
    n_tiles = int(counts[0]) if counts else 0
    if n_tiles < 1:
        raise InputError("a mosaic whose number of slices was removed; export it again with its private tags")
    across = ceil(sqrt(n_tiles))
    down = ceil(n_tiles / across) if uih_count else across
    if n_tiles > MAX_TILES or dataset.Rows % down or dataset.Columns % across:
        raise InputError(f"a mosaic whose size does not fit its {n_tiles} slices; export it again")
    height, width = dataset.Rows // down, dataset.Columns // across
    corners = (divmod(index, across) for index in range(n_tiles))
    return [np.s_[row * height : (row + 1) * height, column * width : (column + 1) * width] for row, column in corners]


def grid_positions(dataset: Dataset) -> list[tuple[float, ...]]:
    """Return the position of each tile in LPS millimetres, if the header states them, as United Imaging's does."""
    items = private(dataset, private_tags.UIH_GRID_SEQUENCE) or []
    if isinstance(items, bytes):  # a private sequence that crossed a PACS as implicit VR
        items = convert_SQ(items, is_implicit_VR=True, is_little_endian=True)
    return [numbers(item.get("ImagePositionPatient")) for item in items]


def tile_step(dataset: Dataset, normal: np.ndarray) -> np.ndarray:
    """Return the displacement from one tile's slice to the next, (3,), in LPS millimetres.

    The slices may run against the image's `normal`, which only the SliceNormalVector in Siemens' CSA header tells.
    """
    stated_normal = _csa_numbers(dataset, "SliceNormalVector")
    is_reversed = len(stated_normal) == 3 and normal @ stated_normal < 0
    spacing = numbers(dataset.get("SpacingBetweenSlices")) or numbers(dataset.get("SliceThickness")) or (0,)
    return normal * abs(spacing[0]) * (-1 if is_reversed else 1)


def _csa_numbers(dataset: Dataset, name: str) -> tuple[float, ...]:
    """Read a field of Siemens' CSA image header as numbers. The tuple is empty if it is missing or unreadable."""
    from nibabel.nicom import csareader

    try:
        csa_header = csareader.read(private(dataset, private_tags.SIEMENS_CSA_IMAGE_HEADER))
        return numbers(csa_header["tags"][name]["items"])
    except (csareader.CSAError, AssertionError, KeyError, TypeError, ValueError):
        return ()
