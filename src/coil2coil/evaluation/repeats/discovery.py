"""Finding the volumes that may be repeats of each other, by their protocol and their geometry."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats.image_listing import SkippedFile, files_below, list_images
from coil2coil.formats.python_images import open_image
from coil2coil.hashing import digest
from coil2coil.raw.layout import Layout
from coil2coil.raw.nifti_grid import scan_header
from coil2coil.raw.readers import data_file, is_raw, path_without_identifiers
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import Scan
from coil2coil.raw.scan_source import ScanSource
from coil2coil.series.series import Series

MAX_REPEATS = 8
"""Of one scan. The mean of seven is a clean enough reference, and later volumes have drifted further."""
MAX_UNWEIGHTED_B = 50.0
"""In s/mm². Volumes with a higher b-value differ by their direction, so they are not taken for repeats."""
M4RAW_NAME = re.compile(r"(\d+_(?:T1|T2|FLAIR|GRE))\d\d")
"""M4Raw's files state no person or contrast, but are named after both, and end with the repetition's number."""
NONE_FOUND = (
    "found no repeats; give two or more images of one person with the same protocol and geometry, "
    "a 4D file, or raw data with averages or repetitions"
)


@dataclass(frozen=True)
class Candidate:
    """One volume that may be a repeat.

    Attributes:
        source: Names its file, series or image in messages. It holds no identifier of the patient.
        name: The same, with the volume's number if there are several.
        files: Where it is stored. There are none for an image in memory.
        open: Gives the series that it belongs to.
        index: Its place in that series.
    """

    source: str
    name: str
    files: tuple[Path, ...]
    open: Callable[[], Series]
    index: int


@dataclass(frozen=True)
class RepeatGroup:
    """Volumes with one protocol and geometry. Only their voxels can show whether they are true repeats."""

    candidates: tuple[Candidate, ...]
    protocol: str  # a hash of what they share, which tells groups in the same files apart
    n_unused: int = 0  # further ones, beyond MAX_REPEATS

    @property
    def name(self) -> str:
        return self.candidates[0].source

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(path for candidate in self.candidates for path in candidate.files))

    def read(self) -> tuple[Series, list[np.ndarray]]:
        """Return the first repeat's series, for its geometry, and each repeat's magnitudes after `Series.upright`."""
        opened, volumes = [], []
        for open_series, candidates in groupby(self.candidates, lambda candidate: candidate.open):
            opened.append(series := open_series())
            stacks = (series.upright(series.read(candidate.index)) for candidate in candidates)
            volumes += [np.array(np.abs(stack) if series.is_complex else stack, np.float32) for stack in stacks]
        return opened[0], volumes


@dataclass(frozen=True)
class FoundRepeats:
    groups: list[RepeatGroup]
    skipped: list[SkippedFile]  # the images and raw files that are in no group


@dataclass(frozen=True)
class _Contrast:
    """The volumes of one file, series or array that show the same, and what other volumes must share with them."""

    candidates: list[Candidate]
    protocol: tuple[object, ...]


def find_repeats(sources: Iterable[Any], layout: Layout | None = None) -> FoundRepeats:
    """Group the volumes of files, folders, scans and images in memory.

    Several volumes of one contrast in one file or series are a group of their own. Lone volumes are grouped with
    those of the same protocol and geometry.
    """
    sources = list(sources)
    layout = replace(layout or Layout(), separate_averages=True)
    files = files_below(data_file(Path(source)) for source in sources if isinstance(source, str | Path))
    images, skipped = list_images(files)
    contrasts = [
        one for image in images for one in _contrasts_of_series(image.name, image.files, image.series, image.protocol)
    ]
    for path in filter(is_raw, files):
        try:
            named = M4RAW_NAME.fullmatch(path.stem)
            contrasts += _contrasts_of_scan(ScanSource.of_file(path, layout), named[1] if named else "")
        except InputError as error:
            skipped.append(SkippedFile(path_without_identifiers(path), str(error)))
    for number, source in enumerate(sources):
        if isinstance(source, Scan):
            contrasts += _contrasts_of_scan(ScanSource.in_memory(source, number), "")
        elif not isinstance(source, str | Path):
            contrasts += _contrasts_of_series(f"image {number}", (), open_image(source).series, "")

    groups = []
    lone: dict[tuple[object, ...], list[Candidate]] = defaultdict(list)
    for contrast in contrasts:
        if len(contrast.candidates) > 1:
            groups.append(_group(contrast.candidates, contrast.protocol))
        else:
            lone[contrast.protocol] += contrast.candidates
    groups += [_group(candidates, protocol) for protocol, candidates in lone.items() if len(candidates) > 1]
    if not groups:
        raise InputError(f"{skipped[0].name}: {skipped[0].reason}" if skipped and not contrasts else NONE_FOUND)
    alone = [candidates[0].name for candidates in lone.values() if len(candidates) == 1]
    skipped += [SkippedFile(name, "nothing else has its protocol and geometry") for name in alone]
    return FoundRepeats(groups, skipped)


def _group(candidates: list[Candidate], protocol: tuple[object, ...]) -> RepeatGroup:
    return RepeatGroup(tuple(candidates[:MAX_REPEATS]), digest(protocol=protocol), len(candidates[MAX_REPEATS:]))


def _contrasts_of_series(name: str, files: tuple[Path, ...], series: Series, protocol: str) -> Iterator[_Contrast]:
    """Group the volumes of an image series by their echo time, without the diffusion-weighted ones."""

    def open_series() -> Series:
        return series

    by_echo = defaultdict(list)
    for index, volume in enumerate(series.volumes):
        if not volume.skip_reason and (volume.b_value or 0) <= MAX_UNWEIGHTED_B:
            label = _volume_name(name, index, len(series.volumes))
            by_echo[volume.echo_time].append(Candidate(name, label, files, open_series, index))
    grid = _grid_key(series.shape, series.steps if series.affine is None else series.affine)
    return (_Contrast(candidates, (protocol, grid, echo)) for echo, candidates in by_echo.items())


def _contrasts_of_scan(source: ScanSource, protocol: str) -> Iterator[_Contrast]:
    """Group a raw scan's volumes by its counters. It is reconstructed only when a candidate is opened."""

    def open_series() -> Series:
        return replace(Reconstruction(source.read()).series(), reconstruction_maps=None)

    scan = source.read()
    by_contrast = defaultdict(list)
    for index, contrast in enumerate(scan.contrasts or [0] * scan.n_volumes):
        by_contrast[contrast].append(
            Candidate(source.name, _volume_name(source.name, index, scan.n_volumes), source.files, open_series, index)
        )
    header = scan_header(scan)
    grid = _grid_key((scan.n_coils, *map(int, header.get_data_shape()[:3])), header.get_best_affine())
    return (_Contrast(candidates, (protocol, grid, contrast)) for contrast, candidates in by_contrast.items())


def _grid_key(shape: tuple[int, ...], affine: np.ndarray | None) -> tuple[object, ...]:
    """Equal for volumes whose voxels lie at the same places, to a hundredth of a millimetre."""
    return shape, None if affine is None else tuple((np.round(affine, 2) + 0.0).ravel().tolist())


def _volume_name(name: str, index: int, n_volumes: int) -> str:
    return f"{name}, volume {index}" if n_volumes > 1 else name
