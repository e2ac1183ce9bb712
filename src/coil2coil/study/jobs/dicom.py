"""The job that denoises one DICOM series, or several series jointly."""

import gzip
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from math import prod
from pathlib import Path

import numpy as np
from pydicom import Dataset

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats.dicom import stacks
from coil2coil.formats.dicom.instance import Instance
from coil2coil.formats.dicom.phases import PhaseIndex
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.reading import read, reporting_damage
from coil2coil.formats.dicom.series import DicomSeries, Stack, StackReader
from coil2coil.formats.dicom.time_points import TimePoint
from coil2coil.formats.file_types import is_gzip_name
from coil2coil.series.series import Product, Result
from coil2coil.study.jobs.base import Job, Tally, cost_of_denoising
from coil2coil.study.measures import Comparison, shown_volumes
from coil2coil.study.outcome import Entry, FileOutcome, Note, Status
from coil2coil.study.outputs import OUTDATED, CheckedOutput, Output, OutputState, OverwritePolicy, writing
from coil2coil.study.record import Origin, content_hash, short_digest
from coil2coil.study.workers import Cost

SECONDS_PER_FILE = 0.003
"""The time on one core to read, derive and write one header, for a job's `Cost`."""
GZIP_LEVEL = 1


@dataclass(frozen=True, slots=True, eq=False)
class DicomSource:
    """One DICOM file, as its header describes it."""

    entry: Entry
    instance: Instance
    stamp: str | None
    time_point: TimePoint | None  # of its series

    @property
    def record_key(self) -> str:
        """The hash that names the record of its series."""
        return short_digest(series=self.instance.series.study_and_series)


@dataclass(frozen=True)
class DicomJob(Job):
    """DICOM files that are denoised together. Each gives one derived file for each product."""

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
            run.check_outputs()
            run.write()
        finally:
            run.series.close()


class _Run:
    """The state of a DICOM job while it runs: it reads the files, checks their outputs, and denoises and writes."""

    def __init__(self, job: DicomJob, denoiser: Denoiser, tally: Tally) -> None:
        self.job = job
        self.denoiser = denoiser
        self.tally = tally
        self.sources: dict[Instance, DicomSource] = {}
        self.file_hashes: dict[Path, str] = {}
        self.checked: dict[Instance, dict[Product, CheckedOutput]] = {}  # all the outputs of each file
        self.to_write: dict[Instance, list[CheckedOutput]] = {}  # those that are missing or outdated
        # Reading an instance's pixels changes it, so this works on copies and leaves the job as it is.
        copies = {source: _copy(source.instance) for source in (*job.sources, *job.phases)}
        # Of two duplicates the first counts, and the original's name is usually the shorter.
        for source in sorted(job.sources, key=lambda source: len(str(source.entry.source))):
            copies[source].load = partial(_read_and_hash, source.entry.source, self.file_hashes)
            self.sources[copies[source]] = source
        phases = PhaseIndex(copies[source] for source in job.phases) if job.phases else None
        self.series = DicomSeries(list(self.sources), phases)

    def check_outputs(self) -> None:
        """Find which outputs of each file must be written, and settle the files that need none."""
        options = self.job.options
        settings = options.settings(self.denoiser.provenance)
        outputs_of = {}
        for instance, source in self.sources.items():
            with self.tally.guard(source.entry):
                if instance.skip_reason:
                    raise instance.skip_reason
                outputs_of[instance] = self._outputs(instance, settings)
        all_outputs = [output for outputs in outputs_of.values() for output in outputs]
        policy = OverwritePolicy(all_outputs, overwrite=options.overwrite)
        for instance, outputs in outputs_of.items():
            entry = self.sources[instance].entry
            with self.tally.guard(entry):
                if options.names_are_reused:
                    tag = short_digest(source=self._uid_hash(instance), settings=settings)
                    checked = policy.check_or_rename(outputs, [tag], OUTDATED)
                else:
                    checked = policy.check(outputs)
                self.checked[instance] = dict(zip(entry.outputs, checked, strict=True))
                self.tally.note_output(entry, self.checked[instance][Product.DENOISED], is_rewritten=options.overwrite)
                self._add_notes(instance)
                to_write = policy.to_write(checked)
                if not to_write:
                    self._settle(instance, Status.ALREADY_DONE)
                elif options.dry_run:
                    self._settle(instance, Status.WOULD_DENOISE)
                else:
                    self.to_write[instance] = to_write

    def write(self) -> None:
        """Denoise the series, write each file as soon as all its frames are done, and draw it for any report."""
        is_drawn = bool(self.tally.observer.make_section)
        shown_groups = self._groups_by_series() if is_drawn else []
        shown_slices: set[int] = set()  # A slice cannot be hashed, so here it is known by its `id`.
        for group in shown_groups:
            for index in shown_volumes(self.series.series(group)):
                shown_slices.update(map(id, group[index]))
        noise_of_slice: dict[int, np.ndarray] = {}

        def observe(stack: Stack, result: Result) -> Result:
            """Measure a volume and keep its noise map for the report. The map goes on only if it is to be written."""
            self.tally.series(self.sources[stack[0].instance].entry).add(result)
            if result.noise is not None and shown_slices:
                planes = zip(map(id, stack), result.noise, strict=True)
                noise_of_slice.update((key, plane) for key, plane in planes if key in shown_slices)
            return result if Product.NOISE in self.job.options.products else replace(result, noise=None)

        denoise = partial(self.denoiser, noise_map="noise" in self.denoiser.model.outputs)
        wanted = self.checked if is_drawn else self.to_write
        for instance, derive in self.series.process(denoise, self.denoiser.provenance, wanted, observe):
            if instance in self.to_write:
                with self.tally.guard(self.sources[instance].entry):
                    self._write_file(instance, derive)
        if is_drawn:
            self._show(shown_groups, noise_of_slice)

    def _uid_hash(self, instance: Instance) -> str:
        """Return a hash of a file's UID and its patient. The UID alone would not do, since anonymisers reuse them."""
        return short_digest(uid=instance.uid or self.sources[instance].entry.address, patient=instance.patient)

    def _outputs(self, instance: Instance, settings: str) -> list[Output]:
        """Describe a file's outputs. From run to run, the file is recognised by its UID or by its pixels."""
        source = self.sources[instance]
        own_pixels = short_digest(pixels=instance.digest)
        phase = [short_digest(phase=plane) for plane in self.series.phase_hashes.get(instance, [])]
        origin = Origin(
            source=(self._uid_hash(instance), own_pixels),
            settings=settings,
            pixels=short_digest(pixels=self.series.content_hash),
            shares=(own_pixels, *phase),
            header=self.file_hashes[source.entry.source],
        )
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
        """Write the outputs of one input that need it. `derive` gives the content of each product's file."""
        with writing(self.to_write[instance]) as streams:
            for product, checked in self.checked[instance].items():
                path = checked.output.path
                if path in streams:
                    content = derive(product)
                    streams[path].write(gzip.compress(content, GZIP_LEVEL, mtime=0) if is_gzip_name(path) else content)
        self._settle(instance, Status.DENOISED)

    def _settle(self, instance: Instance, status: Status) -> None:
        """Give a file its status and its output's UIDs. An output kept from a larger run has UIDs of its own."""
        entry = self.sources[instance].entry
        image = self.checked[instance][Product.DENOISED]
        if image.state is OutputState.SOURCES_LOST and not self.job.options.overwrite:
            with reporting_damage():
                header = read(image.output.path, pixels=False)
                series_uid, instance_uid = str(header.SeriesInstanceUID), str(header.SOPInstanceUID)
        else:
            uids = self.series.uids(instance, Product.DENOISED, self.denoiser.provenance)
            series_uid, instance_uid = uids.series, uids.instance
        self.tally.series(entry).output_uid = series_uid
        self.tally.settle(FileOutcome(entry, status, output_uid=instance_uid))

    def _groups_by_series(self) -> list[list[Stack]]:
        """Return the stacks that have outputs, grouped by their geometry within each DICOM series."""
        by_series: dict[tuple[str, ...], list[Stack]] = defaultdict(list)
        for stack in (stack for group in self.series.groups for stack in group):
            by_series[stack[0].instance.series] += stacks.stacks([one for one in stack if one.instance in self.checked])
        return [group for own in by_series.values() for group in stacks.by_geometry(own)]

    def _show(self, groups: list[list[Stack]], noise_of_slice: Mapping[int, np.ndarray]) -> None:
        """Hand the observer each group whose files all have outputs, with those outputs as they were written."""

        def written(instance: Instance) -> Pixels:
            return Pixels.decode(read(self.checked[instance][Product.DENOISED].output.path))

        def comparison(group: list[Stack]) -> Comparison:
            before = self.series.series(group)
            shown = shown_volumes(before) if noise_of_slice else []
            maps = {index: np.stack([noise_of_slice[id(one)] for one in group[index]]) for index in shown}
            return Comparison(before, replace(before, read=StackReader(group, written)), maps)

        by_series = defaultdict(list)
        for group in groups:
            entries = [self.sources[one.instance].entry for stack in group for one in stack]
            if entries[0].series and all(self.tally.files[entry].has_output for entry in entries):
                by_series[entries[0].series].append(group)
        for series_id, own_groups in by_series.items():
            self.tally.observer.show(series_id, map(comparison, own_groups), self.denoiser.model.threads)


def _read_and_hash(path: Path, hashes: dict[Path, str]) -> Dataset:
    """Parse a DICOM file and, the first time, add its hash to `hashes`. One read of the file serves both."""
    content = path.read_bytes()
    if path not in hashes:
        hashes[path] = content_hash(content)
    return read(BytesIO(content))


def _copy(instance: Instance) -> Instance:
    """Copy an instance together with its slices, which refer back to it."""
    copy = replace(instance)
    copy.slices = [replace(one, instance=copy) for one in instance.slices]
    copy.phases = [replace(one, instance=copy) for one in instance.phases]
    return copy
