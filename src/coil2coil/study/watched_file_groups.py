"""Finding which files of a watched folder must be denoised in the same run, such as the slices of one series.

This uses only their names and headers, and makes no plan, so that it is cheap enough to repeat as files arrive.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from coil2coil.formats import file_types
from coil2coil.formats.dicom import reading
from coil2coil.formats.dicom.instance import SeriesKey, describe
from coil2coil.formats.dicom.time_points import TimePoint, runs, time_point
from coil2coil.formats.volumes.data_files import source_files
from coil2coil.study.outcome import FILE_ERRORS
from coil2coil.study.volume_grouping import family_name


@dataclass(frozen=True, slots=True)
class RelationKeys:
    """The keys by which a file may be related to others. Files that share a key belong in one run."""

    names: tuple[str, ...] = ()  # the `family_name` of a volume file and of its data files, or of a sidecar
    series: SeriesKey = field(default_factory=SeriesKey)  # of a DICOM file
    time_point: TimePoint | None = None
    is_phase: bool = False

    @property
    def moment(self) -> Hashable:
        """The study and the acquisition time, which a phase image in a series of its own shares with its magnitude."""
        return (self.series.study, self.time_point.time) if self.time_point and self.time_point.time else None


def read_relation_keys(path: Path) -> RelationKeys:
    """Read a file's keys. One that cannot be read, perhaps because it is still arriving, has only its name as a key."""
    try:
        if file_types.is_volume_file(path) or not (path.is_file() and file_types.is_dicom(path)):
            return RelationKeys(names=tuple(map(family_name, source_files(path))))
        header = reading.read(path, pixels=False)
        instance = describe(header, lambda: header)
        return RelationKeys(series=instance.series, time_point=time_point(header), is_phase=bool(instance.phases))
    except FILE_ERRORS:
        return RelationKeys(names=(family_name(path),))


def related_groups(files: Mapping[Path, RelationKeys]) -> list[list[Path]]:
    """Split the files into connected components, in which each file shares a key with at least one other."""
    keys_of_file = _keys(files)
    files_with_key = defaultdict(list)
    for path, keys in keys_of_file.items():
        for key in keys:
            files_with_key[key].append(path)

    groups = []
    seen = set()
    for first in files:
        if first in seen:
            continue
        seen.add(first)
        group = [first]
        for path in group:  # This is a breadth-first search: the list grows while it is walked.
            related = {other for key in keys_of_file[path] for other in files_with_key.pop(key, [])} - seen
            seen |= related
            group += related
        groups.append(sorted(group))
    return groups


def _keys(files: Mapping[Path, RelationKeys]) -> dict[Path, list[Hashable]]:
    """Return each file's keys. DICOM series that are the time points of one dynamic scan get the key of the first."""
    time_points = {tie.series: tie.time_point for tie in files.values() if tie.time_point}
    first_of_run = {series: run[0] for run in runs(time_points) for series in run}
    phase_moments = {tie.moment for tie in files.values() if tie.is_phase} - {None}
    keys: dict[Path, list[Hashable]] = {}
    for path, tie in files.items():
        keys[path] = [first_of_run.get(tie.series, tie.series)] if tie.series else list(tie.names)
        if tie.moment in phase_moments:
            keys[path].append(tie.moment)
    return keys
