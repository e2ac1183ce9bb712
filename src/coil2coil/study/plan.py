"""Deciding what becomes of each file, and where its output goes, before anything is written."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from coil2coil.errors import InputError
from coil2coil.images import bids, kinds
from coil2coil.images.formats import is_dicom, is_nifti, split_ending
from coil2coil.images.kinds import Skip
from coil2coil.study import discover
from coil2coil.study.job import Entry, Job, Status
from coil2coil.study.settings import Settings

if TYPE_CHECKING:
    from coil2coil.study.dicom_job import DicomJob


@dataclass(frozen=True)
class Selection:
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    participants: Sequence[str] = ()

    def reason_to_skip(self, job: Job) -> str | None:
        def matches(pattern: str) -> bool:
            if pattern.isdecimal():
                return int(pattern) == job.number
            text, pattern = job.description.casefold(), pattern.casefold()
            return pattern in text or fnmatchcase(text, pattern)

        if self.include and not any(map(matches, self.include)):
            return "not picked by --include"
        return "left out by --exclude" if any(map(matches, self.exclude)) else None


@dataclass
class Plan:
    source: Path  # the folders that entries' paths are relative to
    output: Path
    entries: list[Entry] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    identifiers: set[str] = field(default_factory=set)
    description: bytes | None = None  # of a BIDS derivative
    command: tuple[object, ...] = ()  # tells this run from one on other files

    @property
    def pending(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status is Status.PENDING]

    @property
    def outputs(self) -> list[Path]:
        extra = [self.output / bids.DESCRIPTION] if self.description else []
        return [path for job in self.jobs for path in job.outputs] + extra


def make_plan(
    source: Path,
    output: Path,
    settings: Settings,
    selection: Selection = Selection(),
    *,
    report: Path | None = None,
    track: Callable[[list[Entry]], Iterable[Entry]] = iter,
) -> Plan:
    """Read the headers of a file or a folder. `track` wraps the loop over the files, for a progress bar."""
    root = source if source.is_dir() and bids.is_data_set(source) else None
    if selection.participants and not root:
        raise InputError(
            f"--participant-label needs a BIDS data set: a folder with {bids.DESCRIPTION} and sub-* folders"
        )
    plan = _folder_plan(source, output, root, settings) if source.is_dir() else _file_plan(source, output, settings)
    plan.command = (source.resolve(), output.resolve(), selection)
    if root:
        plan.description = bids.derived_description(root, settings.description)
        _select_bids(plan, selection.participants)
    series: dict[tuple[str, ...], DicomJob] = {}
    for entry in track(plan.pending):
        with entry.guard():
            _identify(entry, plan, series, root, settings.force)
    for job in plan.jobs:
        if reason := selection.reason_to_skip(job):
            for entry in job.entries:
                entry.settle(Status.SKIPPED, reason)
    _check_outputs(plan, [*plan.outputs, *([report] if report else [])])
    return plan


def _file_plan(source: Path, output: Path, settings: Settings) -> Plan:
    if not source.exists():
        raise InputError(f"{source} does not exist; check the path")
    if is_nifti(source) and not is_nifti(output):
        raise InputError("the output of a NIfTI file must end in .nii or .nii.gz, or in / for a folder")
    if is_nifti(output) and not is_nifti(source) and source.is_file() and is_dicom(source):
        raise InputError("DICOM input gives DICOM output; choose another name, and convert the result with dcm2niix")
    residual = output.with_name("_residual".join(split_ending(output.name))) if settings.residual else None
    return Plan(source.parent, output.parent, [Entry(source, output, residual)])


def _folder_plan(source: Path, output: Path, root: Path | None, settings: Settings) -> Plan:
    if output.exists() and output.samefile(source):
        raise InputError("the output is the input folder, and inputs are never changed; choose another output")
    if output.is_file() or (is_nifti(output) and not output.is_dir()):
        raise InputError("the input is a folder, so the output must be a folder too")
    plan = Plan(source, output)
    tops = [top for top in sorted(source.glob("sub-*")) if top.is_dir()] if root else [source]
    is_output = cache(lambda folder: folder.resolve().is_relative_to(output.resolve()))
    for path in (path for top in tops for path in discover.walk(top)):
        if is_output(path.parent) and not is_output(source):
            if discover.is_original_image(path):
                raise InputError("the output folder holds some of the input's images; choose another output")
            continue
        relative = path.relative_to(source)
        target, residual = output / relative, output / "residual" / relative
        if root:
            target, residual = (target.with_name(bids.derived_name(path.name, x)) for x in ("denoised", "residual"))
        plan.entries.append(Entry(path, target, residual if settings.residual else None))
    return plan


def _select_bids(plan: Plan, participants: Sequence[str]) -> None:
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in participants}
    if missing := sorted(name for name in wanted if not (plan.source / name).is_dir()):
        raise InputError(f"the data set has no {', '.join(missing)}; check --participant-label")
    plan.entries = [
        entry
        for entry in plan.entries
        if entry.source.suffix not in (".json", ".bval", ".bvec")  # these follow their image
        and (not wanted or entry.source.relative_to(plan.source).parts[0] in wanted)
    ]
    for entry in plan.entries:
        if not is_nifti(entry.source):
            entry.settle(Status.SKIPPED, "not a NIfTI image")
        elif entry.source.parent.name not in bids.MR_DATATYPES:
            entry.settle(Status.SKIPPED, kinds.NOT_MR)


def _identify(
    entry: Entry, plan: Plan, series: dict[tuple[str, ...], "DicomJob"], root: Path | None, force: bool
) -> None:
    """Give the entry to a job. Each reader is imported only when needed, since that is much of a short run."""
    if reason := discover.reason_to_pass_over(entry.source):
        raise Skip(reason)
    if is_nifti(entry.source):
        from coil2coil.study.nifti_job import NiftiJob

        plan.jobs.append(job := NiftiJob(entry, root, force=force))
        plan.identifiers |= job.identifiers
    elif is_dicom(entry.source):
        from coil2coil.images.dicom.header import read_header
        from coil2coil.study.dicom_job import DicomJob

        header = read_header(entry.source, force=force)
        plan.identifiers |= header.identifiers
        if header.series:
            if header.series not in series:
                series[header.series] = DicomJob(header)
                plan.jobs.append(series[header.series])
            series[header.series].add(entry, header)
        if header.objection:
            raise header.objection
    else:
        raise Skip(discover.reason_for_other(entry.source))


def _check_outputs(plan: Plan, outputs: list[Path]) -> None:
    def identity(path: Path) -> tuple[int, int]:
        found = path.stat()
        return found.st_dev, found.st_ino

    inputs = {identity(entry.source) for entry in plan.entries if entry.source.exists()}
    if any(path.exists() and identity(path) in inputs for path in outputs):
        raise InputError("an output would land on an input, and inputs are never changed; choose another output")
    if any(count > 1 for count in Counter(path.absolute() for path in outputs).values()):
        raise InputError("two outputs would have the same name; rename the input's 'residual' folder or the report")
