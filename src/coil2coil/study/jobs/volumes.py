"""The job that denoises files of whole volumes.

Several files may form one series, such as the echoes of a scan, and each may have a second file with its phase.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Generic, NamedTuple, TypeVar

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats import file_types
from coil2coil.formats.volumes import cfl
from coil2coil.formats.volumes.volume_file import AppendVolume, WriteOptions, open_file
from coil2coil.hashing import digest
from coil2coil.series.joining import PhaseSeries, as_magnitude, cache_last_volume, concatenate_series, with_phase
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.series import MapAccumulator, Product, Result, Series
from coil2coil.study.jobs.base import Job, Tally
from coil2coil.study.jobs.image_source import ImageSource
from coil2coil.study.jobs.volume_source import OpenVolumes, VolumeSource
from coil2coil.study.measures import Comparison, shown_volumes
from coil2coil.study.outcome import FILE_ERRORS, Entry, FileOutcome, Note, Status, error_message
from coil2coil.study.outputs import CheckedOutput, Output, OutputState, OverwritePolicy, with_content, writing
from coil2coil.study.record import Origin, content_hash, short_digest
from coil2coil.study.workers import Cost

MARK_DIGITS = 20
"""The length of the hash by which an output's header names its result."""

Source = TypeVar("Source", bound=VolumeSource, covariant=True)


@dataclass(frozen=True)
class Member(Generic[Source]):
    """One file of a job's series, with the file that holds its phase if there is one."""

    source: Source
    phase: ImageSource | None = None
    writes_phase: bool = False

    @property
    def written(self) -> list[VolumeSource]:
        """The sources that get outputs."""
        return [self.source, self.phase] if self.phase and self.writes_phase else [self.source]


@dataclass(frozen=True)
class VolumeJob(Job):
    """Volume files that are denoised as one series, or one raw scan."""

    members: tuple[Member[VolumeSource], ...]  # in the order of their volumes
    noise_scan: Path | None = None  # of its run, to be used where the user gives no noise level

    @property
    def sources(self) -> list[VolumeSource]:
        return [source for member in self.members for source in (member.source, member.phase) if source]

    @property
    def entries(self) -> Sequence[Entry]:
        return [source.entry for source in self.sources]

    @property
    def outputs(self) -> Sequence[Path]:
        return [path for member in self.members for source in member.written for path in source.files]

    @property
    def sidecar_paths(self) -> Sequence[Path]:
        return [path for member in self.members for source in member.written for path in source.sidecar_paths]

    @property
    def is_joined(self) -> bool:
        return len(self.members) > 1

    @property
    def stamps(self) -> Sequence[str | None]:
        """The sources' stamps and their sidecars' hashes, since a BIDS sidecar depends on which images have outputs."""
        images = [source for source in self.sources if isinstance(source, ImageSource)]
        sidecars = [content_hash(content) for image in images for content in image.sidecars.values()]
        return [*(source.stamp for source in self.sources), *sidecars]

    @property
    def record_key(self) -> str:
        return self.members[0].source.record_key

    @property
    def cost(self) -> Cost:
        costs = [source.cost for source in self.sources]
        return Cost(sum(cost.seconds for cost in costs), sum(cost.memory for cost in costs))

    def work(self, denoiser: Denoiser, tally: Tally) -> None:
        with ExitStack() as stack:
            run = _Run(self, denoiser, tally, stack)
            if run.targets:
                run.check_outputs()
                run.write()
        for phase in (member.phase for member in self.members if member.phase):
            if tally.is_pending(phase.entry):
                tally.settle(FileOutcome(phase.entry, Status.SKIPPED, phase.phase_reason))


class _OpenPhase(NamedTuple):
    """A phase file that fits its magnitude, and whose scale is known."""

    opened: OpenVolumes
    angles: PhaseSeries


@dataclass
class _Target:
    """One file's outputs, and the volumes of the joined series that belong to it."""

    source: VolumeSource
    opened: OpenVolumes
    volumes: range
    shares: list[str]  # hashes of what it adds to the series
    phase: PhaseSeries | None = None  # if the file holds the phase
    magnitude: Series | None = None  # if it holds the magnitude of a series that was made complex
    checked: dict[Path, CheckedOutput] = field(default_factory=dict)  # all its outputs, by their planned paths
    to_write: list[CheckedOutput] = field(default_factory=list)  # those that are missing or outdated
    writers: dict[Product, AppendVolume] = field(default_factory=dict)
    maps: dict[Product, MapAccumulator] = field(default_factory=dict)  # averaged over its volumes
    noise: np.ndarray | None = None  # if it has one volume, whose map needs no averaging

    def path(self, planned: Path) -> Path:
        """Return where an output really goes, which in a watched folder may be a tagged name."""
        return self.checked[planned].output.path

    def with_pairs(self, to_write: list[CheckedOutput]) -> list[CheckedOutput]:
        """Add the other half of any header and data pair, since the two are always written together."""
        paths = {one.output.path for one in to_write}
        for planned in self.source.outputs.values():
            pair = [self.path(part) for part in file_types.parts(planned)]
            if paths.intersection(pair):
                paths.update(pair)
        return [one for one in self.checked.values() if one.output.path in paths]

    def own_part(self, index: int, result: Result) -> Result:
        """Return this file's part of a volume's result: its magnitude or its phase, if the two were denoised as one."""
        own_index = index - self.volumes.start
        if self.phase:
            return self.phase.result(own_index, result)
        return as_magnitude(self.magnitude.read(own_index), result) if self.magnitude else result

    def append(self, index: int, result: Result) -> None:
        """Write one volume of each product. A map is an average, and is written after the file's last volume."""
        if len(self.volumes) == 1:
            self.noise = result.noise
        for noise_map in self.maps.values():
            noise_map.add(result)
        for product, append in self.writers.items():
            if not product.is_map:
                append(result[product])
            elif index == self.volumes[-1]:
                append(self.maps[product].volume())


class _Run:
    """The state of a volume job while it runs: it opens the files, checks their outputs, and denoises and writes.

    A file that cannot be opened fails alone, and the others are denoised without it.
    """

    def __init__(self, job: VolumeJob, denoiser: Denoiser, tally: Tally, stack: ExitStack) -> None:
        """Open the job's files. They stay open until `stack` is closed."""
        self.job = job
        self.denoiser = denoiser
        self.tally = tally
        self.stack = stack
        self.settings = job.options.settings(denoiser.provenance)
        self.targets: list[_Target] = []
        magnitudes = {index: opened for index, one in enumerate(job.members) if (opened := self._open(one.source))}
        phases = {index: self._open_phase(job.members[index], opened) for index, opened in magnitudes.items()}
        is_complex = all(phases.values())  # The phase is used only if every member has one.
        self.parts: list[Series] = []  # each member's volumes, which are joined into one series
        start = 0
        for index, opened in magnitudes.items():
            volumes = range(start, start + len(opened.series.volumes))
            self._add(job.members[index], opened, phases[index] if is_complex else None, volumes)
            start = volumes.stop
        if job.noise_scan and self.targets:
            self._use_noise_scan(job.noise_scan)

    def check_outputs(self) -> None:
        """Find which outputs of each file must be written. A file whose outputs are refused fails, and is dropped."""
        options = self.job.options
        pixels = short_digest(shares=[target.shares for target in self.targets if not target.phase])
        all_outputs = [self._outputs(target, pixels) for target in self.targets]
        policy = OverwritePolicy([one for outputs in all_outputs for one in outputs], overwrite=options.overwrite)
        for target, outputs in zip(self.targets, all_outputs, strict=True):
            entry = target.source.entry
            with self.tally.guard(entry):
                if options.names_are_reused:
                    tags = [short_digest(of=of, settings=self.settings) for of in (target.opened.shares, pixels)]
                    checked = policy.check_or_rename(outputs, tags, [OutputState.OTHER_HEADER])
                else:
                    checked = policy.check(outputs)
                target.checked = {output.path: one for output, one in zip(outputs, checked, strict=True)}
                target.to_write = target.with_pairs(policy.to_write(checked))
                self.tally.note_output(entry, target.checked[entry.target], is_rewritten=options.overwrite)
        self.targets = [target for target in self.targets if target.checked]

    def write(self) -> None:
        """Denoise the series, write all its outputs together, settle the files, and draw them for any report."""
        is_drawn = bool(self.tally.observer.make_section)
        if not self.job.options.dry_run:
            # Two images of one name and different formats share their sidecars.
            to_write = {one.output.path: one for target in self.targets for one in target.to_write}
            sidecars = {one.path(path): text for one in self.targets for path, text in one.opened.sidecars.items()}
            with writing(to_write.values()) as streams, ExitStack() as writers:
                for path in sidecars.keys() & streams.keys():
                    streams[path].write(sidecars[path])
                for target in self.targets:
                    self._start_writing(target, streams, writers)
                if any(target.writers or is_drawn for target in self.targets):
                    self._denoise()
        status_if_written = Status.WOULD_DENOISE if self.job.options.dry_run else Status.DENOISED
        for target in self.targets:
            self.tally.settle(
                FileOutcome(target.source.entry, status_if_written if target.to_write else Status.ALREADY_DONE)
            )
        if is_drawn:
            for target in self.targets:
                self._show(target)

    def _open(self, source: VolumeSource) -> OpenVolumes | None:
        """Open a source, or settle it as skipped or failed and return None."""
        with self.tally.guard(source.entry):
            opened = self.stack.enter_context(source.open(self.denoiser))
            series = self.tally.series(source.entry)
            series.notes.update(opened.notes)
            series.n_not_finite = opened.n_not_finite
            series.shape = tuple(map(int, opened.file.shape))
            return opened
        return None

    def _open_phase(self, member: Member, magnitude: OpenVolumes) -> _OpenPhase | None:
        """Open a member's phase file, or return None if it has none that can be used with certainty."""
        if not (member.phase and (opened := self._open(member.phase))):
            return None
        phase = PhaseSeries.from_series(opened.series, in_radians=member.phase.is_in_radians)
        return _OpenPhase(opened, phase) if phase and phase.fits(magnitude.series) else None

    def _add(self, member: Member, opened: OpenVolumes, phase: _OpenPhase | None, volumes: range) -> None:
        """Append a member's volumes to the series, as complex data if it has a `phase`, and add its targets."""
        target = _Target(member.source, opened, volumes, [short_digest(share=share) for share in opened.shares])
        self.targets.append(target)
        notes = self.tally.series(member.source.entry).notes
        if len(volumes) > 1:
            notes.add(Note.SERIES_OF_VOLUMES)
        if member.phase and self.denoiser.keep_floor:
            notes.add(Note.PHASE_NOT_USED)
        elif member.phase:
            notes.add(Note.PHASE_USED if phase else Note.PHASE_LEFT_OUT)
        if not (member.phase and phase):
            self.parts.append(opened.series)
            return
        target.magnitude = cache_last_volume(opened.series)
        target.shares.append(short_digest(phase=phase.opened.shares))
        self.parts.append(with_phase(target.magnitude, phase.angles))
        if member.writes_phase:
            self.targets.append(_Target(member.phase, phase.opened, volumes, target.shares, phase.angles))

    def _use_noise_scan(self, path: Path) -> None:
        """Take the noise level from a BIDS run's noRF scan. The user did not ask for it, so a bad one gets a note."""
        notes = self.tally.series(self.targets[0].source.entry).notes
        try:
            with open_file(path).open() as scan:
                level = NoiseLevel.from_noise_scan(scan)
            level.check_against(self.parts[0])
            self.denoiser = replace(self.denoiser, noise_level=level)
        except FILE_ERRORS as error:
            notes.add(f"{Note.NOISE_SCAN_LEFT_OUT}: {error_message(error)}")
        else:
            notes.add(Note.NOISE_SCAN_USED)
            self.targets[0].shares.append(short_digest(noise_level=level.digest))

    def _outputs(self, target: _Target, pixels: str) -> list[Output]:
        """Describe a target's outputs, with the denoised image first. `pixels` is the hash of the series' data."""
        source = target.source
        records = self.tally.records
        origin = Origin(
            source=(short_digest(address=source.entry.address),),
            settings=self.settings,
            pixels=pixels,
            shares=tuple(target.shares),
            header=short_digest(header=target.opened.header),
        )
        carried = {} if target.opened.sidecars_describe_result else target.opened.sidecars
        outputs = [Output(path, records.of(path, source.record_key), origin) for path in source.files]
        return [with_content(one, carried[one.path]) if one.path in carried else one for one in outputs]

    def _start_writing(self, target: _Target, streams: Mapping[Path, BinaryIO], writers: ExitStack) -> None:
        """Give a target a writer for each product that has a stream, and the maps that it has to average."""
        for product, planned in target.source.outputs.items():
            parts = [target.path(part) for part in file_types.parts(planned)]
            if parts[0] in streams:
                own = [streams[part] for part in parts]
                writer = target.opened.file.writer(parts[0], own, self._write_options(target, product))
                target.writers[product] = writers.enter_context(writer)
        target.maps = {product: MapAccumulator(product) for product in target.writers if product.is_map}
        if self.tally.observer.make_section and "noise" in self.denoiser.model.outputs and len(target.volumes) > 1:
            target.maps.setdefault(Product.NOISE, MapAccumulator())

    def _write_options(self, target: _Target, product: Product) -> WriteOptions:
        """Return how one product is written, with a mark for its header that names the release, model and result."""
        origin = target.checked[target.source.entry.target].output.origin
        name = digest(settings=origin.settings, pixels=origin.pixels, own=target.opened.shares, product=product)
        mark = f"{self.denoiser.provenance.mark} {name[:MARK_DIGITS]}"
        is_image = product is Product.DENOISED
        return WriteOptions(mark, self.job.options.keep_dtype and is_image, product.is_map, is_image)

    def _denoise(self) -> None:
        """Denoise the joined series, and hand each volume to the targets that it belongs to.

        With several threads, a volume is measured, compressed and written while the next is being denoised. Only one
        volume waits to be written at any time.
        """
        owners: dict[int, list[_Target]] = defaultdict(list)
        for target in self.targets:
            for index in target.volumes:
                owners[index].append(target)
        series = concatenate_series(self.parts)
        n_volumes = len(series.volumes)
        results = self.denoiser(series, noise_map="noise" in self.denoiser.model.outputs)
        with ThreadPoolExecutor(min(2, self.denoiser.model.threads)) as pool:
            pending: list[Future[None]] = []
            for index in range(n_volumes):
                result = next(results)
                # This may read the inputs again, so it stays on the thread that reads them.
                parts = [(target, target.own_part(index, result)) for target in owners[index]]
                _finish(pending)
                pending = [pool.submit(self._measure, parts), pool.submit(_append, index, parts)]
                if self.denoiser.model.threads == 1 or index == n_volumes - 1:
                    _finish(pending)
                del result, parts  # They would otherwise stay in memory while the next volume is made.

    def _measure(self, parts: list[tuple[_Target, Result]]) -> None:
        """Measure each target's part of one volume."""
        for target, result in parts:
            if not target.phase:
                self.tally.series(target.source.entry).add(result)

    def _show(self, target: _Target) -> None:
        """Hand the observer a target's input beside its output, which is read back from the file that was written."""
        entry = target.source.entry
        before = target.opened.series
        path = target.path(entry.target)
        if file_types.is_cfl(path):
            after = replace(before, read=cfl.volume_reader(path))
        else:
            after = self.stack.enter_context(open_file(path).open())
        noise = target.maps[Product.NOISE].volume() if Product.NOISE in target.maps else target.noise
        maps = {} if noise is None else dict.fromkeys(shown_volumes(before), noise)
        assert entry.series is not None
        comparison = Comparison(before, after, maps, is_phase=bool(target.phase))
        self.tally.observer.show(entry.series, [comparison], self.denoiser.model.threads)


def _append(index: int, parts: list[tuple[_Target, Result]]) -> None:
    """Write each target's part of one volume."""
    for target, result in parts:
        target.append(index, result)


def _finish(tasks: list[Future[None]]) -> None:
    """Wait for the tasks, and raise any error of theirs."""
    for task in tasks:
        task.result()
