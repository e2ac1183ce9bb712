"""Finding what the training cache's entries are made from, and making them: from coil data, or from repeats."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.errors import InputError
from coil2coil.evaluation.repeats.discovery import RepeatGroup, find_repeats
from coil2coil.evaluation.repeats.scorer import prepare_scorers
from coil2coil.hashing import digest
from coil2coil.raw.calibration import MIN_USABLE_VOXELS, NOTHING_USABLE, calibrate
from coil2coil.raw.layout import Layout
from coil2coil.raw.nifti_grid import read_first_volume
from coil2coil.raw.scan import Scan
from coil2coil.raw.scan_discovery import find_scans
from coil2coil.raw.scan_files import truth_files
from coil2coil.raw.scan_source import ScanSource
from coil2coil.series.valid_mask import valid_mask
from coil2coil.training.data.cache_entry import LabelImage, VolumeIndex, write_index, write_label, write_volume

_SETTINGS_TEXT = "('0.1.0', ((3, Layout(variable={variable!r}, axes={axes!r}, domain={domain!r}), {mask!r}),))"
"""An entry is named by a hash of this text and the files. Checkpoints hold those names, so it must never change."""

AddNote = Callable[[str], None]


class Remark(NamedTuple):
    """A sentence for the user about one scan, such as why it was skipped."""

    name: str
    text: str


@dataclass(frozen=True)
class EntrySource:
    """An entry that has not been made yet.

    Attributes:
        origin: The scan or the repeats, whose `name` is for messages.
        files: All the files that decide the entry.
        settings: All else that does, with a hash of any data that lie in memory.
        write: Fills a folder with the entry, and notes what it inferred or left out.
        is_portable: Whether another process can make the entry without being sent the data.
    """

    origin: ScanSource | RepeatGroup
    files: tuple[Path, ...]
    settings: str
    write: Callable[[Path, AddNote], None]
    is_portable: bool


@dataclass(frozen=True)
class FoundSources:
    """The sources of entries among the user's inputs, and the inputs that cannot be used, with their reasons."""

    sources: list[EntrySource]
    skipped: list[Remark]


def find_coil_sources(inputs: Sequence[Any], mask: str | Path, layout: Layout) -> FoundSources:
    """Find one source for each multi-coil scan. A simulated scan's label images are taken from beside it."""
    found = find_scans(inputs, layout)
    sources = []
    for scan in found.sources:
        candidates = truth_files(scan.path) if scan.path else {}
        labels = {LabelImage(kind): path for kind, path in candidates.items() if path.is_file()}
        settings = _settings_text(mask, layout)
        if not scan.files:
            settings += _scan_digest(scan.read())
        files = (*scan.files, *labels.values(), *_mask_files(mask))
        write = partial(_write_coils, scan, mask, labels)
        sources.append(EntrySource(scan, files, settings, write, is_portable=bool(scan.files)))
    return FoundSources(sources, [Remark(name, reason) for name, reason in found.skipped])


def find_repeat_sources(inputs: Sequence[Any], mask: str | Path, layout: Layout) -> FoundSources:
    """Find one source for each group of scans that may be repeats of each other."""
    found = find_repeats(inputs, layout)
    sources = []
    for group in found.groups:
        content = None
        if not all(candidate.files for candidate in group.candidates):
            series, volumes = group.read()
            content = [_array_digest(volumes), series.slicing.voxel_size]
        members = [candidate.index for candidate in group.candidates]
        settings = _settings_text(mask, layout) + digest(repeats=members, protocol=group.protocol, content=content)
        files = (*group.files, *_mask_files(mask))
        sources.append(EntrySource(group, files, settings, partial(_write_repeats, group, mask), is_portable=False))
    return FoundSources(sources, [Remark(name, reason) for name, reason in found.skipped])


def _settings_text(mask: str | Path, layout: Layout) -> str:
    kind = mask if isinstance(mask, str) else "file"
    text = _SETTINGS_TEXT.format(variable=layout.variable, axes=layout.axes, domain=layout.domain, mask=kind)
    return text if layout.voxel_size is None else f"{text} {layout.voxel_size}"


def _mask_files(mask: str | Path) -> list[Path]:
    return [mask] if isinstance(mask, Path) else []


def _array_digest(arrays: Iterable[np.ndarray | None]) -> str:
    """Hash the shapes and values of arrays."""
    content = hashlib.sha256()
    for array in arrays:
        content.update(b"none" if array is None else b"%a%b" % (array.shape, array.tobytes()))
    return content.hexdigest()


def _scan_digest(scan: Scan) -> str:
    """Hash a scan that lies in memory, and so has no file to be known by."""
    slices = (scan.read(volume, index) for volume, index in np.ndindex(scan.n_volumes, scan.n_slices))
    samples = _array_digest(array for raw in slices for array in (raw.kspace, raw.reference))
    noise = _array_digest([scan.noise.covariance if scan.noise else None])
    return digest(samples=samples, noise=noise, shape=scan.shape, spacing=scan.spacing, order=scan.geometry.order)


def _write_coils(
    source: ScanSource, mask: str | Path, labels: dict[LabelImage, Path], folder: Path, add_note: AddNote
) -> None:
    """Calibrate every volume of a scan into an entry, with those of its label images that have the scan's shape."""
    scan = source.read()
    for note in scan.notes:
        add_note(note)
    volumes = [
        write_volume(folder, volume, calibrate(scan, mask, volume=volume, tell=add_note))
        for volume in range(scan.n_volumes)
    ]
    if sum(sum(volume.usable) for volume in volumes) < MIN_USABLE_VOXELS:
        raise InputError(NOTHING_USABLE)
    n_slices, _, rows, columns = volumes[0].shape
    for kind, path in labels.items():
        stack = scan.geometry.to_stack(read_first_volume(path)[0])
        if stack.shape == (n_slices, rows, columns):
            write_label(folder, kind, abs(stack))
    write_index(folder, volumes, scan.spacing)


def _write_repeats(group: RepeatGroup, mask: str | Path, folder: Path, add_note: AddNote) -> None:
    """Match a group's repeats, and write each as one volume of an entry, with its reference and noise floor."""
    scorers, notes = prepare_scorers(group, mask)
    for scorer in scorers:
        add_note(scorer.describe())
    for note in notes:
        add_note(note)
    volumes: list[VolumeIndex] = []
    for scorer in scorers:
        for pair, floor in zip(scorer.matched.pairs, scorer.floors, strict=True):
            number = len(volumes)
            write_label(folder, LabelImage.REFERENCE, pair.reference, number)
            write_label(folder, LabelImage.FLOOR, floor, number)
            slices = map(_as_one_coil, pair.input, pair.mask)
            volumes.append(write_volume(folder, number, slices, float(pair.noise_ratio)))
    write_index(folder, volumes, scorers[0].matched.voxel_size)


def _as_one_coil(plane: np.ndarray, usable: np.ndarray) -> CoilSlice:
    """Present a magnitude slice as the image of one uniform coil, with zeros where a network would be given zeros."""
    image = np.where(valid_mask(plane), plane, 0)[None]
    return CoilSlice(image, maps=np.ones_like(image), covariance=np.eye(1), mask=usable)
