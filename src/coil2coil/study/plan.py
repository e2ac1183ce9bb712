"""Planning a run: deciding what becomes of each file, before anything is written."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.files import file_identity
from coil2coil.formats import bids
from coil2coil.series.series import Product, Provenance
from coil2coil.study import input_files, participants, paths
from coil2coil.study.copies import Copy
from coil2coil.study.finished_run_index import NOTHING_RECALLED, Recalled, Reread, RunIndex
from coil2coil.study.inventory import Inventory
from coil2coil.study.jobs.base import Job
from coil2coil.study.options import Options
from coil2coil.study.outcome import Caution, Entry, FileCaution, FileOutcome, SeriesInfo, Status
from coil2coil.study.paths import Source
from coil2coil.study.record import short_digest
from coil2coil.study.workers import Workers

LANDS_ON_INPUT = "an output would land on an input, and inputs are never changed; choose another output"


@dataclass(frozen=True)
class Plan:
    """The jobs of a run, and all else that is known from the inputs' headers."""

    output: Path  # the folder that outputs' names are relative to
    options: Options
    one_file: bool
    command: str  # the output, the inputs' names and the selection, which tell this run from one on other files
    entries: tuple[Entry, ...]
    series: tuple[SeriesInfo, ...]
    jobs: tuple[Job, ...]
    settled: tuple[FileOutcome, ...]  # the files that belong to no job, since they are skipped, failed or done
    left_out: frozenset[int]  # the series that the user has not picked
    cautions: tuple[FileCaution, ...]
    companions: Mapping[Entry, Sequence[Path]]  # an image's data files and sidecars, which are not entries themselves
    top_files: tuple[Copy, ...]  # of a BIDS output
    renewals: tuple[Copy, ...]  # sidecars of an earlier run that now have more outputs to name
    identifiers: frozenset[str]  # the patients' names, IDs and dates, which are masked in all that is printed
    inputs: frozenset[Hashable]  # the `file_identity` of every file that a reader opens
    recalled: Recalled  # the DICOM files that an earlier run left done; they are among the settled ones
    index: RunIndex | None  # where this run may record the same for the next
    representatives: Mapping[Path, Path]  # as in `Inventory`

    @property
    def outputs(self) -> list[Path]:
        """Every file that the jobs may write, and the top-level files of a BIDS output."""
        return [*(path for job in self.jobs for path in job.outputs), *(copy.target for copy in self.top_files)]

    def is_input(self, path: Path) -> bool:
        """Return whether a path leads to one of the run's input files, by whatever name or link."""
        return file_identity(path) in self.inputs


def make_plan(
    sources: Sequence[Path | Source],
    output: Path,
    denoiser: Denoiser,
    options: Options,
    *,
    report: Path | None = None,
    denoiser_inputs: Collection[Path] = (),
    track: Callable[[list[Entry]], Iterable[Entry]] = iter,
    workers: Workers | None = None,
    reread: Reread = Reread.HEADER,
) -> Plan:
    """Read the headers of files and folders, and sort the files into jobs.

    Args:
        output: The file to write if the input is a single file, and otherwise the folder.
        report: Where the report will go. Like any output, it may not replace an input.
        denoiser_inputs: The files and folders that the denoiser was made from, such as its mask. They are inputs too.
        track: Wraps the loop over the files, for a progress bar.
        workers: The workers that read DICOM headers. By default this process does.
        reread: What the caller needs of each DICOM file even if an earlier run has finished them all.

    Raises:
        InputError: If the options contradict each other, or an output would replace an input or another output.
    """
    if Product.NOISE in options.products:
        denoiser.check_noise_map()
    if options.together and denoiser.separately:
        raise InputError("`together=True` and `separately=True` contradict each other; leave one out")
    inputs = [source if isinstance(source, Source) else Source(source) for source in sources]
    root = _bids_root(inputs, options)
    one_file = paths.is_one_file(inputs)
    if one_file:
        entries = [paths.entry_for_file(inputs[0].path, output, options)]
    else:
        entries = paths.entries_for_folder(inputs, output, root, options)
    top_files = _top_files(inputs[0], output, denoiser.provenance, options) if root else []
    denoiser_files = [file for path in denoiser_inputs for file in input_files.files_at(path)]

    # An earlier run of the same command may spare this one most of the DICOM headers.
    names = [source.path.name for source in inputs]
    command = ascii([realpath(output), names, options.include, options.exclude, options.participants])
    index = None
    if reread is not Reread.HEADER and not (one_file or root or options.overwrite or options.together):
        choices = short_digest(options=options.digest(denoiser.provenance), given=list(map(realpath, denoiser_files)))
        index = RunIndex.of(output, command, entries, choices)
    recalled = index.recall() if index else NOTHING_RECALLED

    inventory = Inventory(options, root, denoiser_files, one_file=one_file)
    selected = participants.select(entries, root, options) if root else entries
    inventory.read(selected, track, workers or Workers(), recalled, with_uids=reread is not Reread.NOTHING)
    if options.combine_coils and inventory.has_phase and not (denoiser.separately or one_file):
        from coil2coil.study.coil_planning import combine_coils

        combine_coils(inventory)

    jobs, renewals = _make_jobs(inventory, denoiser)
    _skip_lone_phases(inventory, jobs)
    sidecars = _carried_sidecars(inventory, jobs)
    carried = {file for files in sidecars.values() for file in files}
    archives = [source.archive for source in inputs if source.archive]
    read = {*inventory.inputs, *denoiser_files, *archives, *options.layout.files, *(entry.source for entry in entries)}
    has_coil_images = any(raw.coil_images for raw in inventory.raws)
    plan = Plan(
        output=output.parent if one_file else output,
        options=options,
        one_file=one_file,
        command=command,
        entries=tuple(entry for path, entry in inventory.entries.items() if path not in carried),
        series=tuple(inventory.series),
        jobs=tuple(jobs),
        settled=tuple(file for path, file in inventory.settled.items() if path not in carried),
        left_out=frozenset(inventory.left_out),
        cautions=tuple(_not_joined(jobs) if options.together else ()),
        companions={
            entry: [*inventory.data_files.get(path, []), *sidecars.get(path, [])]
            for path, entry in inventory.entries.items()
        },
        top_files=tuple(top_files),
        renewals=tuple(renewals),
        identifiers=frozenset(inventory.identifiers),
        inputs=frozenset(filter(None, map(file_identity, read))),
        recalled=recalled,
        index=None if recalled.results or has_coil_images else index,
        representatives=inventory.representatives,
    )
    _check_outputs(plan, report)
    return plan


def _bids_root(sources: Sequence[Source], options: Options) -> Path | None:
    """Return the top folder of the BIDS data set that the run is given, or None if its inputs are ordinary ones."""
    folders = [source.path for source in sources if source.path.is_dir() and source.only is None]
    root = next(filter(bids.is_data_set, folders), None)
    if root and len(sources) > 1:
        raise InputError("a BIDS data set gives a data set; give it on its own")
    if options.participants and not root:
        raise InputError(f"`participant_label` needs a BIDS data set: a folder with {bids.DESCRIPTION} and sub-* in it")
    return root


def _top_files(root: Source, output: Path, provenance: Provenance, options: Options) -> list[Copy]:
    """Plan the top-level files of a BIDS output, such as its dataset_description.json."""
    files = bids.top_files(root.path, provenance, complete=options.complete)
    address = root.address(root.path / bids.DESCRIPTION)
    return [Copy(content, output / name, address, options.settings(provenance)) for name, content in files.items()]


def _make_jobs(inventory: Inventory, denoiser: Denoiser) -> tuple[list[Job], list[Copy]]:
    """Return the jobs in the order of their series, and the `Plan.renewals`. Only the planners needed are imported."""
    jobs: list[Job] = []
    renewals: list[Copy] = []
    if inventory.dicoms:
        from coil2coil.study.dicom_planning import dicom_jobs

        picked = [source for source in inventory.dicoms if inventory.is_picked(source.entry)]
        jobs += dicom_jobs(picked, inventory.options, separately=denoiser.separately)
    if inventory.images or inventory.raws:
        from coil2coil.study.volume_planning import volume_jobs

        jobs_of_volumes, renewals = volume_jobs(inventory, denoiser)
        jobs += jobs_of_volumes
    return sorted(jobs, key=lambda job: job.entries[0].series or 0), renewals


def _skip_lone_phases(inventory: Inventory, jobs: Sequence[Job]) -> None:
    """Mark as skipped the selected images that are in no job. These are phase images without a magnitude."""
    in_jobs = {entry for job in jobs for entry in job.entries}
    for image in inventory.images:
        if image.entry not in in_jobs and inventory.is_picked(image.entry):
            inventory.settled[image.entry.source] = FileOutcome(image.entry, Status.SKIPPED, image.phase_reason)


def _carried_sidecars(inventory: Inventory, jobs: Sequence[Job]) -> dict[Path, list[Path]]:
    """Return the sidecars of each image that a job writes. They go with its output, and are not listed on their own."""
    in_jobs = {entry for job in jobs for entry in job.entries}
    written = {path for job in jobs for path in job.outputs}
    return {
        image.entry.source: list(inventory.sidecars[image.entry.source].files.values())
        for image in inventory.images
        if image.entry in in_jobs and image.entry.target in written
    }


def _not_joined(jobs: Sequence[Job]) -> list[FileCaution]:
    """Warn of each input that `together` could join with no other, and refuse the run if that is true of them all."""
    alone = [job for job in jobs if not job.is_joined]
    if len(alone) == len(jobs) > 1:
        raise InputError(
            "no two inputs share a grid, a person and a session, or they are raw files, which are never joined; "
            "leave out `together=True`, and do not resample, which would change the noise"
        )
    return [FileCaution(job.entries[0], Caution.NOT_JOINED) for job in alone if len(jobs) > 1]


def _check_outputs(plan: Plan, report: Path | None) -> None:
    """Refuse a plan in which an output would replace an input, or two outputs would have the same path."""
    copies = [file.entry.copy for file in plan.settled if plan.options.complete and file.status is Status.SKIPPED]
    outputs = [*plan.outputs, *copies, *filter(None, [report])]
    if any(map(plan.is_input, outputs)):
        raise InputError(LANDS_ON_INPUT)
    # Two images of one name and different formats share their sidecars, which are then written once.
    sidecars = {path for job in plan.jobs for path in job.sidecar_paths}
    others = [path for path in outputs if path not in sidecars]
    counts = Counter(map(_comparable_name, [*sidecars, *others]))
    if any(count > 1 for count in counts.values()):
        raise InputError("two outputs would have the same name; rename an input, its 'residual' folder or the report")


def _comparable_name(path: Path) -> str:
    """Return a path as this system compares it. Windows and macOS take names that differ only in case for the same."""
    name = str(path.absolute())
    return unicodedata.normalize("NFC", name).casefold() if sys.platform in ("win32", "darwin") else name
