"""The files of one DICOM series, or of several that are denoised together."""

import gzip
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats.dicom import stacks
from coil2coil.formats.dicom.instance import Instance
from coil2coil.formats.dicom.phases import Phases
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.reading import read, tolerant
from coil2coil.formats.dicom.series import DicomSeries, Stack, StackReader
from coil2coil.formats.dicom.time_points import TimePoint
from coil2coil.formats.names import is_gzip_name
from coil2coil.series.series import Product, Result, Series
from coil2coil.study.jobs.base import Job, Tally, cost_of_denoising
from coil2coil.study.measures import Comparison, shown_volumes
from coil2coil.study.outcome import Entry, FileOutcome, Note, Status
from coil2coil.study.outputs import OUTDATED, Judge, Judged, Output, OutputState, writing
from coil2coil.study.record import Origin, content_hash, short_digest
from coil2coil.study.workers import Cost

SECONDS_PER_FILE = 0.003
"""To read, derive and write one header."""


@dataclass(frozen=True, slots=True, eq=False)
class DicomSource:
    """One file, as its header describes it."""

    entry: Entry
    instance: Instance
    stamp: str | None
    time_point: TimePoint | None  # of its series

    @property
    def record_key(self) -> str:
        return short_digest(series=self.instance.series[:2])


@dataclass(frozen=True)
class DicomJob(Job):
    sources: tuple[DicomSource, ...]
    phases: tuple[DicomSource, ...] = ()  # the files that hold their phase

    @property
    def entries(self) -> Sequence[Entry]:
        return [source.entry for source in self.sources]

    @property
    def outputs(self) -> Sequence[Path]:
        return [path for entry in self.entries for path in entry.outputs.values()]

    @property
    def stamps(self) -> Sequence[str | None]:
        return [source.stamp for source in (*self.sources, *self.phases)]

    @property
    def record_key(self) -> str:
        return self.sources[0].record_key

    @property
    def cost(self) -> Cost:
        sizes = [sum(prod(one.shape) for one in source.instance.slices) for source in self.sources]
        cost = cost_of_denoising(sum(sizes), max(sizes))
        return replace(cost, seconds=cost.seconds + SECONDS_PER_FILE * len(self.sources))

    def work(self, denoiser: Denoiser, tally: Tally) -> None:
        run = _Run(self, denoiser, tally)
        try:
            run.judge()
            run.write()
        finally:
            run.series.close()


class _Run:
    """One run of a job. It works on copies of the instances, since reading their pixels marks them."""

    def __init__(self, job: DicomJob, denoiser: Denoiser, tally: Tally) -> None:
        self.job, self.denoiser, self.tally = job, denoiser, tally
        copies = {source: _copy(source.instance) for source in (*job.sources, *job.phases)}
        self.sources: dict[Instance, DicomSource] = {}
        self.file_hashes: dict[Instance, str] = {}
        # Of two copies of an instance the first counts, and the original's name is usually the shorter.
        for source in sorted(job.sources, key=lambda source: len(str(source.entry.source))):
            with tally.guard(source.entry):
                self.file_hashes[copies[source]] = content_hash(source.entry.source)
                self.sources[copies[source]] = source
        phases = Phases(copies[source] for source in job.phases) if job.phases else None
        self.series = DicomSeries(list(self.sources), phases)
        self.places: dict[Instance, dict[Product, Judged]] = {}
        self.needed: dict[Instance, list[Judged]] = {}

    def judge(self) -> None:
        """Find each file's place, and settle those that have nothing to write."""
        settings, outputs = self.job.options.settings(self.denoiser.provenance), {}
        for instance, source in self.sources.items():
            with self.tally.guard(source.entry):
                if instance.objection:
                    raise instance.objection
                outputs[instance] = self._outputs(instance, settings)
        options = self.job.options
        judge = Judge([output for own in outputs.values() for output in own], overwrite=options.overwrite)
        for instance, own in outputs.items():
            entry = self.sources[instance].entry
            with self.tally.guard(entry):
                if options.names_are_reused:
                    tag = short_digest(source=own[0].origin.source[0], settings=settings)
                    places = judge.place_or_beside(own, [tag], OUTDATED)
                else:
                    places = judge.place(own)
                self.places[instance] = dict(zip(entry.outputs, places, strict=True))
                self.tally.placed(entry, places[0], is_rewritten=options.overwrite)
                self._add_notes(instance)
                if not (needed := judge.to_write(places)):
                    self._settle(instance, Status.ALREADY_DONE)
                elif options.dry_run:
                    self._settle(instance, Status.WOULD_DENOISE)
                else:
                    self.needed[instance] = needed

    def write(self) -> None:
        is_drawn = bool(self.tally.observer.draw)
        shown = self._groups_by_series() if is_drawn else []
        noise: dict[int, np.ndarray] = {}  # by the id of its slice
        in_report = {id(one) for group in shown for n in shown_volumes(self.series.series(group)) for one in group[n]}

        def observe(stack: Stack, result: Result) -> Result:
            self.tally.series(self.sources[stack[0].instance].entry).add(result)
            if result.noise is not None and in_report:
                planes = zip(map(id, stack), result.noise, strict=True)
                noise.update((key, plane) for key, plane in planes if key in in_report)
            return result if Product.NOISE in self.job.options.products else replace(result, noise=None)

        def denoise(series: Series) -> Iterable[Result]:
            return self.denoiser(series, noise_map="noise" in self.denoiser.model.outputs)

        wanted = self.places if is_drawn else self.needed
        for instance, derive in self.series.process(denoise, self.denoiser.provenance, wanted, observe):
            if instance in self.needed:
                with self.tally.guard(self.sources[instance].entry):
                    self._write_file(instance, derive)
        if is_drawn:
            self._compare(shown, noise)

    def _outputs(self, instance: Instance, settings: str) -> list[Output]:
        """A source is known by its UID, together with its patient or its pixels: anonymisers reuse UIDs."""
        source, own_pixels = self.sources[instance], short_digest(pixels=instance.digest)
        known_as = short_digest(uid=instance.uid or source.entry.address, patient=instance.patient)
        phase = [short_digest(phase=plane) for plane in self.series.phase_hashes.get(instance, [])]
        pixels, header = short_digest(pixels=self.series.content), self.file_hashes[instance]
        origin = Origin((known_as, own_pixels), settings, pixels, (own_pixels, *phase), header)
        records = self.tally.records
        return [Output(path, records.of(path, source.record_key), origin) for path in source.entry.outputs.values()]

    def _add_notes(self, instance: Instance) -> None:
        notes = self.tally.series(self.sources[instance].entry).notes
        if self.series.has_repeats:
            notes.add(Note.SERIES_OF_VOLUMES)
        if instance in self.series.phase_hashes:
            notes.add(Note.PHASE_NOT_USED if self.denoiser.keep_floor else Note.PHASE_USED)
        elif self.series.phase_left_out:
            notes.add(Note.PHASE_LEFT_OUT)
        if len(self.series.changed[instance]) < instance.n_frames:
            notes.add(Note.FRAMES_PASSED_THROUGH)

    def _write_file(self, instance: Instance, derive: Callable[[Product], bytes]) -> None:
        with writing(self.needed[instance]) as streams:
            for product, place in self.places[instance].items():
                if (path := place.output.path) in streams:
                    content = derive(product)
                    streams[path].write(gzip.compress(content, 1, mtime=0) if is_gzip_name(path) else content)
        self._settle(instance, Status.DENOISED)

    def _settle(self, instance: Instance, status: Status) -> None:
        entry, image = self.sources[instance].entry, self.places[instance][Product.DENOISED]
        if image.state is OutputState.SOURCES_LOST and not self.job.options.overwrite:
            with tolerant():
                header = read(image.output.path, pixels=False)
                series_uid, instance_uid = str(header.SeriesInstanceUID), str(header.SOPInstanceUID)
        else:
            uids = self.series.uids(instance, Product.DENOISED, self.denoiser.provenance)
            series_uid, instance_uid = uids.series, uids.instance
        self.tally.series(entry).output_uid = series_uid
        self.tally.settle(FileOutcome(entry, status, output_uid=instance_uid))

    def _groups_by_series(self) -> list[list[Stack]]:
        """The stacks that have outputs, grouped by their geometry within each series."""
        by_series: dict[tuple[str, ...], list[Stack]] = defaultdict(list)
        for stack in (stack for group in self.series.groups for stack in group):
            by_series[stack[0].instance.series] += stacks.stacks([one for one in stack if one.instance in self.places])
        return [group for own in by_series.values() for group in stacks.by_geometry(own)]

    def _compare(self, groups: list[list[Stack]], noise: Mapping[int, np.ndarray]) -> None:
        def written(instance: Instance) -> Pixels:
            return Pixels.take(read(self.places[instance][Product.DENOISED].output.path))

        def comparison(group: list[Stack]) -> Comparison:
            before = self.series.series(group)
            shown = shown_volumes(before) if noise else []
            maps = {index: np.stack([noise[id(one)] for one in group[index]]) for index in shown}
            return Comparison(before, replace(before, read=StackReader(group, written)), maps)

        by_series = defaultdict(list)
        for group in groups:
            entries = [self.sources[one.instance].entry for stack in group for one in stack]
            if entries[0].series and all(self.tally.files[entry].has_output for entry in entries):
                by_series[entries[0].series].append(group)
        for number, own in by_series.items():
            self.tally.observer.compare(number, map(comparison, own), self.denoiser.model.threads)


def _copy(instance: Instance) -> Instance:
    copy = replace(instance)
    copy.slices = [replace(one, instance=copy) for one in instance.slices]
    copy.phases = [replace(one, instance=copy) for one in instance.phases]
    return copy
