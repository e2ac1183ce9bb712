"""Which files of a folder must be denoised in one run, told from their names and headers without making a plan."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

from coil2coil.formats import names
from coil2coil.formats.data_files import source_files
from coil2coil.formats.dicom import reading
from coil2coil.formats.dicom.instance import describe
from coil2coil.formats.dicom.time_points import TimePoint, runs, time_point
from coil2coil.study.grouping import family
from coil2coil.study.outcome import FILE_ERRORS


@dataclass(frozen=True, slots=True)
class Ties:
    """What ties a file to others."""

    names: tuple[str, ...] = ()  # the `family` of a volume file and of its data files, or of a sidecar
    series: tuple[str, ...] = ()  # of a DICOM file
    time_point: TimePoint | None = None
    is_phase: bool = False

    @property
    def moment(self) -> Hashable:
        """The study and the time of acquisition, which a phase in a series of its own shares with its magnitude."""
        return (self.series[0], self.time_point.time) if self.time_point and self.time_point.time else None


def ties(path: Path) -> Ties:
    """A file that cannot be read, perhaps because it is still arriving, is tied only by its name."""
    try:
        if names.is_volume_file(path) or not (path.is_file() and names.is_dicom(path)):
            return Ties(names=tuple(map(family, source_files(path))))
        header = reading.read(path, pixels=False)
        instance = describe(header, lambda: header)
        return Ties(series=instance.series, time_point=time_point(header), is_phase=bool(instance.phases))
    except FILE_ERRORS:
        return Ties(names=(family(path),))


def tied_groups(files: Mapping[Path, Ties]) -> list[list[Path]]:
    """The sets of files that are tied to each other, directly or through others."""
    points = {tie.series: tie.time_point for tie in files.values() if tie.time_point}
    first_of_run = {series: run[0] for run in runs(points) for series in run}
    phase_moments = {tie.moment for tie in files.values() if tie.is_phase} - {None}
    keys: dict[Path, list[Hashable]] = {}
    by_key = defaultdict(list)
    for path, tie in files.items():
        keys[path] = [first_of_run.get(tie.series, tie.series)] if tie.series else list(tie.names)
        if tie.moment in phase_moments:
            keys[path].append(tie.moment)
        for key in keys[path]:
            by_key[key].append(path)
    groups, seen = [], set()
    for first in files:
        if first in seen:
            continue
        seen.add(first)
        group = [first]
        for path in group:  # which grows meanwhile
            found = {other for key in keys[path] for other in by_key.pop(key, [])} - seen
            seen |= found
            group += found
        groups.append(sorted(group))
    return groups
