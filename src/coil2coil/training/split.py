"""Setting data aside for validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coil2coil.training.cached import CachedScan

MOST_HELD_OUT = 6
FEWEST_SLICES = 4
"""A lone scan with fewer slices of tissue is split by region."""


@dataclass(frozen=True)
class Part:
    """Some slices of a scan, and the columns of them that count."""

    scan: CachedScan
    indices: tuple[int, ...]
    columns: np.ndarray | bool = True


@dataclass(frozen=True)
class Split:
    training: list[Part]
    held_out: list[Part]
    by: str


def _with_tissue(scan: CachedScan) -> tuple[int, ...]:
    return tuple(index for index, n_voxels in enumerate(scan.usable) if n_voxels)


def split_repeats(scans: Sequence[CachedScan], rng: np.random.Generator) -> Split:
    """Hold out whole sets of repeats if there are many, and else the same slices or band of every repeat of each.

    A site's few sets mostly differ in their protocol, so one that was held out whole would say little of the others.
    """
    sources = sorted({scan.source for scan in scans})
    if len(sources) > MOST_HELD_OUT:
        return split(scans, rng)
    training, held_out, kinds = [], [], set()
    for source in sources:
        repeats = [scan for scan in scans if scan.source == source]
        own = split(repeats, rng)
        training += own.training
        held_out += [replace(own.held_out[0], scan=scan) for scan in repeats[: MOST_HELD_OUT // len(sources)]]
        kinds.add(own.by)
    return Split(training, held_out, " and ".join(sorted(kinds)))


def split(scans: Sequence[CachedScan], rng: np.random.Generator) -> Split:
    """Hold out whole files; of a lone file a run of slices; of a lone slice a band. Repeats stay together."""
    sources = sorted({scan.source for scan in scans})
    if len(sources) > 1:
        held = set(rng.choice(sources, min(MOST_HELD_OUT, max(1, len(sources) // 10)), replace=False))
        parts = [Part(scan, _with_tissue(scan)) for scan in scans]
        one_each = {part.scan.source: part for part in reversed(parts) if part.scan.source in held}
        return Split([part for part in parts if part.scan.source not in held], list(one_each.values()), "scan")

    first, indices = scans[0], _with_tissue(scans[0])
    if len(indices) >= FEWEST_SLICES:
        run = indices[len(indices) // 3 :][: max(1, len(indices) // 8)]
        parts = [Part(scan, tuple(index for index in _with_tissue(scan) if index not in run)) for scan in scans]
        return Split(parts, [Part(first, run)], "slice")

    voxels = np.cumsum(sum(first.slice(index).mask.sum(axis=0) for index in indices))
    band = (voxels > 0.2 * voxels[-1]) & (voxels <= 0.4 * voxels[-1])
    return Split([Part(scan, _with_tissue(scan), ~band) for scan in scans], [Part(first, indices, band)], "region")
