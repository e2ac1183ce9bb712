"""Splitting the scans into training data and data that are held out for validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coil2coil.training.data.cache_entry import CachedScan

FILES_PER_HELD_OUT_FILE = 10
MAX_HELD_OUT_SCANS = 6
"""This bounds the time that a validation takes."""
MIN_SLICES = 4
"""A lone scan with fewer slices of tissue is split by region."""
SLICES_PER_HELD_OUT_SLICE = 8
BAND_START, BAND_END = 0.2, 0.4
"""The held-out band of columns, as shares of the tissue counted from the first column."""


@dataclass(frozen=True)
class ScanPart:
    """Some slices of a scan.

    Attributes:
        scan: The scan.
        indices: The slices.
        columns: The mask of the columns that count in the loss or the score, or True for all of them.
    """

    scan: CachedScan
    indices: tuple[int, ...]
    columns: np.ndarray | bool = True


@dataclass(frozen=True)
class Split:
    """The two sides of the data. `unit` names the unit that was held out, for the user to read."""

    training: list[ScanPart]
    held_out: list[ScanPart]
    unit: str


def split(scans: Sequence[CachedScan], rng: np.random.Generator) -> Split:
    """Hold out whole files if there are several, else some slices if there are enough, and else a band of columns.

    The echoes and repetitions of one file show the same anatomy, so they are all split in the same way.
    """
    sources = _sources(scans)
    if len(sources) > 1:
        return _split_by_scan(scans, sources, rng)
    if len(_slices_with_tissue(scans[0])) >= MIN_SLICES:
        return _split_by_slice(scans)
    return _split_by_region(scans)


def split_repeats(scans: Sequence[CachedScan], rng: np.random.Generator) -> Split:
    """Hold out whole sets of repeats if there are many, and else the same slices or band of every repeat of each.

    A site's few sets mostly differ in their protocol, so one that was held out whole would say little of the others.
    """
    sources = _sources(scans)
    if len(sources) > MAX_HELD_OUT_SCANS:
        return split(scans, rng)
    training, held_out, units = [], [], set()
    for source in sources:
        repeats = [scan for scan in scans if scan.source == source]
        of_source = split(repeats, rng)
        (held_out_part,) = of_source.held_out
        training += of_source.training
        held_out += [replace(held_out_part, scan=scan) for scan in repeats[: MAX_HELD_OUT_SCANS // len(sources)]]
        units.add(of_source.unit)
    return Split(training, held_out, " and ".join(sorted(units)))


def _sources(scans: Sequence[CachedScan]) -> list[str]:
    return sorted({scan.source for scan in scans})


def _slices_with_tissue(scan: CachedScan) -> tuple[int, ...]:
    return tuple(index for index, n_voxels in enumerate(scan.usable) if n_voxels)


def _split_by_scan(scans: Sequence[CachedScan], sources: list[str], rng: np.random.Generator) -> Split:
    """Hold out a tenth of the files, and validate on the first volume of each."""
    n_held_out = min(MAX_HELD_OUT_SCANS, max(1, len(sources) // FILES_PER_HELD_OUT_FILE))
    held_out_sources = set(rng.choice(sources, n_held_out, replace=False))
    parts = [ScanPart(scan, _slices_with_tissue(scan)) for scan in scans]
    training = [part for part in parts if part.scan.source not in held_out_sources]
    first_volumes = {part.scan.source: part for part in reversed(parts) if part.scan.source in held_out_sources}
    return Split(training, list(first_volumes.values()), "scan")


def _split_by_slice(scans: Sequence[CachedScan]) -> Split:
    """Hold out an eighth of the slices, in one block that begins a third of the way through the tissue."""
    indices = _slices_with_tissue(scans[0])
    first = len(indices) // 3
    held_out = indices[first : first + max(1, len(indices) // SLICES_PER_HELD_OUT_SLICE)]
    training = [
        ScanPart(scan, tuple(index for index in _slices_with_tissue(scan) if index not in held_out)) for scan in scans
    ]
    return Split(training, [ScanPart(scans[0], held_out)], "slice")


def _split_by_region(scans: Sequence[CachedScan]) -> Split:
    """Hold out the band of columns that has a fifth of the tissue."""
    indices = _slices_with_tissue(scans[0])
    voxels_per_column = sum(scans[0].slice(index).mask.sum(axis=0) for index in indices)
    cumulative = np.cumsum(voxels_per_column)
    band = (cumulative > BAND_START * cumulative[-1]) & (cumulative <= BAND_END * cumulative[-1])
    training = [ScanPart(scan, _slices_with_tissue(scan), ~band) for scan in scans]
    return Split(training, [ScanPart(scans[0], indices, band)], "region")
