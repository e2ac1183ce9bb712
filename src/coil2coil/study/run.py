"""Carrying out a plan: running its jobs, copying the other files, and tidying up."""

import errno
import filecmp
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.files import remove_abandoned_folders, remove_partials
from coil2coil.study import input_files, participants
from coil2coil.study.copies import Copy
from coil2coil.study.finished_run_index import outputs_stamp
from coil2coil.study.job_task import JobTask, ModelFile
from coil2coil.study.jobs.base import Job, Observer
from coil2coil.study.outcome import FILE_ERRORS, Caution, Entry, FileCaution, FileOutcome, Outcome, Status
from coil2coil.study.plan import LANDS_ON_INPUT, Plan
from coil2coil.study.record import Records
from coil2coil.study.workers import Workers


def run(
    plan: Plan,
    denoiser: Denoiser,
    observer: Observer | None = None,
    workers: Workers | None = None,
    model_file: ModelFile | None = None,
) -> Outcome:
    """Run each job, and then make the copies. Once the disk is full, every file that is left fails.

    Args:
        observer: Is told of each file as it is finished, and may ask for pictures.
        workers: Where the jobs run. By default they all run in this process.
        model_file: Where the workers find the denoiser's model. The default is the bundled one.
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

    skipped = [entry for entry in plan.entries if files[entry].status is Status.SKIPPED]
    stale = [FileCaution(entry, Caution.STALE_OUTPUT) for entry in skipped if _has_stale_output(entry, plan)]
    to_copy = list(filter(_can_be_copied, skipped)) if plan.options.complete else []
    is_disk_full = any(outcome.is_disk_full for outcome in outcomes)
    for entry in to_copy:
        files[entry] = _disk_full(entry) if is_disk_full else _copy(files[entry], plan, records)
        is_disk_full = files[entry].is_disk_full
    for renewal in plan.renewals:
        with suppress(*FILE_ERRORS):  # Its image is not in this run, so nothing is forced and nothing fails.
            renewal.write(records, replace(plan.options, overwrite=False))

    if not plan.options.dry_run:
        recalled = [entry for entry in plan.entries if entry.source in plan.recalled.results]
        recalled_outputs = [path for entry in recalled for path in entry.outputs.values()]
        copies = [path for entry in to_copy for path in _copy_targets(entry, plan).values()]
        index = [plan.index.path] if plan.index else []
        # Partial files are removed last, since until then they may belong to an identical run.
        remove_partials([*plan.outputs, *copies, *recalled_outputs, *index, *(one.target for one in plan.renewals)])
        _write_index(plan, denoiser)
    return Outcome(tuple(files[entry] for entry in plan.entries), series, (*plan.cautions, *stale))


def _run_jobs(
    jobs: Sequence[Job], denoiser: Denoiser, observer: Observer, workers: Workers, model_file: ModelFile
) -> list[Outcome]:
    """Return each job's outcome, in their order. No worker is started for a job that the record shows to be done."""
    outcomes: dict[int, Outcome] = {}
    for index, job in enumerate(jobs):
        if not observer.make_section and (outcome := job.recorded_outcome(denoiser)):
            outcomes[index] = _notify(observer, outcome)
    pending = [index for index in range(len(jobs)) if index not in outcomes]
    completed = _as_completed([jobs[index] for index in pending], denoiser, observer, workers, model_file)
    with closing(completed):
        for position, outcome in completed:
            outcomes[pending[position]] = outcome
            if outcome.is_disk_full:
                break
    return [outcomes.get(index) or Outcome(tuple(map(_disk_full, job.entries)), {}) for index, job in enumerate(jobs)]


def _as_completed(
    jobs: Sequence[Job], denoiser: Denoiser, observer: Observer, workers: Workers, model_file: ModelFile
) -> Generator[tuple[int, Outcome]]:
    """Run the jobs, and yield each one's index and outcome as it ends.

    If a job runs in this process, the observer hears of each file at once. From a worker, it hears of all the job's
    files together.
    """
    costs = [job.cost for job in jobs]
    if not workers.are_used_for(costs):
        yield from enumerate(job.run(denoiser, observer) for job in jobs)
        return
    tasks = [JobTask.of(job, denoiser, model_file, observer.make_section) for job in jobs]
    try:
        with closing(workers.run(tasks, costs)) as answers:
            for index, result in answers:
                for series_id, section in result.sections.items():
                    observer.on_section(series_id, section)
                # Entries are compared by identity, and the worker had copies of them.
                entries = {entry.source: entry for entry in jobs[index].entries}
                files = tuple(replace(file, entry=entries[file.entry.source]) for file in result.outcome.files)
                yield index, _notify(observer, replace(result.outcome, files=files))
    finally:
        remove_abandoned_folders()  # of workers that were stopped


def _write_index(plan: Plan, denoiser: Denoiser) -> None:
    """Write the index of the run's DICOM files, if every job that has any is done."""
    jobs = [job for job in plan.jobs if job.entries[0].source in plan.representatives]
    if not (plan.index and jobs):
        return
    if any(file.status is Status.FAILED for file in plan.settled):
        return  # A file that could not be read may be readable next time, and then belongs with its series.
    skipped = [file for file in plan.settled if file.entry.source in plan.representatives]
    outputs = outputs_stamp([*(file.entry for file in skipped), *(entry for job in jobs for entry in job.entries)])
    outcomes = [outcome for job in jobs if (outcome := job.recorded_outcome(denoiser))]
    if len(outcomes) == len(jobs):
        files = (*skipped, *(file for outcome in outcomes for file in outcome.files))
        series = {series_id: one for outcome in outcomes for series_id, one in outcome.series.items()}
        plan.index.write(Outcome(files, series), plan.representatives, outputs)


def _notify(observer: Observer, outcome: Outcome) -> Outcome:
    """Tell the observer of each file of a finished job, and return the outcome."""
    for file in outcome.files:
        observer.on_file(file)
    return outcome


def _disk_full(entry: Entry) -> FileOutcome:
    """Return the outcome of a file that was not tried, because the disk was already full."""
    return FileOutcome.from_error(entry, OSError(errno.ENOSPC, "No space left on device"))


def _write_top_files(plan: Plan, records: Records) -> None:
    """Write the top-level files of a BIDS output. If one belongs to another data set, the whole run is refused."""
    for copy in plan.top_files:
        try:
            copy.write(records, plan.options)
        except InputError:
            raise InputError(
                f"the output has another {copy.target.name}; use `overwrite=True`, or choose another output"
            ) from None


def _has_stale_output(entry: Entry, plan: Plan) -> bool:
    """Return whether a denoised image lies at the output's path of a file that is now skipped because of its kind."""
    if entry.series in plan.left_out or not input_files.is_ours(entry.target):
        return False
    with suppress(OSError):
        return not filecmp.cmp(entry.source, entry.target, shallow=False)  # An equal file is only a copy.
    return True


def _can_be_copied(entry: Entry) -> bool:
    """Return whether a skipped file goes into a complete copy. A DICOMDIR does not, as it would list the old UIDs."""
    return entry.source.is_file() and entry.source.name.upper() != "DICOMDIR"


def _copy_targets(entry: Entry, plan: Plan) -> dict[Path, Path]:
    """Return where a skipped file, and each of its data files and sidecars, goes in a complete copy."""
    companions = {path: entry.copy.parent / path.relative_to(entry.source.parent) for path in plan.companions[entry]}
    return {entry.source: entry.copy} | companions


def _copy(file: FileOutcome, plan: Plan, records: Records) -> FileOutcome:
    """Copy a skipped file together with its data files and sidecars, and return its new outcome."""
    entry = file.entry
    try:
        for source, target in _copy_targets(entry, plan).items():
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
    """Copy a table of participants, with only the rows of those that the output holds.

    Participants may be run side by side, so the table is written again until no other run has added one meanwhile.
    """
    wanted = participants.wanted_folders(plan.options)
    listed: set[str] = set()
    while listed != (present := wanted | {folder.name for folder in plan.output.glob("sub-*/")}):
        with suppress(FileExistsError):
            Copy(participants.rows_of(table.source, present), table.copy, table.address).write(records, plan.options)
            listed = present
