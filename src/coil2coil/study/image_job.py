"""A NIfTI file, or one of its kin, with its sidecars."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.formats import bids, evidence
from coil2coil.formats.volume_file import open_file
from coil2coil.series import kinds
from coil2coil.series.joining import Phase
from coil2coil.series.series import Series
from coil2coil.series.values import reason_from_values
from coil2coil.study.job import Entry
from coil2coil.study.options import Options
from coil2coil.study.volume_job import VolumeJob


class ImageJob(VolumeJob):
    def __init__(self, entry: Entry, bids_root: Path | None, options: Options) -> None:
        super().__init__(entry)
        self.root, self.assume_magnitude = bids_root, options.assume_magnitude
        self.fields: dict[str, Any] = {}
        self._left_out: dict[int, str] | None = None
        with entry.guard():
            self.file = open_file(entry.source)
            sidecars = [(path, bids.read_json(path)) for path in bids.sidecars(entry.source, ".json", bids_root)]
            self.fields = {key: value for _, fields in sidecars for key, value in fields.items()}
            with suppress(TypeError, ValueError, OverflowError):
                self.number = int(float(self.fields["SeriesNumber"])) if "SeriesNumber" in self.fields else None
            reason = self.file.objection
            if not (reason or options.assume_magnitude or self.file.is_complex):
                reason = evidence.reason_from_words(entry.source, sidecars)
                self.is_phase = bool(reason and (reason.startswith(kinds.PHASE) or self.fields.get("Units") == "rad"))
            if not (reason or options.force):
                reason = kinds.OURS if self.file.is_ours else evidence.reason_from_vendor(entry.source, sidecars)
            if reason:
                raise Skip(reason)

    @property
    def label(self) -> str:
        """A BIDS name holds pseudonyms only. Any other may be a patient's, so the sidecar must speak for it."""
        if self.root:
            return self.description.replace("_", " ") + self.size
        suffix = bids.entities(self.entry.source.name)["suffix"]
        kind = self.fields.get("SeriesDescription") or f"{suffix if suffix in bids.COMMON_SUFFIXES else 'Volume'} image"
        return f"Series {self.number} " * (self.number is not None) + f"{kind}{self.size}"

    @contextmanager
    def open(self) -> Iterator[Series]:
        with self.file.open() as series:
            if self._left_out is None:
                self._left_out = {} if self.is_phase else self._survey(series)
            volumes = [replace(one, left_out=self._left_out.get(n)) for n, one in enumerate(series.volumes)]
            yield replace(series, volumes=volumes)

    @contextmanager
    def open_phase(self) -> Iterator[Phase | None]:
        with ExitStack() as stack:
            phase = None
            try:
                self.file.content()
                phase = Phase.scaled(
                    stack.enter_context(self.file.open()), in_radians=self.fields.get("Units") == "rad"
                )
            except (InputError, OSError) as error:
                self.entry.give_up(error)
            yield phase

    def _survey(self, series: Series) -> dict[int, str]:
        """The volumes that are no magnitude images, each with its reason."""
        count, left_out = len(series.volumes), {}
        if not self.assume_magnitude:
            tables = bids.asl_context(self.entry.source, self.root)
            left_out = {**self.file.left_out, **(evidence.asl_maps(tables[-1], count) if tables else {})}
        for index, volume in enumerate(map(series.read, range(count))):
            self.n_not_finite += volume.size - int(np.count_nonzero(np.isfinite(volume)))
            if not (self.assume_magnitude or index in left_out) and (reason := reason_from_values(volume)):
                left_out[index] = kinds.with_evidence(reason)
        if len(left_out) == count:
            raise Skip(left_out[0])
        for reason in set(left_out.values()):
            numbers = [str(index) for index in sorted(left_out) if left_out[index] == reason]
            listed = ", ".join(numbers[:8]) + ", ..." * (len(numbers) > 8)
            self.notes.add(f"passed through unchanged, volume {listed} (from 0): {reason}")
        return left_out
