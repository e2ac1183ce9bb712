"""What all jobs share: running, keeping count of what became of each file, and knowing that nothing has changed."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.series.series import Result
from coil2coil.study.measures import Comparison, Measures, measure, typical
from coil2coil.study.options import Options
from coil2coil.study.outcome import FILE_ERRORS, Entry, FileOutcome, Note, Outcome, SeriesOutcome, Status, is_disk_full
from coil2coil.study.outputs import Judged, OutputState
from coil2coil.study.record import Denoised, FileResult, Finished, Record, Records, file_state, short_digest


@dataclass(frozen=True)
class Observer:
    """Who is told of a run while it goes on."""

    settled: Callable[[FileOutcome], None] = lambda file: None
    # Takes a series' id, and its input beside its output. The noise map is stored nowhere, so where this is set, a job
    # denoises even a series that is done.
    compare: Callable[[int, Iterable[Comparison]], None] | None = None


@dataclass
class SeriesTally:
    """What a job has found out about one series so far."""

    notes: set[str] = field(default_factory=set)
    n_not_finite: int = 0
    output_uid: str | None = None
    shape: tuple[int, ...] = ()
    volume_measures: list[Measures | None] = field(default_factory=list)
    place: Judged | None = None  # of one of its denoised images

    def add(self, result: Result) -> None:
        self.volume_measures.append(measure(result))
        if result.is_joint:
            self.notes.add(Note.TOGETHER)

    def outcome(self) -> SeriesOutcome:
        """For a series that was found done, the record tells what was measured when it was denoised."""
        notes, measures = set(self.notes), typical(self.volume_measures)
        if not self.volume_measures and self.place and (origin := self.place.earlier):
            earlier = self.place.output.record.denoised.get((origin.settings, origin.pixels), SeriesOutcome())
            notes.update({Note.TOGETHER}.intersection(earlier.notes))
            measures = earlier.measures
        return SeriesOutcome(tuple(sorted(map(str, notes))), self.n_not_finite, measures, self.output_uid, self.shape)


class Tally:
    """The state of one run of a job, which is why the job itself needs none."""

    def __init__(self, entries: Sequence[Entry], observer: Observer) -> None:
        self.observer, self.records = observer, Records()
        self.files: dict[Entry, FileOutcome] = {}
        self._entries = entries
        self._series: dict[int | None, SeriesTally] = defaultdict(SeriesTally)

    def series(self, entry: Entry) -> SeriesTally:
        return self._series[entry.series]

    def is_pending(self, entry: Entry) -> bool:
        return entry not in self.files

    def settle(self, file: FileOutcome) -> None:
        self.files[file.entry] = file
        self.observer.settled(file)

    @contextmanager
    def guard(self, entry: Entry) -> Iterator[None]:
        """Let what goes wrong in the block settle this file and no other. A full disk ends the whole job."""
        try:
            yield
        except FILE_ERRORS as error:
            if is_disk_full(error):
                raise
            self.settle(FileOutcome.from_error(entry, error))

    def placed(self, entry: Entry, image: Judged, *, is_rewritten: bool) -> None:
        """Take note of what is at the place of the entry's denoised image."""
        series = self.series(entry)
        series.place = image
        if image.state is OutputState.SOURCES_LOST and not is_rewritten:
            series.notes.add(Note.SOURCES_LOST)
        if image.output.path != entry.target:
            series.notes.add(Note.WRITTEN_BESIDE)

    def outcome(self) -> Outcome:
        series = {number: tally.outcome() for number, tally in self._series.items() if number is not None}
        return Outcome(tuple(self.files[entry] for entry in self._entries), series)

    def record_measures(self) -> None:
        for series in self._series.values():
            if series.place and series.volume_measures:
                record, origin = series.place.output.record, series.place.output.origin
                if (origin.settings, origin.pixels) not in record.denoised and record.path.exists():
                    record.append(Denoised(origin.settings, origin.pixels, series.outcome()))

    @property
    def wrote_beside(self) -> bool:
        return any(Note.WRITTEN_BESIDE in series.notes for series in self._series.values())


@dataclass(frozen=True)
class Job(ABC):
    """Files that are denoised together. It holds no open file and never changes, so it can be pickled."""

    options: Options

    @property
    @abstractmethod
    def entries(self) -> Sequence[Entry]:
        """The files that it settles."""

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Path]:
        """Every file that it may write."""

    @property
    def sidecar_paths(self) -> Sequence[Path]:
        """Those of its outputs that are no images."""
        return []

    @property
    def is_joined(self) -> bool:
        """Whether it denoises several series as one."""
        return len(self._series_ids) > 1

    @property
    @abstractmethod
    def stamps(self) -> Sequence[str | None]:
        """The `input_stamp` of all that it reads, taken before the headers were."""

    @property
    @abstractmethod
    def record_key(self) -> str:
        """That of its first entry."""

    @abstractmethod
    def work(self, denoiser: Denoiser, tally: Tally) -> None:
        """Settle every entry. One of `FILE_ERRORS` settles those that are left."""

    def run(self, denoiser: Denoiser, observer: Observer | None = None) -> Outcome:
        """Denoise what is not done. If no size or time has changed since it last finished, no pixel is read."""
        tally, finished = Tally(self.entries, observer or Observer()), None
        try:
            record = tally.records.of(self.entries[0].target, self.record_key)
            if not (self.options.overwrite or tally.observer.compare):
                finished = record.finished.get(self._state(denoiser))
            if finished:
                return self._as_before(finished, tally)
            self.work(denoiser, tally)
            with suppress(OSError):  # these lines only save time, and a finished output may be read-only
                self._record(record, denoiser, tally)
        except FILE_ERRORS as error:
            if not (pending := list(filter(tally.is_pending, self.entries))):
                raise  # from the observer
            for entry in pending:
                tally.settle(FileOutcome.from_error(entry, error))
        return tally.outcome()

    def _state(self, denoiser: Denoiser) -> str:
        reading = replace(self.options, overwrite=False, dry_run=False, include=(), exclude=(), participants=())
        return short_digest(
            settings=self.options.settings(denoiser.provenance),
            options=repr(reading),
            inputs=self.stamps,
            outputs={str(path.absolute()): file_state(path) for path in self.outputs},
        )

    def _record(self, record: Record, denoiser: Denoiser, tally: Tally) -> None:
        if self.options.dry_run:
            return
        tally.record_measures()
        outcome = tally.outcome()
        has_failed = any(file.status is Status.FAILED for file in outcome.files)
        if has_failed or None in self.stamps or tally.wrote_beside or not record.path.exists():
            return
        if (state := self._state(denoiser)) not in record.finished:
            files = tuple(
                FileResult(Status.ALREADY_DONE if file.has_output else file.status, file.reason, file.output_uid)
                for file in outcome.files
            )
            series = tuple(outcome.series.get(number, SeriesOutcome()) for number in self._series_ids)
            record.append(Finished(state, files, series))

    def _as_before(self, finished: Finished, tally: Tally) -> Outcome:
        for entry, result in zip(self.entries, finished.files, strict=True):
            tally.settle(FileOutcome(entry, result.status, result.reason, result.output_uid))
        return Outcome(tuple(tally.files.values()), dict(zip(self._series_ids, finished.series, strict=True)))

    @property
    def _series_ids(self) -> list[int]:
        return list(dict.fromkeys(entry.series for entry in self.entries if entry.series is not None))
