"""Reading the headers of many DICOM files, which for small images takes as long as denoising them."""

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


@dataclass(frozen=True, slots=True)
class Header:
    """What a survey keeps of one file."""

    stamp: str | None
    identifiers: frozenset[str]
    instance: Instance | Exception  # or why the file could not be read
    time_point: TimePoint | None = None  # of its series


def read_headers(paths: Sequence[Path], options: Options, workers: Workers) -> Generator[Header]:
    """The header of each file, in order."""
    batches = [paths[start : start + FILES_PER_TASK] for start in range(0, len(paths), FILES_PER_TASK)]
    tasks = [partial(_read_batch, batch, options) for batch in batches]
    waiting: dict[int, list[Header]] = {}
    n_given = 0
    with closing(workers.run(tasks, [Cost(SECONDS_PER_HEADER * len(batch)) for batch in batches])) as answers:
        for index, headers in answers:
            waiting[index] = headers
            while n_given in waiting:
                yield from waiting.pop(n_given)
                n_given += 1


def _read_batch(paths: Sequence[Path], options: Options, threads: int) -> list[Header]:
    time_points: dict[tuple[str, ...], TimePoint | None] = {}
    return [_read(path, options, time_points) for path in paths]


def _read(path: Path, options: Options, time_points: dict[tuple[str, ...], TimePoint | None]) -> Header:
    stamp, names = input_stamp([path]), set[str]()
    try:
        instance = None
        try:
            header, load = reading.read(path, pixels=False), partial(reading.read, path)
            instance = describe(header, load, reading.room(path), force=options.force, assume=options.assume_magnitude)
            names |= identifiers.identifiers(header)
        finally:
            if not instance or instance.objection:
                names |= identifiers.salvage(path)
        if (instance.slices or instance.phases) and instance.series not in time_points:
            time_points[instance.series] = time_point(header)
    except FILE_ERRORS as error:
        return Header(stamp, frozenset(names), type(error)(*error.args))  # without the frames, which hold the header
    return Header(stamp, frozenset(names), instance, time_points.get(instance.series))
