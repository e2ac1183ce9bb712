"""Denoising one NIfTI file, volume by volume."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from coil2coil.files import atomic_write
from coil2coil.images import bids, kinds, nifti, nifti_kinds
from coil2coil.images.formats import split_ending
from coil2coil.images.geometry import Comparison, apply_to_slices, spread
from coil2coil.images.kinds import Skip
from coil2coil.study.job import DYNAMIC, Entry, Job, Status, is_needed
from coil2coil.study.settings import Settings

PATIENT_FIELDS = ("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber")


class NiftiJob(Job):
    def __init__(self, entry: Entry, bids_root: Path | None, *, force: bool) -> None:
        super().__init__([entry], description=split_ending(entry.source.name)[0])
        self.entry = entry
        self.identifiers: set[str] = set()
        self.companions: dict[Path, bytes] = {}
        with entry.guard():
            self.header = nifti.read_header(entry.source)
            sidecar = bids.metadata(entry.source, bids_root)
            self.identifiers = {str(sidecar[key]) for key in PATIENT_FIELDS if sidecar.get(key)}
            self.number = number if isinstance(number := sidecar.get("SeriesNumber"), int) else None
            self.said_magnitude = not kinds.MAGNITUDE_TERMS.isdisjoint(nifti_kinds.image_type(sidecar))
            if reason := nifti_kinds.reason_to_skip(entry.source, self.header, sidecar, force=force):
                raise Skip(reason)
            if bids_root:
                self.companions = bids.companions(entry.source, entry.target, bids_root)
            if nifti.n_volumes(self.header) > 1:
                self.notes.add(DYNAMIC)

    @property
    def label(self) -> str:
        suffix = bids.entities(self.entry.source.name)["suffix"]
        shape = " × ".join(map(str, self.header.get_data_shape()))
        return f"{suffix if suffix in bids.COMMON_SUFFIXES else 'NIfTI'} image, {shape}"

    @property
    def outputs(self) -> list[Path]:
        images = super().outputs
        return images and [*images, *self.companions]

    def run(self, settings: Settings) -> Iterator[Entry]:
        entry = self.entry
        with entry.guard():
            fingerprint = settings.fingerprint(entry.source)
            marks = dict(zip(entry.outputs, [fingerprint, fingerprint[12:]], strict=False))  # a residual has its own
            images = {
                path: mark
                for path, mark in marks.items()
                if is_needed(path, partial(nifti.is_done, fingerprint=mark), settings)
            }
            small = [path for path in self.companions if is_needed(path, self._is_same_companion, settings)]
            if images:
                self._write(images, settings)
            for path in [] if settings.dry_run else small:
                with atomic_write(path, overwrite=settings.overwrite) as stream:
                    stream.write(self.companions[path])
            made = Status.WOULD_DENOISE if settings.dry_run else Status.DENOISED
            entry.settle(made if images or small else Status.ALREADY_DONE)
        yield entry

    def comparisons(self, limit: int) -> Iterator[Comparison]:
        chosen = spread(nifti.n_volumes(self.header), limit)
        before, after = (
            nifti.read_volumes(path, nifti.read_header(path)) for path in (self.entry.source, self.entry.target)
        )
        for index, pair in enumerate(zip(before, after, strict=True)):
            if index in chosen:
                yield *pair, nifti.voxel_steps(self.header)

    def _is_same_companion(self, path: Path) -> bool:
        return path.read_bytes() == self.companions[path]

    def _write(self, marks: dict[Path, str], settings: Settings) -> None:
        with ExitStack() as stack:
            writers = {}
            for path, mark in [] if settings.dry_run else marks.items():
                header = nifti.derived_header(self.header, settings.model.sha256, mark)
                if path == self.entry.residual:
                    header["cal_min"] = header["cal_max"] = 0
                writers[path] = stack.enter_context(nifti.volume_writer(path, header, overwrite=settings.overwrite))
            for volume in nifti.read_volumes(self.entry.source, self.header):
                if not self.said_magnitude and (reason := kinds.reason_from_values(volume)):
                    raise Skip(reason)
                self.n_not_finite += volume.size - int(np.count_nonzero(np.isfinite(volume)))
                if writers:
                    result = apply_to_slices(settings.denoise, volume, nifti.voxel_steps(self.header))
                    for path, append in writers.items():
                        with np.errstate(invalid="ignore"):
                            append(result if path == self.entry.target else np.subtract(volume, result, out=volume))
                    del result
