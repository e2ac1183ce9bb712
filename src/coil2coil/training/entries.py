"""What the cache's entries are made from, and how: calibrated coil data, or matched repeats."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.coils.slices import CoilSlice
from coil2coil.errors import InputError
from coil2coil.evaluation.repeats.finding import RepeatGroup, find_repeats
from coil2coil.evaluation.repeats.trial import prepare_trials
from coil2coil.identity import digest
from coil2coil.raw.calibration import FEWEST_VOXELS, NOTHING_USABLE, calibrate
from coil2coil.raw.finding import find_scans
from coil2coil.raw.fingerprint import truth_files
from coil2coil.raw.grid import read_first_volume
from coil2coil.raw.layout import Layout
from coil2coil.raw.scan import Scan
from coil2coil.raw.source import ScanSource
from coil2coil.series.inside import inside
from coil2coil.training.cached import write_index, write_truth, write_volume

_ENTRY_NAME = "('0.1.0', ((3, Layout(variable={variable!r}, axes={axes!r}, domain={domain!r}), {mask!r}),))"
"""An entry is named by a hash of this text and the files. Checkpoints hold those names."""

Tell = Callable[[str], None]
Skipped = list[tuple[str, str]]


@dataclass(frozen=True)
class EntrySource:
    """An entry that has not been made yet.

    Attributes:
        origin: The scan or the repeats, whose `name` is for messages.
        files: All the files that decide it.
        settings: All else that does, with a hash of any data that lie in memory.
        write: Fills a folder with it, and tells what it inferred or left out.
        is_portable: Whether another process can make it without being sent the data.
    """

    origin: ScanSource | RepeatGroup
    files: tuple[Path, ...]
    settings: str
    write: Callable[[Path, Tell], None]
    is_portable: bool


def coil_entries(sources: Sequence[Any], mask: str | Path, layout: Layout) -> tuple[list[EntrySource], Skipped]:
    """One for each multi-coil scan, and the names and reasons of what cannot be used."""
    found, entries = find_scans(sources, layout), []
    for source in found.sources:
        truths = (
            {name: path for name, path in truth_files(source.path).items() if path.is_file()} if source.path else {}
        )
        settings = _settings(mask, layout) + ("" if source.files else _scan_digest(source.read()))
        files = (*source.files, *truths.values(), *_mask_files(mask))
        write = partial(_write_coils, source, mask, truths)
        entries.append(EntrySource(source, files, settings, write, is_portable=bool(source.files)))
    return entries, found.skipped


def repeat_entries(sources: Sequence[Any], mask: str | Path, layout: Layout) -> tuple[list[EntrySource], Skipped]:
    """One for each group of repeats, and the names and reasons of what is in none."""
    found, entries = find_repeats(sources, layout), []
    for group in found.groups:
        content = None
        if not all(candidate.files for candidate in group.candidates):
            series, volumes = group.read()
            content = [_array_digest(volumes), series.slicing.voxel_size]
        members = [candidate.index for candidate in group.candidates]
        settings = _settings(mask, layout) + digest(repeats=members, protocol=group.protocol, content=content)
        files = (*group.files, *_mask_files(mask))
        entries.append(EntrySource(group, files, settings, partial(_write_repeats, group, mask), is_portable=False))
    return entries, found.skipped


def _settings(mask: str | Path, layout: Layout) -> str:
    kind = mask if isinstance(mask, str) else "file"
    text = _ENTRY_NAME.format(variable=layout.variable, axes=layout.axes, domain=layout.domain, mask=kind)
    return text if layout.voxel_size is None else f"{text} {layout.voxel_size}"


def _mask_files(mask: str | Path) -> list[Path]:
    return [mask] if isinstance(mask, Path) else []


def _array_digest(arrays: Iterable[np.ndarray | None]) -> str:
    content = hashlib.sha256()
    for array in arrays:
        content.update(b"none" if array is None else b"%a%b" % (array.shape, array.tobytes()))
    return content.hexdigest()


def _scan_digest(scan: Scan) -> str:
    slices = (scan.read(volume, index) for volume, index in np.ndindex(scan.n_volumes, scan.n_slices))
    samples = _array_digest(array for raw in slices for array in (raw.kspace, raw.reference))
    noise = _array_digest([scan.noise.covariance if scan.noise else None])
    return digest(samples=samples, noise=noise, shape=scan.shape, spacing=scan.spacing, order=scan.geometry.order)


def _write_coils(source: ScanSource, mask: str | Path, truths: dict[str, Path], folder: Path, tell: Tell) -> None:
    scan = source.read()
    for note in scan.notes:
        tell(note)
    volumes = [write_volume(folder, v, calibrate(scan, mask, volume=v, tell=tell)) for v in range(scan.n_volumes)]
    if sum(sum(volume["usable"]) for volume in volumes) < FEWEST_VOXELS:
        raise InputError(NOTHING_USABLE)
    for name, path in truths.items():
        stack = scan.geometry.to_stack(read_first_volume(path)[0])
        if stack.shape == (scan.n_slices, *volumes[0]["shape"][2:]):
            write_truth(folder, name, abs(stack))
    write_index(folder, volumes, scan.spacing)


def _write_repeats(group: RepeatGroup, mask: str | Path, folder: Path, tell: Tell) -> None:
    """Each repeat is stored as the images of one coil, with zeros where the denoiser would pass zeros to a network."""
    trials, notes = prepare_trials(group, mask)
    volumes: list[dict[str, Any]] = []
    for note in (*(trial.describe() for trial in trials), *notes):
        tell(note)
    for trial in trials:
        for pair, floor in zip(trial.matched.pairs, trial.floors, strict=True):
            images = (np.where(inside(plane), plane, 0)[None] for plane in pair.input)
            slices = (
                CoilSlice(image, np.ones_like(image), np.eye(1), usable)
                for image, usable in zip(images, pair.mask, strict=True)
            )
            write_truth(folder, "reference", pair.reference, len(volumes))
            write_truth(folder, "floor", floor, len(volumes))
            volumes.append(write_volume(folder, len(volumes), slices) | {"noise_ratio": pair.noise_ratio})
    write_index(folder, volumes, trials[0].matched.voxel_size)
