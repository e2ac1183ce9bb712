"""Files that hold whole volumes. Several may be one series, such as echoes, and each may have a file with its phase."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.formats import cfl, names
from coil2coil.formats.volume_file import Append, Form, open_file
from coil2coil.identity import digest
from coil2coil.series.joining import Phase, as_magnitude, joined, remembering, with_phase
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.series import NoiseMap, Product, Result, Series
from coil2coil.study.jobs.base import Job, Tally
from coil2coil.study.jobs.image_source import ImageSource
from coil2coil.study.jobs.volume_source import OpenVolumes, VolumeSource
from coil2coil.study.measures import Comparison, shown_volumes
from coil2coil.study.outcome import FILE_ERRORS, Entry, FileOutcome, Note, Status, explain
from coil2coil.study.outputs import Judge, Judged, Output, OutputState, with_content, writing
from coil2coil.study.record import Origin, content_hash, short_digest
from coil2coil.study.workers import Cost

MARK_DIGITS = 20

Source = TypeVar("Source", bound=VolumeSource, covariant=True)


@dataclass(frozen=True)
class Member(Generic[Source]):
    """One file of a job's series."""

    source: Source
    phase: ImageSource | None = None
    writes_phase: bool = False

    @property
    def written(self) -> list[VolumeSource]:
        return [self.source, self.phase] if self.phase and self.writes_phase else [self.source]


@dataclass(frozen=True)
class VolumeJob(Job):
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
        """A derivative's sidecar also depends on which other images have outputs."""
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
                run.judge()
                run.write()
        for phase in (member.phase for member in self.members if member.phase):
            if tally.is_pending(phase.entry):
                tally.settle(FileOutcome(phase.entry, Status.SKIPPED, phase.phase_reason))


@dataclass
class _Target:
    """One file's outputs, and the volumes of the series that are its own."""

    source: VolumeSource
    opened: OpenVolumes
    volumes: range
    shares: list[str]  # hashes of what it adds to the series
    phase: Phase | None = None  # if the file holds the phase
    magnitude: Series | None = None  # if it holds the magnitude of a series that was made complex
    places: dict[Path, Judged] = field(default_factory=dict)  # by the name that was planned
    needed: list[Judged] = field(default_factory=list)
    writers: dict[Product, Append] = field(default_factory=dict)
    maps: dict[Product, NoiseMap] = field(default_factory=dict)
    noise: np.ndarray | None = None  # if it has one volume, whose map needs no averaging

    def path(self, planned: Path) -> Path:
        return self.places[planned].output.path

    def with_pairs(self, needed: list[Judged]) -> list[Judged]:
        """A header and its data file are written together, even where only one of them is missing."""
        paths = {place.output.path for place in needed}
        for planned in self.source.outputs.values():
            if paths.intersection(pair := [self.path(part) for part in names.parts(planned)]):
                paths.update(pair)
        return [place for place in self.places.values() if place.output.path in paths]

    def own(self, index: int, result: Result) -> Result:
        """The file's part of a result, which is complex where magnitude and phase were denoised as one."""
        if self.phase:
            return self.phase.result(index - self.volumes.start, result)
        return as_magnitude(self.magnitude.read(index - self.volumes.start), result) if self.magnitude else result

    def take(self, index: int, result: Result) -> None:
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
    """One run of a job. A file that cannot be opened fails alone, and the others are denoised without it."""

    def __init__(self, job: VolumeJob, denoiser: Denoiser, tally: Tally, stack: ExitStack) -> None:
        self.job, self.denoiser, self.tally, self.stack = job, denoiser, tally, stack
        self.settings = job.options.settings(denoiser.provenance)
        self.targets: list[_Target] = []
        magnitudes = {index: opened for index, one in enumerate(job.members) if (opened := self._open(one.source))}
        phases = {index: self._open_phase(job.members[index], opened) for index, opened in magnitudes.items()}
        is_complex, start = all(phases.values()), 0
        self.parts: list[Series] = []
        for index, opened in magnitudes.items():
            volumes = range(start, start + len(opened.series.volumes))
            self._add(job.members[index], opened, phases[index] if is_complex else None, volumes)
            start = volumes.stop
        if job.noise_scan and self.targets:
            self._use_noise_scan(job.noise_scan)

    def judge(self) -> None:
        options = self.job.options
        pixels = short_digest(shares=[target.shares for target in self.targets if not target.phase])
        outputs = [self._outputs(target, pixels) for target in self.targets]
        judge = Judge([output for own in outputs for output in own], overwrite=options.overwrite)
        for target, own in zip(self.targets, outputs, strict=True):
            with self.tally.guard(target.source.entry):
                if options.names_are_reused:
                    tags = [short_digest(of=of, settings=self.settings) for of in (target.opened.shares, pixels)]
                    places = judge.place_or_beside(own, tags, [OutputState.OTHER_HEADER])
                else:
                    places = judge.place(own)
                target.places = {output.path: place for output, place in zip(own, places, strict=True)}
                target.needed = target.with_pairs(judge.to_write(places))
                self.tally.placed(target.source.entry, places[0], is_rewritten=options.overwrite)
        self.targets = [target for target in self.targets if target.places]

    def write(self) -> None:
        is_drawn = bool(self.tally.observer.draw)
        if not self.job.options.dry_run:
            # Two images of one name and different formats share their sidecars.
            needed = {place.output.path: place for target in self.targets for place in target.needed}
            sidecars = {one.path(path): text for one in self.targets for path, text in one.opened.sidecars.items()}
            with writing(needed.values()) as streams, ExitStack() as writers:
                for path in sidecars.keys() & streams.keys():
                    streams[path].write(sidecars[path])
                for target in self.targets:
                    self._start_writing(target, streams, writers)
                if any(target.writers or is_drawn for target in self.targets):
                    self._denoise()
        made = Status.WOULD_DENOISE if self.job.options.dry_run else Status.DENOISED
        for target in self.targets:
            self.tally.settle(FileOutcome(target.source.entry, made if target.needed else Status.ALREADY_DONE))
        if is_drawn:
            for target in self.targets:
                self._compare(target)

    def _open(self, source: VolumeSource) -> OpenVolumes | None:
        with self.tally.guard(source.entry):
            opened = self.stack.enter_context(source.open(self.denoiser))
            series = self.tally.series(source.entry)
            series.notes.update(opened.notes)
            series.n_not_finite, series.shape = opened.n_not_finite, tuple(map(int, opened.file.shape))
            return opened
        return None

    def _open_phase(self, member: Member, magnitude: OpenVolumes) -> tuple[OpenVolumes, Phase] | None:
        if not (member.phase and (opened := self._open(member.phase))):
            return None
        phase = Phase.scaled(opened.series, in_radians=member.phase.is_in_radians)
        return (opened, phase) if phase and phase.fits(magnitude.series) else None

    def _add(
        self, member: Member, opened: OpenVolumes, phase: tuple[OpenVolumes, Phase] | None, volumes: range
    ) -> None:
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
        opened_phase, angles = phase
        target.magnitude = remembering(opened.series)
        target.shares.append(short_digest(phase=opened_phase.shares))
        self.parts.append(with_phase(target.magnitude, angles))
        if member.writes_phase:
            self.targets.append(_Target(member.phase, opened_phase, volumes, target.shares, angles))

    def _use_noise_scan(self, path: Path) -> None:
        """No one asked for this scan, so one that cannot be used is left out and fails nothing."""
        notes = self.tally.series(self.targets[0].source.entry).notes
        try:
            with open_file(path).open() as scan:
                level = NoiseLevel.from_noise_scan(scan)
            level.check_against(self.parts[0])
            self.denoiser = replace(self.denoiser, noise_level=level)
        except FILE_ERRORS as error:
            notes.add(f"{Note.NOISE_SCAN_LEFT_OUT}: {explain(error)}")
        else:
            notes.add(Note.NOISE_SCAN_USED)
            self.targets[0].shares.append(short_digest(noise_level=level.digest))

    def _outputs(self, target: _Target, pixels: str) -> list[Output]:
        """The denoised image comes first."""
        source, records = target.source, self.tally.records
        known_as, header = short_digest(address=source.entry.address), short_digest(header=target.opened.header)
        origin = Origin((known_as,), self.settings, pixels, tuple(target.shares), header)
        carried = {} if target.opened.sidecars_describe_result else target.opened.sidecars
        outputs = [Output(path, records.of(path, source.record_key), origin) for path in source.files]
        return [with_content(one, carried[one.path]) if one.path in carried else one for one in outputs]

    def _start_writing(self, target: _Target, streams: Mapping[Path, BinaryIO], writers: ExitStack) -> None:
        for product, planned in target.source.outputs.items():
            parts = [target.path(part) for part in names.parts(planned)]
            if parts[0] in streams:
                own = [streams[part] for part in parts]
                writer = target.opened.file.writer(parts[0], own, self._form(target, product))
                target.writers[product] = writers.enter_context(writer)
        target.maps = {product: NoiseMap(product) for product in target.writers if product.is_map}
        if self.tally.observer.draw and "noise" in self.denoiser.model.outputs and len(target.volumes) > 1:
            target.maps.setdefault(Product.NOISE, NoiseMap())

    def _form(self, target: _Target, product: Product) -> Form:
        origin = target.places[target.source.entry.target].output.origin
        name = digest(settings=origin.settings, pixels=origin.pixels, own=target.opened.shares, product=product)
        mark, is_image = f"{self.denoiser.provenance.mark} {name[:MARK_DIGITS]}", product is Product.DENOISED
        return Form(mark, self.job.options.keep_dtype and is_image, product.is_map, is_image)

    def _denoise(self) -> None:
        owners: dict[int, list[_Target]] = defaultdict(list)
        for target in self.targets:
            for index in target.volumes:
                owners[index].append(target)
        series = joined(self.parts)
        results = self.denoiser(series, noise_map="noise" in self.denoiser.model.outputs)
        for index in range(len(series.volumes)):
            result = next(results)
            for target in owners[index]:
                own = target.own(index, result)
                if not target.phase:
                    self.tally.series(target.source.entry).add(own)
                target.take(index, own)
                del own
            del result  # or it would stay in memory while the next is made

    def _compare(self, target: _Target) -> None:
        entry, before = target.source.entry, target.opened.series
        path = target.path(entry.target)
        if names.is_cfl(path):
            after = replace(before, read=cfl.volume_reader(path))
        else:
            after = self.stack.enter_context(open_file(path).open())
        noise = target.maps[Product.NOISE].volume() if Product.NOISE in target.maps else target.noise
        maps = {} if noise is None else dict.fromkeys(shown_volumes(before), noise)
        assert entry.series is not None
        comparison = Comparison(before, after, maps, is_phase=bool(target.phase))
        self.tally.observer.compare(entry.series, [comparison], self.denoiser.model.threads)
