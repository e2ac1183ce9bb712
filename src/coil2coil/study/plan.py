"""Deciding what becomes of each file, before anything is written."""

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
from coil2coil.formats.data_files import source_files
from coil2coil.series.series import Product, Provenance
from coil2coil.study import discover, participants, paths
from coil2coil.study.copies import Copy
from coil2coil.study.jobs.base import Job
from coil2coil.study.options import Options
from coil2coil.study.outcome import Caution, Entry, FileOutcome, SeriesInfo, Status
from coil2coil.study.paths import Source
from coil2coil.study.recall import NOTHING_RECALLED, Memo, Recalled, Reread
from coil2coil.study.record import short_digest
from coil2coil.study.survey import Survey
from coil2coil.study.workers import Workers

LANDS_ON_INPUT = "an output would land on an input, and inputs are never changed; choose another output"


@dataclass(frozen=True)
class Plan:
    output: Path  # the folder that outputs' names are relative to
    options: Options
    one_file: bool
    command: str  # tells this run from one on other files
    entries: tuple[Entry, ...]
    series: tuple[SeriesInfo, ...]
    jobs: tuple[Job, ...]
    settled: tuple[FileOutcome, ...]  # the entries that no job has
    left_out: frozenset[int]  # the series that the user has not picked
    cautions: tuple[tuple[Entry, Caution], ...]
    followers: Mapping[Entry, Sequence[Path]]  # an image's data files and sidecars, which are no entries of their own
    top_files: tuple[Copy, ...]  # of a BIDS output
    renewals: tuple[Copy, ...]  # sidecars of an earlier run that now have more outputs to name
    identifiers: frozenset[str]
    inputs: frozenset[Hashable]  # the `file_identity` of every file that a reader opens
    recalled: Recalled  # the DICOM files that an earlier run left done; they are among the settled ones
    memo: Memo | None  # where this run may leave that note for the next
    exemplars: Mapping[Path, Path]  # as in `Survey`

    @property
    def outputs(self) -> list[Path]:
        return [*(path for job in self.jobs for path in job.outputs), *(copy.target for copy in self.top_files)]

    def is_input(self, path: Path) -> bool:
        return file_identity(path) in self.inputs


def make_plan(
    sources: Sequence[Path | Source],
    output: Path,
    denoiser: Denoiser,
    options: Options,
    *,
    report: Path | None = None,
    given: Collection[Path] = (),
    track: Callable[[list[Entry]], Iterable[Entry]] = iter,
    workers: Workers | None = None,
    reread: Reread = Reread.HEADER,
) -> Plan:
    """Read the headers of files and folders, and sort the files into jobs.

    Args:
        report: Where the report will go, which like any output may not be an input.
        given: The files and folders that the denoiser was made from, such as its mask. They are inputs too.
        track: Wraps the loop over the files, for a progress bar.
        workers: Those that read DICOM headers, if not this process.
        reread: What the caller needs of each DICOM file if all are done.
    """
    if Product.NOISE in options.products:
        denoiser.check_noise_map()
    if options.together and denoiser.separately:
        raise InputError("`together=True` and `separately=True` contradict each other; leave one out")
    inputs = [source if isinstance(source, Source) else Source(source) for source in sources]
    root = _data_set(inputs, options)
    one_file = len(inputs) == 1 and not inputs[0].path.is_dir()
    if one_file:
        entries = [paths.of_one_file(inputs[0].path, output, options)]
    else:
        entries = paths.of_many(inputs, output, root, options)
    top_files = _top_files(inputs[0], output, denoiser.provenance, options) if root else []

    given_files = [file for path in given for file in (discover.walk([path]) if path.is_dir() else source_files(path))]
    survey = Survey(options, root, given_files, one_file=one_file)
    names = [source.path.name for source in inputs]
    command = ascii([realpath(output), names, options.include, options.exclude, options.participants])
    memo = None
    if reread is not Reread.HEADER and not (one_file or root or options.overwrite or options.together):
        choices = short_digest(options=options.digest(denoiser.provenance), given=list(map(realpath, given_files)))
        memo = Memo.of(output, command, entries, choices)
    recalled = memo.recall() if memo else NOTHING_RECALLED
    picked = participants.select(entries, root, options) if root else entries
    survey.read(picked, track, workers or Workers(), recalled, with_uids=reread is not Reread.NOTHING)
    has_phase = any(series.is_phase for series in survey.series) or any(one.instance.phases for one in survey.dicoms)
    if options.combine_coils and has_phase and not (denoiser.separately or one_file):
        from coil2coil.study.coil_planning import combine_coils

        combine_coils(survey)
    jobs, renewals = _jobs(survey, denoiser)
    in_jobs = {entry for job in jobs for entry in job.entries}
    for image in survey.images:
        if image.entry not in in_jobs and survey.is_picked(image.entry):  # a phase with no magnitude
            survey.settled[image.entry.source] = FileOutcome(image.entry, Status.SKIPPED, image.phase_reason)
    written = {path for job in jobs for path in job.outputs}
    sidecars = {
        image.entry.source: list(survey.carried[image.entry.source].files.values())
        for image in survey.images
        if image.entry in in_jobs and image.entry.target in written
    }
    followers = {file for files in sidecars.values() for file in files}

    archives = [source.archive for source in inputs if source.archive]
    read = [*survey.inputs, *given_files, *archives, *options.layout.files, *(entry.source for entry in entries)]
    plan = Plan(
        output=output.parent if one_file else output,
        options=options,
        one_file=one_file,
        command=command,
        entries=tuple(entry for path, entry in survey.entries.items() if path not in followers),
        series=tuple(survey.series),
        jobs=tuple(jobs),
        settled=tuple(file for path, file in survey.settled.items() if path not in followers),
        left_out=frozenset(survey.left_out),
        cautions=tuple(_not_joined(jobs) if options.together else ()),
        followers={
            entry: [*survey.data_files.get(path, []), *sidecars.get(path, [])] for path, entry in survey.entries.items()
        },
        top_files=tuple(top_files),
        renewals=tuple(renewals),
        identifiers=frozenset(survey.identifiers),
        inputs=frozenset(filter(None, map(file_identity, set(read)))),
        recalled=recalled,
        memo=None if recalled.results or any(raw.coil_images for raw in survey.raws) else memo,
        exemplars=survey.exemplars,
    )
    _check_outputs(plan, report)
    return plan


def _data_set(sources: Sequence[Source], options: Options) -> Path | None:
    folders = [source.path for source in sources if source.path.is_dir() and source.only is None]
    root = next(filter(bids.is_data_set, folders), None)
    if root and len(sources) > 1:
        raise InputError("a BIDS data set gives a data set; give it on its own")
    if options.participants and not root:
        raise InputError(f"`participant_label` needs a BIDS data set: a folder with {bids.DESCRIPTION} and sub-* in it")
    return root


def _top_files(root: Source, output: Path, provenance: Provenance, options: Options) -> list[Copy]:
    files = bids.top_files(root.path, provenance, complete=options.complete)
    address = root.address(root.path / bids.DESCRIPTION)
    return [Copy(content, output / name, address, options.settings(provenance)) for name, content in files.items()]


def _jobs(survey: Survey, denoiser: Denoiser) -> tuple[list[Job], list[Copy]]:
    """The jobs in the order of their series, and `Plan.renewals`."""
    jobs: list[Job] = []
    renewals: list[Copy] = []
    if survey.dicoms:
        from coil2coil.study.dicom_planning import dicom_jobs

        picked = [source for source in survey.dicoms if survey.is_picked(source.entry)]
        jobs += dicom_jobs(picked, survey.options, separately=denoiser.separately)
    if survey.images or survey.raws:
        from coil2coil.study.volume_planning import volume_jobs

        more, renewals = volume_jobs(survey, denoiser)
        jobs += more
    return sorted(jobs, key=lambda job: job.entries[0].series or 0), renewals


def _not_joined(jobs: Sequence[Job]) -> list[tuple[Entry, Caution]]:
    """Where the user asks for files to be joined, those that are not."""
    alone = [job for job in jobs if not job.is_joined]
    if len(alone) == len(jobs) > 1:
        raise InputError(
            "no two inputs share a grid, a person and a session, or they are raw files, which are never joined; "
            "leave out `together=True`, and do not resample, which would change the noise"
        )
    return [(job.entries[0], Caution.NOT_JOINED) for job in alone if len(jobs) > 1]


def _check_outputs(plan: Plan, report: Path | None) -> None:
    copies = [file.entry.copy for file in plan.settled if plan.options.complete and file.status is Status.SKIPPED]
    outputs = [*plan.outputs, *copies, *filter(None, [report])]
    if any(map(plan.is_input, outputs)):
        raise InputError(LANDS_ON_INPUT)
    # Two images of one name and different formats share their sidecars, which are then written once.
    sidecars = {path for job in plan.jobs for path in job.sidecar_paths}
    counts = Counter(map(_as_the_system_compares, [*sidecars, *(path for path in outputs if path not in sidecars)]))
    if any(count > 1 for count in counts.values()):
        raise InputError("two outputs would have the same name; rename an input, its 'residual' folder or the report")


def _as_the_system_compares(path: Path) -> str:
    """Windows and macOS take names that differ only in case for the same."""
    name = str(path.absolute())
    return unicodedata.normalize("NFC", name).casefold() if sys.platform in ("win32", "darwin") else name
