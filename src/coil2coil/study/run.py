"""Carrying out a plan."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.files import remove_partials
from coil2coil.study.job import DISK_FULL, Entry, Status
from coil2coil.study.options import Options
from coil2coil.study.outputs import Standing, still_needed, with_content, writing
from coil2coil.study.plan import Plan


def run(plan: Plan, denoiser: Denoiser, options: Options) -> Iterator[Entry]:
    """Settle every pending entry, yielding each in turn. A full disk fails all that are left."""
    outputs = plan.outputs
    for path, content in plan.top_files.items() if plan.pending else ():
        _write_top_file(path, content, options)
    work = (entry for job in plan.jobs if job.pending for entry in job.run(denoiser, options))
    for entry in chain(work, _copies(plan, options)):
        yield entry
        if entry.reason == DISK_FULL:
            break
    for entry in plan.pending:
        entry.settle(Status.FAILED, DISK_FULL)
    if not options.dry_run:
        remove_partials(outputs)  # last, since until then they may be those of an identical run at work


def _copies(plan: Plan, options: Options) -> Iterator[Entry]:
    if options.complete:
        from coil2coil.study.carrying import copy_the_rest

        yield from copy_the_rest(plan.entries, plan.followers, options)


def _write_top_file(path: Path, content: bytes, options: Options) -> None:
    output = with_content(path, content, Standing.FOREIGN)
    try:
        needed = still_needed([output], overwrite=options.overwrite)
    except InputError:
        raise InputError(
            f"the output has another {path.name}; use `overwrite=True`, or choose another output"
        ) from None
    with writing([] if options.dry_run else needed) as streams:
        for stream in streams.values():
            stream.write(content)
