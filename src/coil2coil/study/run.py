"""Carrying out a plan."""

import errno
import filecmp
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.files import remove_abandoned_folders, remove_partials
from coil2coil.study import discover, participants
from coil2coil.study.copies import Copy
from coil2coil.study.jobs.base import Job, Observer
from coil2coil.study.outcome import FILE_ERRORS, Caution, Entry, FileOutcome, Outcome, Status
from coil2coil.study.plan import LANDS_ON_INPUT, Plan
from coil2coil.study.recall import outputs_stamp
from coil2coil.study.record import Records
from coil2coil.study.remote import JobTask, ModelFile
from coil2coil.study.workers import Workers


def run(
    plan: Plan,
    denoiser: Denoiser,
    observer: Observer | None = None,
    workers: Workers | None = None,
    model_file: ModelFile | None = None,
) -> Outcome:
    """Run each job, and then make the copies. A full disk fails all that is left.

    Without `workers`, all is done in this process. Workers open the denoiser's model from `model_file`.
    """
    records = Records()
    if plan.jobs:
        _write_top_files(plan, records)
    files = {file.entry: file for file in plan.settled}
    series = dict(plan.recalled.series)
    outcomes = _run_jobs(plan.jobs, denoiser, observer or Observer(), workers or Workers(), model_file or ModelFile())
    for outcome in outcomes:
        files.update((file.entry, file) for file in outcome.files)
        series.update(outcome.series)
    is_disk_full = any(outcome.is_disk_full for outcome in outcomes)
    skipped = [entry for entry in plan.entries if files[entry].status is Status.SKIPPED]
    stale = [(entry, Caution.STALE_OUTPUT) for entry in skipped if _has_stale_output(entry, plan)]
    for entry in filter(_is_to_be_copied, skipped if plan.options.complete else []):
        files[entry] = _no_room(entry) if is_disk_full else _copy(files[entry], plan, records)
        is_disk_full = files[entry].is_disk_full
    for renewal in plan.renewals:
        with suppress(*FILE_ERRORS):  # its image is not in this run, so nothing is forced and nothing fails
            renewal.write(records, replace(plan.options, overwrite=False))
    if not plan.options.dry_run:
        copies = [entry.copy for entry in skipped if plan.options.complete]
        recalled = [entry for entry in plan.entries if entry.source in plan.recalled.results]
        # Last, since until then they may be those of an identical run.
        remove_partials([*plan.outputs, *copies, *(path for entry in recalled for path in entry.outputs.values())])
        _leave_memo(plan, denoiser)
    return Outcome(tuple(files[entry] for entry in plan.entries), series, (*plan.cautions, *stale))


def _run_jobs(
    jobs: Sequence[Job], denoiser: Denoiser, observer: Observer, workers: Workers, model_file: ModelFile
) -> list[Outcome]:
    """Each job's outcome, in their order. No worker is started for a job that the record shows to be done."""
    outcomes: dict[int, Outcome] = {}
    for index, job in enumerate(jobs):
        if not observer.draw and (outcome := job.as_before(denoiser)):
            outcomes[index] = _announced(outcome, observer)
    indices = [index for index in range(len(jobs)) if index not in outcomes]
    with closing(_as_they_end([jobs[index] for index in indices], denoiser, observer, workers, model_file)) as ended:
        for number, outcome in ended:
            outcomes[indices[number]] = outcome
            if outcome.is_disk_full:
                break
    return [outcomes.get(index) or Outcome(tuple(map(_no_room, job.entries)), {}) for index, job in enumerate(jobs)]


def _as_they_end(
    jobs: Sequence[Job], denoiser: Denoiser, observer: Observer, workers: Workers, model_file: ModelFile
) -> Generator[tuple[int, Outcome]]:
    """In this process the observer hears of each file at once, and from a worker of all a job's files together."""
    costs = [job.cost for job in jobs]
    if not workers.are_used_for(costs):
        yield from enumerate(job.run(denoiser, observer) for job in jobs)
        return
    tasks = [JobTask.of(job, denoiser, model_file, observer.draw) for job in jobs]
    try:
        with closing(workers.run(tasks, costs)) as answers:
            for index, (outcome, drawings) in answers:
                for series, drawing in drawings.items():
                    observer.drawn(series, drawing)
                own = {entry.source: entry for entry in jobs[index].entries}  # the worker had copies of them
                files = tuple(replace(file, entry=own[file.entry.source]) for file in outcome.files)
                yield index, _announced(replace(outcome, files=files), observer)
    finally:
        remove_abandoned_folders()  # of workers that were stopped


def _leave_memo(plan: Plan, denoiser: Denoiser) -> None:
    """Note what became of the DICOM files, if every job that has any is done."""
    jobs = [job for job in plan.jobs if job.entries[0].source in plan.exemplars]
    if not (plan.memo and jobs) or any(file.status is Status.FAILED for file in plan.settled):
        return  # a file that could not be read may be readable next time, and then belongs with its series
    skipped = [file for file in plan.settled if file.entry.source in plan.exemplars]
    outputs = outputs_stamp([*(file.entry for file in skipped), *(entry for job in jobs for entry in job.entries)])
    outcomes = [outcome for job in jobs if (outcome := job.as_before(denoiser))]
    if len(outcomes) == len(jobs):
        files = (*skipped, *(file for outcome in outcomes for file in outcome.files))
        series = {number: one for outcome in outcomes for number, one in outcome.series.items()}
        plan.memo.write(Outcome(files, series), plan.exemplars, outputs)


def _announced(outcome: Outcome, observer: Observer) -> Outcome:
    for file in outcome.files:
        observer.settled(file)
    return outcome


def _no_room(entry: Entry) -> FileOutcome:
    return FileOutcome.from_error(entry, OSError(errno.ENOSPC, "No space left on device"))


def _write_top_files(plan: Plan, records: Records) -> None:
    for copy in plan.top_files:
        try:
            copy.write(records, plan.options)
        except InputError:
            raise InputError(
                f"the output has another {copy.target.name}; use `overwrite=True`, or choose another output"
            ) from None


def _has_stale_output(entry: Entry, plan: Plan) -> bool:
    """Whether a denoised image lies at the output's place of a file that the run skips for what it is."""
    if entry.series in plan.left_out or not discover.is_ours(entry.target):
        return False
    with suppress(OSError):
        return not filecmp.cmp(entry.source, entry.target, shallow=False)  # else it is a copy of our own output
    return True


def _is_to_be_copied(entry: Entry) -> bool:
    """An index of DICOM files would name the wrong ones, so it stays behind."""
    return entry.source.is_file() and entry.source.name.upper() != "DICOMDIR"


def _copy(file: FileOutcome, plan: Plan, records: Records) -> FileOutcome:
    """Copy a skipped file, and those that go with it."""
    entry = file.entry
    targets = {path: entry.copy.parent / path.relative_to(entry.source.parent) for path in plan.followers[entry]}
    try:
        for source, target in ({entry.source: entry.copy} | targets).items():
            if plan.is_input(target):
                raise InputError(LANDS_ON_INPUT)
            if plan.options.participants and participants.is_table_of_participants(entry):
                _copy_rows(entry, plan, records)
            else:
                Copy(source, target, entry.address).write(records, plan.options)
    except FILE_ERRORS as error:
        return FileOutcome.from_error(entry, error)
    return replace(file, is_copied=True)


def _copy_rows(table: Entry, plan: Plan, records: Records) -> None:
    """Copy the rows of the participants that the output holds.

    Participants may be run side by side, so the table is written again if another run has got in between.
    """
    wanted, listed = participants.wanted_folders(plan.options), set[str]()
    while listed != (present := wanted | {folder.name for folder in plan.output.glob("sub-*/")}):
        with suppress(FileExistsError):
            Copy(participants.rows_of(table.source, present), table.copy, table.address).write(records, plan.options)
            listed = present
