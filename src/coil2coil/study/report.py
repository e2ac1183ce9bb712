"""A run's HTML report. It names no file or folder, since those names often identify a patient."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.evaluation.report import Series, render
from coil2coil.files import atomic_write
from coil2coil.study.plan import Plan
from coil2coil.study.privacy import scrubber
from coil2coil.study.settings import Settings

LONGEST_LABEL = 100


def check_report(path: Path, plan: Plan, settings: Settings) -> None:
    """Refuse to replace, unasked, any file but the report of an earlier run of the same command."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError("the report's name must end in .html")
    if path.exists() and not settings.overwrite:
        with path.open("rb") as stream:
            if _mark(plan, settings).encode() not in stream.read(200):
                raise InputError("another file is at the report's place; use --overwrite, or choose another name")


def write_report(
    path: Path,
    plan: Plan,
    settings: Settings,
    summary: dict[str, Any],
    track: Callable[[list[Series]], Iterable[Series]],
) -> None:
    """Write the page from the inputs and outputs as they are on disk, and add its measures to `summary`."""
    scrub = scrubber(plan.identifiers)
    series = [
        Series(facts["id"], scrub(job.label)[:LONGEST_LABEL], job.comparisons, facts["notes"], job.may_be_shown)
        for job, facts in zip(plan.jobs, summary["series"], strict=True)
        if any(entry.has_output for entry in job.entries)
    ]
    for one in track(series):
        one.measure()
        measures = {"removed_percent": round(one.residual.percent, 2), "shows_anatomy": one.residual.shows_anatomy}
        summary["series"][one.id - 1] |= measures
    reasons = Counter((str(entry.status), entry.reason) for entry in plan.entries if entry.reason)
    left_out = [(status, reason, count) for (status, reason), count in sorted(reasons.items())]
    page = render(series, settings=settings.description, left_out=left_out, mark=_mark(plan, settings))
    with atomic_write(path) as stream:
        stream.write(page.encode())


def _mark(plan: Plan, settings: Settings) -> str:
    return f"coil2coil report {hashlib.sha256(f'{plan.command!a} {settings.description}'.encode()).hexdigest()[:8]}"
