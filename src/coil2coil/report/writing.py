"""A run's HTML report. It names no file or folder, since those names often identify a patient."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.identity import digest
from coil2coil.privacy import scrub_quotes, scrubber
from coil2coil.report.page import Row, render
from coil2coil.series.series import Provenance
from coil2coil.study.job import explain
from coil2coil.study.plan import Plan

LONGEST_LABEL = 100


def check_report(path: Path, plan: Plan, made: Provenance, *, overwrite: bool) -> None:
    """Refuse to replace, unasked, any file but the report of an earlier run of the same command."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError("the report's name must end in .html")
    if path.exists() and not overwrite:
        with path.open("rb") as stream:
            if _mark(plan, made).encode() not in stream.read(200):
                raise InputError("another file is at the report's place; use `overwrite=True`, or choose another name")


def write_report(
    path: Path,
    plan: Plan,
    made: Provenance,
    summary: dict[str, Any],
    track: Callable[[list[Row]], Iterable[Row]],
) -> None:
    """Write the page from the inputs and outputs as they are on disk, and add its measures to `summary`."""
    scrub = scrubber(plan.identifiers)
    series = [
        Row(facts["id"], scrub(job.label)[:LONGEST_LABEL], job.comparisons, facts["notes"], job.may_be_shown)
        for job, facts in zip(plan.jobs, summary["series"], strict=True)
        if any(entry.has_output for entry in job.entries)
    ]
    for one in track(series):
        one.measure()
        measures = {"removed_percent": round(one.residual.percent, 2), "shows_anatomy": one.residual.shows_anatomy}
        summary["series"][one.id - 1] |= measures
    reasons = Counter(
        (file["status"], scrub_quotes(file["reason"], scrub)) for file in summary["files"] if file["reason"]
    )
    left_out = [(status, reason, count) for (status, reason), count in sorted(reasons.items())]
    page = render(series, settings=str(made), left_out=left_out, mark=_mark(plan, made))
    try:
        with atomic_write(path) as stream:
            stream.write(page.encode())
    except OSError as error:
        raise InputError(f"the report cannot be written: {explain(error)}") from None


def _mark(plan: Plan, made: Provenance) -> str:
    return f"coil2coil report {digest(command=plan.command, made=str(made))[:8]}"
