"""Carrying out a plan."""

from collections.abc import Iterator

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.files import remove_partials
from coil2coil.formats import bids
from coil2coil.study.job import DISK_FULL, Entry, Status
from coil2coil.study.options import Options
from coil2coil.study.outputs import Standing, still_needed, with_content, writing
from coil2coil.study.plan import Plan


def run(plan: Plan, denoiser: Denoiser, options: Options) -> Iterator[Entry]:
    """Settle every pending entry, yielding each in turn. A full disk fails all that are left."""
    jobs, outputs = [job for job in plan.jobs if job.pending], plan.outputs
    if jobs and plan.description:
        _describe_derivative(plan, plan.description, options)
    for entry in (entry for job in jobs for entry in job.run(denoiser, options)):
        yield entry
        if entry.reason == DISK_FULL:
            break
    for entry in plan.pending:
        entry.settle(Status.FAILED, DISK_FULL)
    if not options.dry_run:
        remove_partials(outputs)  # last, since until then they may be those of an identical run at work


def _describe_derivative(plan: Plan, description: bytes, options: Options) -> None:
    output = with_content(plan.output / bids.DESCRIPTION, description, Standing.FOREIGN)
    try:
        needed = still_needed([output], overwrite=options.overwrite)
    except InputError:
        raise InputError(
            f"the output has another {bids.DESCRIPTION}; use `overwrite=True`, or choose another output"
        ) from None
    with writing([] if options.dry_run else needed) as streams:
        for stream in streams.values():
            stream.write(description)
