"""Denoising one DICOM series, volume by volume. A file is in memory from its first volume to its last."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from coil2coil.errors import InputError
from coil2coil.images import kinds
from coil2coil.images.dicom import derive, encoding, stacks
from coil2coil.images.dicom.header import Header, Slice
from coil2coil.images.dicom.pixels import Pixels
from coil2coil.images.geometry import Comparison, apply_to_slices, spread
from coil2coil.images.kinds import Skip
from coil2coil.images.limits import check_size
from coil2coil.study.job import DYNAMIC, Entry, Job, Status, explain, is_needed
from coil2coil.study.settings import Settings

PASSED_THROUGH = "frames that are not magnitude images were passed through unchanged"


@dataclass
class _File:
    """A file in progress."""

    entry: Entry
    fingerprint: str = ""
    needed: dict[Path, derive.Product] = field(default_factory=dict)
    pixels: Pixels | None = None
    unreadable: bool = False
    result: np.ndarray | None = None
    changed: set[int] = field(default_factory=set)
    reason_unchanged: str = ""


class DicomJob(Job):
    def __init__(self, first: Header) -> None:
        super().__init__([], first.number, first.description)
        self.slices: list[Slice] = []

    def add(self, entry: Entry, header: Header) -> None:
        self.entries.append(entry)
        self.slices += header.slices
        self.may_be_shown &= not header.has_burned_in_text
        if header.is_dynamic:
            self.notes.add(DYNAMIC)

    @property
    def label(self) -> str:
        return " ".join(str(part) for part in ("Series", self.number, self.description) if part not in (None, ""))

    def run(self, settings: Settings) -> Iterator[Entry]:
        entries = {entry.source: entry for entry in self.entries}
        volumes = list(stacks.volumes(self.slices))
        if stacks.has_repeats(volumes):
            self.notes.add(DYNAMIC)
        slices_left = Counter(one.path for one in self.slices)
        files: dict[Path, _File] = {}
        for volume in volumes:
            paths = dict.fromkeys(one.path for one in volume)
            files |= {path: _open(entries[path], settings) for path in paths if path not in files}
            if any(files[path].needed for path in paths):
                try:
                    self._denoise(volume, files, settings)
                except (InputError, MemoryError) as error:
                    for path in paths:
                        entries[path].settle(Status.FAILED, explain(error))
            slices_left.subtract(one.path for one in volume)
            for path in paths:
                if not slices_left[path]:
                    self._finish(files.pop(path), settings)
                    yield entries[path]

    def comparisons(self, limit: int) -> Iterator[Comparison]:
        targets = {entry.source: entry.target for entry in self.entries if entry.has_output}
        volumes = stacks.volumes(self.slices)
        found = [stack for volume in volumes for stack in stacks.stacks([one for one in volume if one.path in targets])]
        for stack in (found[index] for index in spread(len(found), limit)):
            paths = {one.path for one in stack}
            before = _real(stack, {path: Pixels.read(path) for path in paths})
            after = _real(stack, {path: Pixels.read(targets[path]) for path in paths})
            yield before.T, after.T, stacks.voxel_steps(stack)

    def _denoise(self, volume: list[Slice], files: dict[Path, _File], settings: Settings) -> None:
        check_size((*volume[0].shape, len(volume)))
        pixels = {one.path: found for one in volume if (found := _load(files[one.path]))}
        for stack in stacks.stacks([one for one in volume if one.path in pixels]):
            before = _real(stack, pixels)
            if not stack[0].said_magnitude and (reason := kinds.reason_from_values(before)):
                for one in stack:
                    files[one.path].reason_unchanged = reason
                continue
            steps = stacks.voxel_steps(stack)
            after = before if settings.dry_run else apply_to_slices(settings.denoise, before.T, steps).T
            for one, old, new in zip(stack, before, after, strict=True):
                file, source = files[one.path], pixels[one.path]
                if file.result is None:
                    file.result = source.stored.copy()
                place = (one.frame, *one.tile)
                file.result[place] = source.moved(source.stored[place], new - old, one.rescale)
                file.changed.add(one.frame)

    def _finish(self, file: _File, settings: Settings) -> None:
        if file.entry.status is not Status.PENDING:
            return
        with file.entry.guard():
            if file.pixels is None or file.result is None:
                raise Skip(file.reason_unchanged)
            if len(file.changed) < len(file.result):
                self.notes.add(PASSED_THROUGH)
            for path, product in [] if settings.dry_run else file.needed.items():
                dataset = derive.derive(
                    file.pixels.dataset, product, file.changed, settings.description, file.fingerprint
                )
                stored = file.result
                if product is derive.RESIDUAL:
                    stored = derive.as_residual(dataset, file.pixels.stored, file.result)
                encoding.write(path, dataset, stored, overwrite=settings.overwrite)
            file.entry.settle(Status.WOULD_DENOISE if settings.dry_run else Status.DENOISED)


def _open(entry: Entry, settings: Settings) -> _File:
    file = _File(entry)
    with entry.guard():
        file.fingerprint = settings.fingerprint(entry.source)
        file.needed = {
            path: product
            for path, product in zip(entry.outputs, [derive.DENOISED, derive.RESIDUAL], strict=False)
            if is_needed(path, partial(derive.is_done, product=product, fingerprint=file.fingerprint), settings)
        }
        if not file.needed:
            entry.settle(Status.ALREADY_DONE)
    return file


def _load(file: _File) -> Pixels | None:
    """The file's pixels. Those of a file that is done are read too, since its neighbours draw on them."""
    if file.pixels is None and not file.unreadable:
        with file.entry.guard():
            file.pixels = Pixels.read(file.entry.source)
        file.unreadable = file.pixels is None
    return file.pixels


def _real(stack: list[Slice], pixels: dict[Path, Pixels]) -> np.ndarray:
    """(n_slices, rows, columns) real values."""
    values = np.empty((len(stack), *stack[0].shape), np.float32)
    for plane, one in zip(values, stack, strict=True):
        plane[:] = pixels[one.path].real(pixels[one.path].stored[one.frame][one.tile], one.rescale)
    return values
