"""Carrying out a plan."""

from collections.abc import Iterator

from coil2coil.errors import InputError
from coil2coil.files import atomic_write, remove_partials
from coil2coil.images import bids
from coil2coil.study.job import DISK_FULL, Entry, Status
from coil2coil.study.plan import Plan
from coil2coil.study.settings import Settings


def run(plan: Plan, settings: Settings) -> Iterator[Entry]:
    """Settle every pending entry, yielding each in turn. A full disk fails all that are left."""
    jobs = [job for job in plan.jobs if job.outputs]
    if jobs and not settings.dry_run:
        remove_partials(plan.outputs)
    if jobs and plan.description:
        _describe_derivative(plan, plan.description, settings)
    for entry in (entry for job in jobs for entry in job.run(settings)):
        yield entry
        if entry.reason == DISK_FULL:
            break
    for entry in plan.pending:
        entry.settle(Status.FAILED, DISK_FULL)


def _describe_derivative(plan: Plan, description: bytes, settings: Settings) -> None:
    path = plan.output / bids.DESCRIPTION
    if path.exists():
        if path.read_bytes() == description:
            return
        if not settings.overwrite:
            raise InputError(f"the output has another {bids.DESCRIPTION}; use --overwrite, or choose another output")
    if not settings.dry_run:
        with atomic_write(path) as stream:
            stream.write(description)
