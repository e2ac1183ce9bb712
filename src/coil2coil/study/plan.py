"""Deciding what becomes of each file, and where its output goes, before anything is written."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError, Skip
from coil2coil.formats import bids
from coil2coil.formats.names import is_dicom, is_nifti, split_ending
from coil2coil.raw import readers
from coil2coil.raw.layout import Layout
from coil2coil.series import kinds
from coil2coil.series.series import Product
from coil2coil.study import discover
from coil2coil.study.job import Entry, Job, Status
from coil2coil.study.options import Options

if TYPE_CHECKING:
    from coil2coil.study.dicom_job import DicomJob


@dataclass
class Plan:
    source: Path  # the folders that entries' paths are relative to
    output: Path
    one_file: bool = False
    entries: list[Entry] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    identifiers: set[str] = field(default_factory=set)
    description: bytes | None = None  # of a BIDS derivative
    command: str = ""  # tells this run from one on other files

    @property
    def pending(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status is Status.PENDING]

    @property
    def outputs(self) -> list[Path]:
        extra = [self.output / bids.DESCRIPTION] if self.description else []
        return [path for job in self.jobs for path in job.outputs] + extra

    def is_input(self, path: Path) -> bool:
        return path.exists() and _inode(path) in self._inputs

    @cached_property
    def _inputs(self) -> set[tuple[int, int]]:
        return {_inode(entry.source) for entry in self.entries if entry.source.exists()}


def make_plan(
    source: Path,
    output: Path,
    denoiser: Denoiser,
    options: Options,
    *,
    report: Path | None = None,
    track: Callable[[list[Entry]], Iterable[Entry]] = iter,
) -> Plan:
    """Read the headers of a file or a folder. `track` wraps the loop over the files, for a progress bar."""
    root = source if source.is_dir() and bids.is_data_set(source) else None
    if options.participants and not root:
        raise InputError(
            f"`participant_label` needs a BIDS data set: a folder with {bids.DESCRIPTION} and sub-* folders"
        )
    plan = _folder_plan(source, output, root, options) if source.is_dir() else _file_plan(source, output, options)
    plan.command = ascii([realpath(source), realpath(output), options.include, options.exclude, options.participants])
    if root:
        plan.description = bids.derived_description(root, denoiser.provenance)
        _select_bids(plan, options.participants)
    series: dict[tuple[str, ...], DicomJob] = {}
    for entry in track(plan.pending):
        with entry.guard():
            _identify(entry, plan, series, root, denoiser, options)
    for job in plan.jobs:
        if reason := options.reason_to_leave_out(job.number, job.description):
            for entry in job.entries:
                entry.settle(Status.SKIPPED, reason)
    outputs = [*plan.outputs, *([report] if report else [])]
    if any(map(plan.is_input, outputs)):
        raise InputError("an output would land on an input, and inputs are never changed; choose another output")
    if any(count > 1 for count in Counter(path.absolute() for path in outputs).values()):
        raise InputError("two outputs would have the same name; rename the input's 'residual' folder or the report")
    return plan


def output_name(source: Path) -> str:
    """The name that a file's output takes in a folder."""
    return f"{source.stem}.nii.gz" if readers.is_raw(source) else source.name


def _file_plan(source: Path, output: Path, options: Options) -> Plan:
    if not source.exists():
        raise InputError(f"{source} does not exist; check the path")
    is_raw = readers.is_raw(source)
    if not is_raw and options.layout != Layout():
        raise InputError("`variable`, `axes` and `domain` describe a raw file; leave them out")
    if (is_raw or is_nifti(source)) and not is_nifti(output):
        raise InputError("the output of a NIfTI or raw file must end in .nii or .nii.gz, or in / for a folder")
    if is_nifti(output) and not is_nifti(source) and source.is_file() and is_dicom(source):
        raise InputError("DICOM input gives DICOM output; choose another name, and convert the result with dcm2niix")
    outputs = {product: output.with_name(f"_{product}".join(split_ending(output.name))) for product in options.products}
    return Plan(source.parent, output.parent, True, [Entry(source, outputs | {Product.DENOISED: output})])


def _folder_plan(source: Path, output: Path, root: Path | None, options: Options) -> Plan:
    if output.exists() and output.samefile(source):
        raise InputError("the output is the input folder, and inputs are never changed; choose another output")
    if output.is_file() or (is_nifti(output) and not output.is_dir()):
        raise InputError("the input is a folder, so the output must be a folder too")
    plan = Plan(source, output)
    is_output = cache(lambda folder: Path(realpath(folder)).is_relative_to(realpath(output)))
    paths = []
    for path in discover.walk([top for top in sorted(source.glob("sub-*")) if top.is_dir()] if root else [source]):
        if not is_output(path.parent) or is_output(source):
            paths.append(path)
        elif discover.is_original_image(path):
            raise InputError("the output folder holds some of the input's images; choose another output")
    names = {path: path.with_name(output_name(path)) for path in paths}
    counts = Counter(names.values())
    for path, name in names.items():
        if name != path and counts[name] > 1:  # scan.dat beside scan.h5 or scan.nii.gz
            name = path.with_name(f"{path.name}.nii.gz")
        relative = name.relative_to(source)
        if root:
            outputs = {p: (output / relative).with_name(bids.derived_name(path.name, p)) for p in options.products}
        else:
            outputs = {p: output / ("" if p is Product.DENOISED else p) / relative for p in options.products}
        plan.entries.append(Entry(path, outputs))
    return plan


def _select_bids(plan: Plan, participants: Sequence[str]) -> None:
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in participants}
    if missing := sorted(name for name in wanted if not (plan.source / name).is_dir()):
        raise InputError(f"the data set has no {', '.join(missing)}; check `participant_label`")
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
    entry: Entry,
    plan: Plan,
    series: dict[tuple[str, ...], "DicomJob"],
    root: Path | None,
    denoiser: Denoiser,
    options: Options,
) -> None:
    """Give the entry to a job. Each reader is imported only when needed, since that is much of a short run."""
    path = entry.source
    if reason := discover.reason_to_pass_over(path):
        raise Skip(reason)
    if is_nifti(path):
        from coil2coil.study.nifti_job import NiftiJob

        plan.identifiers.update(*map(bids.identifiers, bids.sidecars(path, ".json", root)))
        plan.jobs.append(NiftiJob(entry, root, options))
    elif is_dicom(path):
        _identify_dicom(entry, plan, series, options)
    elif readers.is_raw(path):
        from coil2coil.study.raw_job import RawJob

        plan.identifiers |= readers.identifiers(path)
        plan.jobs.append(RawJob(entry, options.layout, complex=denoiser.model.info.complex, named=plan.one_file))
    else:
        plan.identifiers |= bids.identifiers(path) if path.suffix == ".json" else set()
        raise Skip(discover.reason_for_other(path))


def _identify_dicom(entry: Entry, plan: Plan, series: dict[tuple[str, ...], "DicomJob"], options: Options) -> None:
    from coil2coil.formats.dicom import identifiers, reading
    from coil2coil.formats.dicom.instance import describe
    from coil2coil.study.dicom_job import DicomJob

    path, instance = entry.source, None
    try:
        header = reading.read(path, pixels=False)
        instance = describe(header, partial(reading.read, path), force=options.force, room=reading.room(path))
        plan.identifiers |= identifiers.identifiers(header)
    finally:
        if not instance or instance.objection:
            plan.identifiers |= identifiers.salvage(path)
    if instance.series:
        if instance.series not in series:
            series[instance.series] = DicomJob(instance, None if plan.one_file else lambda p: not plan.is_input(p))
            plan.jobs.append(series[instance.series])
        series[instance.series].add(entry, instance)
    if instance.objection:
        entry.give_up(instance.objection)


def _inode(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino
