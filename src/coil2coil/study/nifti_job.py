"""A NIfTI file with its sidecars."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from coil2coil.errors import Skip
from coil2coil.formats import bids, nifti, nifti_kinds
from coil2coil.series import kinds
from coil2coil.series.series import Series
from coil2coil.study.job import Entry
from coil2coil.study.options import Options
from coil2coil.study.volume_job import VolumeJob


class NiftiJob(VolumeJob):
    def __init__(self, entry: Entry, bids_root: Path | None, options: Options) -> None:
        super().__init__(entry)
        with entry.guard():
            self.header = nifti.read_header(entry.source)
            sidecar = bids.metadata(entry.source, bids_root)
            self.number = number if isinstance(number := sidecar.get("SeriesNumber"), int) else None
            self.said_magnitude = not kinds.MAGNITUDE_TERMS.isdisjoint(nifti_kinds.image_type(sidecar))
            if reason := nifti_kinds.reason_to_skip(entry.source, self.header, sidecar, force=options.force):
                raise Skip(reason)
            if bids_root:
                self.companions = bids.companions(entry.source, entry.target, bids_root)

    def content(self) -> str:
        return nifti.content_hash(self.entry.source)

    def open(self) -> AbstractContextManager[Series]:
        return nifti.open_series(self.entry.source, self.header)

    def survey(self, series: Series) -> Series:
        for volume in map(series.read, range(len(series.volumes))):
            if not self.said_magnitude and (reason := kinds.reason_from_values(volume)):
                raise Skip(reason)
            self.n_not_finite += volume.size - int(np.count_nonzero(np.isfinite(volume)))
        return replace(series)
