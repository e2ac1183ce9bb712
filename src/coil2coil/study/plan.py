"""Deciding what becomes of each file, before anything is written."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError, Skip
from coil2coil.formats import bids, names
from coil2coil.raw import readers
from coil2coil.series import kinds
from coil2coil.series.series import Product
from coil2coil.study import discover, places
from coil2coil.study.job import Entry, Job, Status
from coil2coil.study.options import Options

if TYPE_CHECKING:
    from coil2coil.study.dicom_job import DicomJob
    from coil2coil.study.image_job import ImageJob


@dataclass
class Plan:
    output: Path  # the folder that outputs' names are relative to
    entries: list[Entry]
    one_file: bool = False
    root: Path | None = None  # of a BIDS data set
    command: str = ""  # tells this run from one on other files
    jobs: list[Job] = field(default_factory=list)
    images: list["ImageJob"] = field(default_factory=list)
    series: dict[tuple[str, ...], "DicomJob"] = field(default_factory=dict)
    followers: set[Path] = field(default_factory=set)  # sidecars, which go with their image
    identifiers: set[str] = field(default_factory=set)
    top_files: dict[Path, bytes] = field(default_factory=dict)  # of a BIDS output

    @property
    def pending(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status is Status.PENDING]

    @property
    def outputs(self) -> list[Path]:
        small = {path for job in self.images if job.pending for path in job.companions}
        return [*(path for job in self.jobs for path in job.outputs), *small, *self.top_files]

    def is_input(self, path: Path) -> bool:
        return path.exists() and _inode(path) in self._inputs

    @cached_property
    def _inputs(self) -> set[tuple[int, int]]:
        paths = [*(part for entry in self.entries for part in names.parts(entry.source)), *self.followers]
        return {_inode(path) for path in paths if path.exists()}


def make_plan(
    sources: Sequence[Path],
    output: Path,
    denoiser: Denoiser,
    options: Options,
    *,
    report: Path | None = None,
    mask: Path | None = None,
    track: Callable[[list[Entry]], Iterable[Entry]] = iter,
) -> Plan:
    """Read the headers of files and folders. `track` wraps the loop over the files, for a progress bar."""
    if Product.NOISE in options.products:
        denoiser.check_noise_map()
    plan = _start(sources, output, options)
    plan.command = ascii(
        [realpath(output), [source.name for source in sources], options.include, options.exclude, options.participants]
    )
    if plan.root:
        files = bids.top_files(plan.root, denoiser.provenance, complete=options.complete)
        plan.top_files = {output / name: content for name, content in files.items()}
        _select_bids(plan, plan.root, options)
    for entry in track(plan.pending):
        with entry.guard():
            _identify(entry, plan, denoiser, options)
    for job in plan.jobs:
        if reason := options.reason_to_leave_out(job.number, job.description):
            job.leave_out(reason)
    _link(plan, denoiser, options)
    outputs = [*plan.outputs, *([report] if report else [])]
    copies = [entry.copy for entry in plan.entries if options.complete and entry.status is Status.SKIPPED]
    given = [*filter(None, [mask]), *options.layout.files]
    if any(plan.is_input(path) or (path.exists() and any(map(path.samefile, given))) for path in outputs + copies):
        raise InputError("an output would land on an input, and inputs are never changed; choose another output")
    if any(count > 1 for count in Counter(path.absolute() for path in outputs + copies).values()):
        raise InputError("two outputs would have the same name; rename an input, its 'residual' folder or the report")
    return plan


def _start(sources: Sequence[Path], output: Path, options: Options) -> Plan:
    root = next((source for source in sources if source.is_dir() and bids.is_data_set(source)), None)
    root = None if options.shallow else root
    if root and len(sources) > 1:
        raise InputError("a BIDS data set gives a data set; give it on its own")
    if options.participants and not root:
        raise InputError(f"`participant_label` needs a BIDS data set: a folder with {bids.DESCRIPTION} and sub-* in it")
    if len(sources) == 1 and not sources[0].is_dir():
        return Plan(output.parent, [places.of_one_file(sources[0], output, options)], one_file=True)
    return Plan(output, places.of_many(sources, output, root, options), root=root)


def _select_bids(plan: Plan, root: Path, options: Options) -> None:
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in options.participants}
    if missing := sorted(name for name in wanted if not (root / name).is_dir()):
        raise InputError(f"the data set has no {', '.join(missing)}; check `participant_label`")
    entries, plan.entries = plan.entries, []
    for entry in entries:
        top = entry.name.partition("/")[0]
        is_subject, is_sidecar = top.startswith("sub-") and top != entry.name, entry.source.suffix in bids.SIDECARS
        if (
            (is_subject and wanted and top not in wanted)
            or top == bids.DESCRIPTION
            or (is_sidecar and not options.complete)
        ):
            continue
        plan.entries.append(entry)
        if not (is_subject and names.is_nifti(entry.source)):
            entry.settle(Status.SKIPPED, "not a participant's NIfTI image")
        elif entry.source.parent.name not in bids.MR_DATATYPES:
            entry.settle(Status.SKIPPED, kinds.NOT_MR)


def _identify(entry: Entry, plan: Plan, denoiser: Denoiser, options: Options) -> None:
    """Give the entry to a job. Each reader is imported only when needed, since that is much of a short run."""
    path = entry.source
    if reason := discover.reason_to_pass_over(path):
        raise Skip(reason)
    if names.is_volume_file(path):
        from coil2coil.study.image_job import ImageJob

        plan.identifiers.update(
            *map(bids.identifiers, bids.sidecars(path, ".json", plan.root)), discover.named_in(path)
        )
        plan.images.append(ImageJob(entry, plan.root, options))
        plan.jobs.append(plan.images[-1])
        plan.followers.update(names.parts(path)[1:])
    elif names.first_part(path) != path:
        plan.followers.add(path)
    elif names.is_dicom(path):
        _identify_dicom(entry, plan, options)
    elif readers.is_raw(path):
        from coil2coil.study.raw_job import RawJob

        plan.identifiers |= readers.identifiers(path)
        plan.jobs.append(RawJob(entry, denoiser, options, named=plan.one_file))
    else:
        plan.identifiers |= bids.identifiers(path) if path.suffix == ".json" else set()
        raise Skip(discover.reason_for_other(path))


def _identify_dicom(entry: Entry, plan: Plan, options: Options) -> None:
    from coil2coil.formats.dicom import identifiers, reading
    from coil2coil.formats.dicom.instance import describe
    from coil2coil.study.dicom_job import DicomJob

    path, instance = entry.source, None
    try:
        header, load = reading.read(path, pixels=False), partial(reading.read, path)
        instance = describe(header, load, reading.room(path), force=options.force, assume=options.assume_magnitude)
        plan.identifiers |= identifiers.identifiers(header)
    finally:
        if not instance or instance.objection:
            plan.identifiers |= identifiers.salvage(path)
    if instance.series:
        if instance.series not in plan.series:
            plan.series[instance.series] = DicomJob(instance, None if plan.one_file else lambda p: not plan.is_input(p))
            plan.jobs.append(plan.series[instance.series])
        plan.series[instance.series].add(entry, instance)
    if instance.objection:
        entry.give_up(instance.objection)


def _link(plan: Plan, denoiser: Denoiser, options: Options) -> None:
    """Bring together what belongs together: echoes, phases and sidecars."""
    if plan.series:
        from coil2coil.study.dicom_job import share_phases

        share_phases(list(plan.series.values()))
    if plan.images:
        from coil2coil.study.carrying import add_companions
        from coil2coil.study.pairing import pair

        pair(plan.images, separately=denoiser.separately)
        plan.followers |= add_companions(plan.images, denoiser.provenance, options)
    plan.entries = [entry for entry in plan.entries if entry.source not in plan.followers]
    plan.jobs = [job for job in plan.jobs if job.entries[0].source not in plan.followers]


def _inode(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino
