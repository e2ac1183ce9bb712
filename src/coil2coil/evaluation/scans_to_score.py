"""What `evaluate` scores: each multi-coil scan, or each group of repeats, among the user's files and scans."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.evaluation.repeats.discovery import RepeatGroup, find_repeats
from coil2coil.evaluation.repeats.scorer import RepeatScorer, prepare_scorers
from coil2coil.evaluation.scan_scorer import ScanScorer
from coil2coil.formats.image_listing import SkippedFile
from coil2coil.raw.layout import Layout
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan_discovery import find_scans
from coil2coil.raw.scan_source import ScanSource


@dataclass(frozen=True)
class PreparedCase:
    """A case that has been read.

    Attributes:
        scorers: Each scores any number of denoisers on the same noise.
        notes: What was inferred or found on reading.
        doubts: What was left out, or may make the score less certain.
    """

    scorers: Sequence[ScanScorer | RepeatScorer]
    notes: Sequence[str]
    doubts: Sequence[str]


@dataclass(frozen=True)
class Case:
    """A scan or a group of repeats that has been found, but not yet read."""

    name: str  # for messages; it holds no identifier of the patient
    path: Path | None  # its first file
    prepare: Callable[[], PreparedCase]


def find_cases(
    sources: Sequence[Any], layout: Layout, *, repeats: bool, mask: str | Path, volume: int, seed: int
) -> tuple[list[Case], list[SkippedFile]]:
    """Find the cases without reading them. Also return the name and the reason of whatever belongs to none."""
    if not repeats:
        scans = find_scans(sources, layout)
        prepare = partial(_prepare_scan, mask=mask, volume=volume, seed=seed)
        return [Case(source.name, source.path, partial(prepare, source)) for source in scans.sources], scans.skipped
    if volume:
        raise InputError("`repeats=True` scores every repeat; leave out `volume`")
    found = find_repeats(sources, layout)
    cases = [Case(one.name, next(iter(one.files), None), partial(_prepare_repeats, one, mask)) for one in found.groups]
    return cases, found.skipped


def _prepare_scan(source: ScanSource, *, mask: str | Path, volume: int, seed: int) -> PreparedCase:
    scan = source.read()
    reconstruction = Reconstruction(scan)
    notes = list(scan.notes)
    doubts = reconstruction.findings.notes
    if scan.n_volumes > 1:
        notes.append(f"scoring volume {volume} of {scan.n_volumes}")
    return PreparedCase([ScanScorer(reconstruction, mask, volume=volume, seed=seed)], notes, doubts)


def _prepare_repeats(group: RepeatGroup, mask: str | Path) -> PreparedCase:
    scorers, left_out = prepare_scorers(group, mask)
    return PreparedCase(scorers, [scorer.describe() for scorer in scorers], left_out)
