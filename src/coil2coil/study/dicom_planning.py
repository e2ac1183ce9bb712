"""Finding the DICOM series that are denoised together, and the files that hold their phase."""

from collections import defaultdict
from collections.abc import Sequence

from coil2coil.formats.dicom import stacks, time_points
from coil2coil.formats.dicom.phases import Phases
from coil2coil.study.jobs.dicom import DicomJob, DicomSource
from coil2coil.study.options import Options


def dicom_jobs(sources: Sequence[DicomSource], options: Options, *, separately: bool) -> list[DicomJob]:
    by_series = defaultdict(list)
    for source in sources:
        if not source.instance.objection:
            by_series[source.instance.series].append(source)
    series = list(by_series.values())
    groups = [[index] for index in range(len(series))] if separately else _join(series, together=options.together)
    of_instance = {source.instance: source for source in sources}
    phases = Phases(of_instance) if any(instance.phases for instance in of_instance) else None
    jobs = []
    for group in groups:
        own = [source for index in group for source in series[index]]
        matches = (
            [found for source in own for one in source.instance.slices for found in phases.of(one)] if phases else []
        )
        jobs.append(DicomJob(options, tuple(own), tuple(dict.fromkeys(of_instance[one.instance] for one in matches))))
    return jobs


def _join(series: Sequence[Sequence[DicomSource]], *, together: bool) -> list[list[int]]:
    """The indices of the series in each job. Unasked, only the time points of one run are joined."""
    candidates, groups = defaultdict(list), []
    for index, (first, *_) in enumerate(series):
        if together:
            study, *_, patient = first.instance.series
            candidates[study, patient].append(index)
        elif first.time_point:
            candidates[first.time_point.run, ""].append(index)
        else:
            groups.append([index])
    by_grid = defaultdict(list)
    for key, indices in candidates.items():
        for index in indices:
            slices = (one for source in series[index] for one in source.instance.slices)
            volumes = list(stacks.volumes(slices)) if len(indices) > 1 else []
            if together or not stacks.has_repeats(volumes):
                by_grid[key, stacks.grids(volumes)].append(index)
            else:
                groups.append([index])
    for indices in by_grid.values():
        points = {index: point for index in indices if (point := series[index][0].time_point)}
        groups += [indices] if together else time_points.runs(points)
    return groups
