"""Files that hold whole volumes. Several may be one series: echoes, and magnitudes with their phases."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.formats import names
from coil2coil.formats.volume_file import Append, Form, VolumeFile, open_file, stored_mark
from coil2coil.identity import digest
from coil2coil.series.joining import Phase, as_magnitude, joined, remembering, with_phase
from coil2coil.series.series import NoiseMap, Product, Provenance, Result, Series
from coil2coil.study.job import DYNAMIC, PHASE_LEFT_OUT, PHASE_USED, Entry, Job, Status
from coil2coil.study.options import Options
from coil2coil.study.outputs import Output, Standing, still_needed, with_content, writing

LINEAGE_DIGITS, CONTENT_DIGITS = 8, 12  # at the end of a mark


class VolumeJob(Job):
    file: VolumeFile  # known once it has been opened
    is_phase = False

    def __init__(self, entry: Entry) -> None:
        super().__init__([entry], description=names.split_ending(entry.source.name)[0])
        self.entry = entry
        self.companions: dict[Path, bytes] = {}
        self.echoes: list[VolumeJob] = [self]  # the files that it is denoised with, in order
        self.phase: VolumeJob | None = None

    @abstractmethod
    def open(self) -> AbstractContextManager[Series]:
        """The series, with its volumes looked over."""

    def open_phase(self) -> AbstractContextManager[Phase | None]:
        raise NotImplementedError

    @property
    def size(self) -> str:
        """Nothing for a file that could not be opened."""
        return f", {' × '.join(map(str, self.file.shape))}" if hasattr(getattr(self, "file", None), "shape") else ""

    @property
    def outputs(self) -> list[Path]:
        return [part for path in super().outputs for part in names.parts(path)]

    def run(self, denoiser: Denoiser, options: Options) -> Iterator[Entry]:
        jobs = [job for echo in self.echoes for job in (echo, echo.phase) if job and job.pending]
        try:
            with ExitStack() as stack:
                _run(self.echoes, stack, denoiser, options)
        except (InputError, OSError, MemoryError) as error:
            for job in jobs:
                for entry in job.pending:
                    entry.give_up(error)
        for job in jobs:
            if job.pending:
                job.entry.settle(Status.SKIPPED, "a phase image that was not denoised with its magnitude")
            yield job.entry

    def comparisons(self) -> Iterator[tuple[Series, Series]]:
        with self.open() as before, open_file(self.entry.target).open() as after:
            yield before, after


@dataclass
class _Target:
    """One file's outputs, and the volumes of the series that are its own."""

    job: VolumeJob
    volumes: range
    phase: Phase | None = None  # if the file holds the phase
    magnitude: Series | None = None  # if it holds the magnitude of a series that was made complex
    marks: dict[Product, str] = field(default_factory=dict)
    needed: list[Output] = field(default_factory=list)
    writers: dict[Product, Append] = field(default_factory=dict)
    maps: dict[Product, NoiseMap] = field(default_factory=dict)

    def take(self, index: int, result: Result) -> None:
        if self.phase:
            result = self.phase.result(index - self.volumes.start, result)
        elif self.magnitude:
            result = as_magnitude(self.magnitude.read(index - self.volumes.start), result)
        self.job.record(result)
        for product, append in self.writers.items():
            if not product.is_map:
                append(result[product])
                continue
            self.maps.setdefault(product, NoiseMap(product)).add(result)
            if index == self.volumes[-1]:
                append(self.maps[product].volume())


def _run(echoes: list[VolumeJob], stack: ExitStack, denoiser: Denoiser, options: Options) -> None:
    series, targets, content = _open(echoes, stack)
    for target in targets:
        _plan(target, denoiser.provenance, content, options)
    needed = [output for target in targets for output in target.needed]
    with writing([] if options.dry_run else needed) as streams, ExitStack() as writers:
        for target in targets:
            entry, companions = target.job.entry, target.job.companions
            for product, path in entry.outputs.items():
                if path in streams:
                    is_image = product is Product.DENOISED
                    form = Form(target.marks[product], options.keep_dtype and is_image, product.is_map, is_image)
                    writer = target.job.file.writer(path, [streams[part] for part in names.parts(path)], form)
                    target.writers[product] = writers.enter_context(writer)
            for path in streams.keys() & companions.keys():
                streams[path].write(companions[path])
        if series and any(target.writers for target in targets):
            results = denoiser(series, noise_map=Product.NOISE in options.products)
            for index in range(len(series.volumes)):
                result = next(results)
                for target in (target for target in targets if index in target.volumes):
                    target.take(index, result)
                del result
    for target in (target for target in targets if target.job.pending):
        made = Status.WOULD_DENOISE if options.dry_run else Status.DENOISED
        target.job.entry.settle(made if target.needed else Status.ALREADY_DONE)


def _open(echoes: list[VolumeJob], stack: ExitStack) -> tuple[Series | None, list[_Target], list[str]]:
    """The files that can be read, as one series; whose each volume is; and hashes of what they hold."""
    opened, content = {}, []
    for job in (job for job in echoes if job.pending):
        with job.entry.guard():
            series = stack.enter_context(job.open())
            content.append(job.file.content() + str([n for n, one in enumerate(series.volumes) if one.left_out]))
            opened[job] = series
    if not opened:
        return None, [], []
    phases = {job: job.phase and stack.enter_context(job.phase.open_phase()) for job in opened}
    is_complex = all(phase and phase.fits(opened[job]) for job, phase in phases.items())
    targets, start = [], 0
    for job, series in opened.items():
        targets.append(_Target(job, volumes := range(start, start := start + len(series.volumes))))
        job.notes |= {DYNAMIC} if len(volumes) > 1 else set()
        if job.phase:
            job.notes.add(PHASE_USED if is_complex else PHASE_LEFT_OUT)
        if is_complex and job.phase and (phase := phases[job]):
            targets[-1].magnitude = series = remembering(series)
            opened[job] = with_phase(series, phase)
            content.append(job.phase.file.content())
            if job.phase.pending:
                targets.append(_Target(job.phase, volumes, phase))
    return joined(list(opened.values())), targets, content


def _plan(target: _Target, made: Provenance, content: list[str], options: Options) -> None:
    """A mark ends with its lineage, then its content. With no UID, only the way to the source says whose it is."""
    entry, outputs = target.job.entry, []
    way = os.path.relpath(entry.source.absolute(), entry.target.absolute())
    for product, path in entry.outputs.items():
        settings = {"product": product, "made": str(made), "keep_dtype": options.keep_dtype}
        own = digest(content=content, first=target.volumes.start, is_phase=bool(target.phase), **settings)
        mark = f"{made.mark} {digest(way=way, **settings)[:LINEAGE_DIGITS]}{own[:CONTENT_DIGITS]}"
        target.marks[product] = mark
        outputs += [Output(part, partial(_judge, mark, path)) for part in names.parts(path)]
    is_ours = entry.target.is_file() and outputs[0].judge(entry.target) is not Standing.FOREIGN
    otherwise = Standing.OUTDATED if is_ours else Standing.FOREIGN
    outputs += [with_content(path, text, otherwise) for path, text in target.job.companions.items()]
    with entry.guard():
        target.needed = still_needed(outputs, overwrite=options.overwrite)


def _judge(mark: str, path: Path, _: Path) -> Standing:
    """Of `path` and its second part, if it has one, which go together."""
    stored = stored_mark(path) if path.is_file() else ""
    if stored[-CONTENT_DIGITS:] == mark[-CONTENT_DIGITS:]:
        return Standing.DONE if all(part.is_file() for part in names.parts(path)) else Standing.OUTDATED
    return Standing.OUTDATED if stored[:-CONTENT_DIGITS] == mark[:-CONTENT_DIGITS] else Standing.FOREIGN
