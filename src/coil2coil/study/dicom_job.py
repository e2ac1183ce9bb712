"""The files of one DICOM series: which outputs are done or outdated, and writing the rest."""

import gzip
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.formats.dicom import stacks
from coil2coil.formats.dicom.instance import Instance
from coil2coil.formats.dicom.phases import Phases
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.reading import read
from coil2coil.formats.dicom.series import DicomSeries, StackReader
from coil2coil.formats.dicom.uids import Uids, read_mark, same_lineage
from coil2coil.formats.names import is_gzip_name
from coil2coil.series.series import Product, Result, Series
from coil2coil.study.job import DYNAMIC, PHASE_LEFT_OUT, PHASE_USED, Entry, Job, Status
from coil2coil.study.options import Options
from coil2coil.study.outputs import Output, Standing, still_needed, writing

PASSED_THROUGH = "frames that are not magnitude images were passed through unchanged"


class DicomJob(Job):
    def __init__(self, first: Instance, may_remove: Callable[[Path], bool] | None) -> None:
        """`may_remove` is None where the input is one file, which may be a mere part of its series."""
        super().__init__([], first.number, first.description, source_uid=first.series_uid or None)
        self._instances: dict[Instance, Entry] = {}
        self._may_remove = may_remove
        self._outdated: set[str] = set()  # the UIDs of earlier outputs' series
        self._phases: Phases | None = None

    def add(self, entry: Entry, instance: Instance) -> None:
        self.entries.append(entry)
        self._instances[instance], entry.source_uid = entry, instance.uid or None
        self.may_be_shown &= not instance.has_burned_in_text
        if instance.is_dynamic:
            self.notes.add(DYNAMIC)

    @property
    def label(self) -> str:
        return " ".join(str(part) for part in ("Series", self.number, self.description) if part not in (None, ""))

    def run(self, denoiser: Denoiser, options: Options) -> Iterator[Entry]:
        try:
            yield from self._run(denoiser, options)
        except (InputError, OSError, MemoryError) as error:
            for entry in self.pending:
                entry.give_up(error)
                yield entry

    def comparisons(self) -> Iterator[tuple[Series, Series]]:
        kept = (
            [one for one in stack if self._instances[one.instance].has_output]
            for g in self._series.groups
            for stack in g
        )
        for group in stacks.by_geometry(part for stack in kept for part in stacks.stacks(stack)):
            before = self._series.series(group)
            written = StackReader(group, lambda one: Pixels.take(read(self._instances[one].target)))
            yield before, replace(before, read=written)
        self._series.close()

    def _run(self, denoiser: Denoiser, options: Options) -> Iterator[Entry]:
        made, needed = denoiser.provenance, {}
        instances = [one for one, entry in self._instances.items() if entry.status is Status.PENDING]
        self._series = series = DicomSeries(
            sorted(instances, key=lambda one: len(str(self._instances[one].source))), self._phases
        )
        if series.has_repeats:
            self.notes.add(DYNAMIC)
        self.notes |= {PHASE_USED} if any(series.phases) else {PHASE_LEFT_OUT} if series.phase_left_out else set()
        for instance in instances:
            with (entry := self._instances[instance]).guard():
                if instance.objection:
                    raise instance.objection
                uids = {product: series.uids(instance, product, made) for product in entry.outputs}
                self.output_uid, entry.output_uid = uids[Product.DENOISED].series, uids[Product.DENOISED].instance
                if len(series.changed[instance]) < instance.n_frames:
                    self.notes.add(PASSED_THROUGH)
                outputs = (Output(entry.outputs[p], partial(self._judge, instance, uids[p])) for p in uids)
                if (missing := still_needed(outputs, overwrite=options.overwrite)) and not options.dry_run:
                    needed[instance] = missing
                else:
                    entry.settle(Status.WOULD_DENOISE if missing else Status.ALREADY_DONE)
            if entry.status is not Status.PENDING:
                yield entry
        if needed and self._outdated:
            self._remove_outdated({output.path for outputs in needed.values() for output in outputs})
        noise_map = Product.NOISE in options.products

        def denoise(one: Series) -> Iterator[Result]:
            results = denoiser(one, noise_map=noise_map)
            return (self.record(result if noise_map else replace(result, noise=None)) for result in results)

        try:
            for instance, derive in series.process(denoise, made, needed):
                with (entry := self._instances[instance]).guard():
                    with writing(needed[instance]) as streams:
                        for product, path in entry.outputs.items():
                            if path in streams:
                                content = derive(product)
                                streams[path].write(
                                    gzip.compress(content, 1, mtime=0) if is_gzip_name(path) else content
                                )
                    entry.settle(Status.DENOISED)
                yield entry
        finally:
            series.close()

    def _judge(self, instance: Instance, uids: Uids, path: Path) -> Standing:
        mark = read_mark(path)
        if not mark or mark.patient != instance.patient or not same_lineage(mark.series, uids.series):
            return Standing.FOREIGN
        if mark.instance == uids.instance:
            return Standing.DONE
        if not self._may_remove and mark.instance == Uids(mark.series, instance.digest).instance:
            return Standing.FOREIGN  # made of this very slice amid its neighbours, and so the better image
        self._outdated.add(mark.series)
        return Standing.OUTDATED

    def _remove_outdated(self, replaced: set[Path]) -> None:
        """The rest of a series that is about to be replaced: outputs whose source has gone or cannot be read."""
        folders = {path.parent for entry in self.entries for path in entry.outputs.values()}
        for path in (path for folder in folders for path in folder.glob("*") if path not in replaced):
            removable = self._may_remove and path.is_file() and self._may_remove(path)
            if removable and (mark := read_mark(path)) and mark.series in self._outdated:
                path.unlink(missing_ok=True)


def share_phases(jobs: Sequence[DicomJob]) -> None:
    """Let each series look for its phase among all that the user has not left out."""
    instances = [one for job in jobs if not job.is_left_out for one in job._instances if one.phases]
    phases = Phases(instances) if instances else None
    for job in jobs:
        job._phases = phases
