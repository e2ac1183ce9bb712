"""Sorting DICOM files into jobs: the series that are denoised together, with the files that hold their phase."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from coil2coil.formats.dicom import stacks, time_points
from coil2coil.formats.dicom.phases import PhaseIndex
from coil2coil.study.jobs.dicom import DicomJob, DicomSource
from coil2coil.study.options import Options


def dicom_jobs(sources: Sequence[DicomSource], options: Options, *, separately: bool) -> list[DicomJob]:
    """Make one job for each series, or for each group of series that are denoised jointly."""
    by_series = defaultdict(list)
    for source in sources:
        if not source.instance.skip_reason:
            by_series[source.instance.series].append(source)
    all_series = list(by_series.values())
    if separately:
        groups = [[index] for index in range(len(all_series))]
    else:
        groups = _joint_groups(all_series, together=options.together)

    source_of = {source.instance: source for source in sources}
    phases = PhaseIndex(source_of) if any(instance.phases for instance in source_of) else None
    jobs = []
    for group in groups:
        members = [source for index in group for source in all_series[index]]
        slices = (one for source in members for one in source.instance.slices)
        phase_slices = [match for one in slices for match in phases.of(one)] if phases else []
        phase_sources = dict.fromkeys(source_of[one.instance] for one in phase_slices)
        jobs.append(DicomJob(options, tuple(members), tuple(phase_sources)))
    return jobs


def _joint_groups(all_series: Sequence[Sequence[DicomSource]], *, together: bool) -> list[list[int]]:
    """Return the indices of the series in each job. Only series on the same grid are ever joined.

    With `together`, those of one study and patient are joined. Otherwise only the time points of one dynamic scan are,
    where the scanner has exported each as a series of its own.
    """
    groups = []
    candidates: dict[Hashable, list[int]] = defaultdict(list)
    for index, (first, *_) in enumerate(all_series):
        if together:
            candidates[first.instance.series.study, first.instance.series.patient_id].append(index)
        elif first.time_point:
            candidates[first.time_point.run].append(index)
        else:
            groups.append([index])

    by_grid = defaultdict(list)
    for key, indices in candidates.items():
        for index in indices:
            slices = (one for source in all_series[index] for one in source.instance.slices)
            volumes = list(stacks.volumes(slices)) if len(indices) > 1 else []  # A lone series need not be sorted.
            if together or not stacks.has_repeats(volumes):
                by_grid[key, stacks.grids(volumes)].append(index)
            else:
                groups.append([index])

    for indices in by_grid.values():
        points = {index: point for index in indices if (point := all_series[index][0].time_point)}
        groups += [indices] if together else time_points.runs(points)
    return groups
