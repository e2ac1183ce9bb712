"""Reading the headers of many DICOM files in parallel. For small images, that takes as long as denoising them."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from coil2coil.formats.dicom import identifiers, reading
from coil2coil.formats.dicom.instance import Instance, describe
from coil2coil.formats.dicom.time_points import TimePoint, time_point
from coil2coil.study.options import Options
from coil2coil.study.outcome import FILE_ERRORS
from coil2coil.study.record import input_stamp
from coil2coil.study.workers import Cost, Workers

FILES_PER_TASK = 100
SECONDS_PER_HEADER = 0.002
"""A rough time on one core, which only decides whether worker processes are worth starting."""


@dataclass(frozen=True, slots=True)
class Header:
    """The little that is kept of one DICOM file's header."""

    stamp: str | None  # its `input_stamp`
    identifiers: frozenset[str]  # the patient's names, IDs and dates, which are masked in all that is printed
    instance: Instance | Exception  # or why the file could not be read
    time_point: TimePoint | None = None  # of its series


def read_headers(paths: Sequence[Path], options: Options, workers: Workers) -> Generator[Header]:
    """Yield the header of each file in order. The workers read them in batches, which may finish in any order."""
    batches = [paths[start : start + FILES_PER_TASK] for start in range(0, len(paths), FILES_PER_TASK)]
    tasks = [partial(_read_batch, batch, options) for batch in batches]
    finished_batches: dict[int, list[Header]] = {}
    next_batch = 0
    with closing(workers.run(tasks, [Cost(SECONDS_PER_HEADER * len(batch)) for batch in batches])) as answers:
        for index, headers in answers:
            finished_batches[index] = headers
            while next_batch in finished_batches:
                yield from finished_batches.pop(next_batch)
                next_batch += 1


def _read_batch(paths: Sequence[Path], options: Options, threads: int) -> list[Header]:
    """Read some headers, as a task for `Workers`. Parsing holds Python's interpreter lock, so `threads` is not used."""
    time_points: dict[tuple[str, ...], TimePoint | None] = {}
    return [_read(path, options, time_points) for path in paths]


def _read(path: Path, options: Options, time_points: dict[tuple[str, ...], TimePoint | None]) -> Header:
    """Read one header. Identifiers are salvaged even from a damaged file, since its name will be printed.

    Args:
        time_points: The time point of each series seen so far. It is read only from a series' first file, and added.
    """
    stamp = input_stamp([path])
    names: set[str] = set()
    try:
        instance = None
        try:
            header, load = reading.read(path, pixels=False), partial(reading.read, path)
            instance = describe(
                header, load, reading.max_content_bytes(path), force=options.force, assume=options.assume_magnitude
            )
            names |= identifiers.identifiers(header)
        finally:
            if not instance or instance.skip_reason:
                names |= identifiers.identifiers_from_bytes(path)
        if (instance.slices or instance.phases) and instance.series not in time_points:
            time_points[instance.series] = time_point(header)
    except FILE_ERRORS as error:
        # The error is copied without its traceback, which would keep the whole header in memory.
        return Header(stamp, frozenset(names), type(error)(*error.args))
    return Header(stamp, frozenset(names), instance, time_points.get(instance.series))
