"""What all jobs share: running, tracking what became of each file, and recognising that nothing has changed."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.resources import single_threaded_blas
from coil2coil.series.series import Planes, Result
from coil2coil.study.measures import Comparison, Measures, measure, median_measures
from coil2coil.study.options import Options
from coil2coil.study.outcome import FILE_ERRORS, Entry, FileOutcome, Note, Outcome, SeriesOutcome, Status, is_disk_full
from coil2coil.study.outputs import CheckedOutput, OutputState
from coil2coil.study.record import Denoised, FileResult, Finished, Record, Records, file_state, short_digest
from coil2coil.study.workers import Cost

SECONDS_PER_VOXEL = 0.7e-6
"""The network's time on one core, for a job's `Cost`."""
BYTES_PER_VOXEL = 24
"""The peak memory of denoising, which is that of six float32 copies."""
MAX_VOXELS_HELD = 2**26
"""A longer series is denoised in parts, so its `Cost` counts the memory for only this many."""

SectionMaker = Callable[[Iterable[Comparison], int], Any]
"""Makes the report's pictures of one series, on so many threads. The function and its result can be pickled."""


@dataclass(frozen=True)
class Observer:
    """Callbacks that follow a run while it goes on.

    Attributes:
        on_file: Is called with each file's outcome.
        make_section: Makes the pictures of a series. They need its noise map, which is stored nowhere, so if this is
            set a job denoises even a series that is done.
        on_section: Is called with a series' id and what `make_section` made of it.
    """

    on_file: Callable[[FileOutcome], None] = lambda file: None
    make_section: SectionMaker | None = None
    on_section: Callable[[int, Any], None] = lambda series_id, section: None

    def show(self, series_id: int, comparisons: Iterable[Comparison], threads: int) -> None:
        """Make one series' section of the report, and pass it on."""
        assert self.make_section
        self.on_section(series_id, self.make_section(comparisons, threads))


def cost_of_denoising(n_voxels: int, in_one_volume: int) -> Cost:
    """Forecast the time and memory for a series of `n_voxels`, of which a single volume has `in_one_volume`."""
    held = max(in_one_volume, min(n_voxels, MAX_VOXELS_HELD))
    return Cost(SECONDS_PER_VOXEL * n_voxels, BYTES_PER_VOXEL * held)


@dataclass
class SeriesTally:
    """What a job has found out about one series so far."""

    notes: set[str] = field(default_factory=set)
    n_not_finite: int = 0
    output_uid: str | None = None
    shape: tuple[int, ...] = ()
    volume_measures: list[Measures | None] = field(default_factory=list)
    image: CheckedOutput | None = None  # one of its denoised files, which leads to its record

    def add(self, result: Result) -> None:
        """Measure one denoised volume, and note how it was made."""
        self.volume_measures.append(measure(result))
        if result.is_joint:
            self.notes.add(Note.TOGETHER)
        if result.planes is Planes.ONE_THOUGH_THOROUGH:
            self.notes.add(Note.NOT_THOROUGH)

    def outcome(self) -> SeriesOutcome:
        """Sum up the series. If it was found done, the record tells what was measured when it was denoised."""
        notes = set(self.notes)
        measures = median_measures(self.volume_measures)
        if not self.volume_measures and self.image and (origin := self.image.earlier):
            earlier = self.image.output.record.denoised.get((origin.settings, origin.pixels), SeriesOutcome())
            notes.update({Note.TOGETHER, Note.NOT_THOROUGH}.intersection(earlier.notes))
            measures = earlier.measures
        if measures and measures.is_below_noise:
            notes.add(Note.BELOW_NOISE_LEVEL)
        return SeriesOutcome(tuple(sorted(map(str, notes))), self.n_not_finite, measures, self.output_uid, self.shape)


class Tally:
    """What has become of each file and series while a job runs. Keeping that here lets the job itself be immutable."""

    def __init__(self, entries: Sequence[Entry], observer: Observer) -> None:
        self.observer = observer
        self.records = Records()
        self.files: dict[Entry, FileOutcome] = {}
        self._entries = entries
        self._series: dict[int | None, SeriesTally] = defaultdict(SeriesTally)

    def series(self, entry: Entry) -> SeriesTally:
        return self._series[entry.series]

    def is_pending(self, entry: Entry) -> bool:
        return entry not in self.files

    def settle(self, file: FileOutcome) -> None:
        """Fix a file's outcome, and tell the observer."""
        self.files[file.entry] = file
        self.observer.on_file(file)

    @contextmanager
    def guard(self, entry: Entry) -> Iterator[None]:
        """Make an error within the block skip or fail this file alone. Only a full disk ends the whole job."""
        try:
            yield
        except FILE_ERRORS as error:
            if is_disk_full(error):
                raise
            self.settle(FileOutcome.from_error(entry, error))

    def note_output(self, entry: Entry, image: CheckedOutput, *, is_rewritten: bool) -> None:
        """Note what was found at the path of the entry's denoised image."""
        series = self.series(entry)
        series.image = image
        if image.state is OutputState.SOURCES_LOST and not is_rewritten:
            series.notes.add(Note.SOURCES_LOST)
        if image.output.path != entry.target:
            series.notes.add(Note.WRITTEN_BESIDE)

    def outcome(self) -> Outcome:
        series = {number: tally.outcome() for number, tally in self._series.items() if number is not None}
        return Outcome(tuple(self.files[entry] for entry in self._entries), series)

    def record_measures(self) -> None:
        """Add the measures of each series that was denoised to its record, for later runs that find it done."""
        for series in self._series.values():
            if series.image and series.volume_measures:
                record = series.image.output.record
                origin = series.image.output.origin
                if (origin.settings, origin.pixels) not in record.denoised and record.path.exists():
                    record.append(Denoised(origin.settings, origin.pixels, series.outcome()))

    @property
    def wrote_beside(self) -> bool:
        """Whether any output was written under a tagged name, because its own was taken."""
        return any(Note.WRITTEN_BESIDE in series.notes for series in self._series.values())


@dataclass(frozen=True)
class Job(ABC):
    """Files that are denoised together. It holds no open file and never changes, so it can be pickled."""

    options: Options

    @property
    @abstractmethod
    def entries(self) -> Sequence[Entry]:
        """The input files whose outcomes it decides."""

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Path]:
        """Every file that it may write."""

    @property
    def sidecar_paths(self) -> Sequence[Path]:
        """Those of its outputs that are not images."""
        return []

    @property
    def is_joined(self) -> bool:
        """Whether it denoises several series as one."""
        return len(self._series_ids) > 1

    @property
    @abstractmethod
    def stamps(self) -> Sequence[str | None]:
        """The `input_stamp` of everything that it reads, taken before the headers were read."""

    @property
    @abstractmethod
    def record_key(self) -> str:
        """The hash that names its file of the record, which is that of its first entry."""

    @property
    @abstractmethod
    def cost(self) -> Cost:
        """A forecast of its time and memory."""

    @abstractmethod
    def work(self, denoiser: Denoiser, tally: Tally) -> None:
        """Denoise and write what is not done, and settle every entry in `tally`.

        If it raises one of `FILE_ERRORS`, that becomes the outcome of all the entries that are still pending.
        """

    def recorded_outcome(self, denoiser: Denoiser) -> Outcome | None:
        """Return the outcome from the record, if no size or time has changed since the job last finished, or None."""
        if self.options.overwrite:
            return None
        try:
            known = Records().of(self.entries[0].target, self.record_key).finished
        except OSError:  # running the job will report it
            return None
        if not (known and (finished := known.get(self._state(denoiser)))):
            return None
        results = zip(self.entries, finished.files, strict=True)
        files = tuple(FileOutcome(entry, one.status, one.reason, one.output_uid) for entry, one in results)
        return Outcome(files, dict(zip(self._series_ids, finished.series, strict=True)))

    def run(self, denoiser: Denoiser, observer: Observer | None = None) -> Outcome:
        """Do the work, note in the record that it is finished, and return what became of each file."""
        tally = Tally(self.entries, observer or Observer())
        try:
            record = tally.records.of(self.entries[0].target, self.record_key)
            with single_threaded_blas:  # its rounding depends on its threads, and a worker must give the same bytes
                self.work(denoiser, tally)
            with suppress(OSError):  # these lines only save time, and a finished output may be read-only
                self._record_finished(record, denoiser, tally)
        except FILE_ERRORS as error:
            if not (pending := list(filter(tally.is_pending, self.entries))):
                raise  # from the observer
            for entry in pending:
                tally.settle(FileOutcome.from_error(entry, error))
        return tally.outcome()

    def _state(self, denoiser: Denoiser) -> str:
        """Return a hash of the options, and of the sizes and times of all the job's inputs and outputs."""
        return short_digest(
            options=self.options.digest(denoiser.provenance),
            inputs=self.stamps,
            outputs={str(path.absolute()): file_state(path) for path in self.outputs},
        )

    def _record_finished(self, record: Record, denoiser: Denoiser, tally: Tally) -> None:
        """Record the measures and, if the next run could trust it, that the job is finished."""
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

    @property
    def _series_ids(self) -> list[int]:
        return list(dict.fromkeys(entry.series for entry in self.entries if entry.series is not None))
