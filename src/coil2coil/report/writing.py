"""A run's HTML report. It names no file or folder, since those names often identify a patient."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.identity import digest
from coil2coil.privacy import scrub_quotes, scrubber
from coil2coil.report.views import view
from coil2coil.series.series import Provenance
from coil2coil.study.job import Job, explain
from coil2coil.study.plan import Plan

LONGEST_LABEL, MOST_STACKS = 120, 50
SERIES_VOXELS = 24_000_000
"""Of a longer series, evenly spread volumes are shown."""
PAGE_BYTES = 40_000_000
"""The first series always lies in the page. Once it holds this much, the others go into a folder beside it."""
RANKS = ("failed", "denoised", "already_done", "skipped")


def check_report(path: Path, plan: Plan, made: Provenance, *, overwrite: bool) -> None:
    """Refuse to replace, unasked, any file but the report of an earlier run of the same command."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError("the report's name must end in .html")
    if path.exists() and not overwrite:
        with path.open("rb") as stream:
            if _mark(plan, made).encode() not in stream.read(200):
                raise InputError("another file is at the report's place; use `overwrite=True`, or choose another name")


def write_report(
    path: Path, plan: Plan, denoiser: Denoiser, summary: dict[str, Any], track: Callable[[list[Job]], Iterable[Job]]
) -> None:
    """Write the page from the inputs and outputs as they are on disk, and add its measures to `summary`."""
    made, scrub, beside = denoiser.provenance, scrubber(plan.identifiers), path.with_name(f"{path.stem}_data")
    outcomes: dict[int | None, Counter[tuple[str, str]]] = {}
    for file in summary["files"]:
        outcome = file["status"], scrub_quotes(file["reason"] or "", scrub)
        outcomes.setdefault(file["series"], Counter())[outcome] += 1
    rows = []
    embedded: dict[int, str] = {}
    try:
        for old in (old for old in beside.glob("*.js") if re.fullmatch(r"series-\d+\.js", old.name)):
            old.unlink()
        for job, facts in zip(track(plan.jobs), summary["series"], strict=True):
            row = facts | {"label": scrub(job.label)[:LONGEST_LABEL], "outcomes": outcomes[facts["id"]]}
            if any(entry.has_output for entry in job.entries):
                views, measures = _views(job, denoiser)
                facts |= measures
                row |= measures | {"has_pictures": job.may_be_shown, "burned_in": not job.may_be_shown}
                if job.may_be_shown and (not embedded or sum(map(len, embedded.values())) + len(views) < PAGE_BYTES):
                    embedded[facts["id"]] = views
                elif job.may_be_shown:
                    with atomic_write(beside / f"series-{facts['id']}.js") as stream:
                        stream.write(f"receiveViews({facts['id']}, {views});".encode())
            rows.append(row)
        rows += [{"label": "Other files", "outcomes": {key: count}} for key, count in outcomes.get(None, {}).items()]
        for row in rows:
            row["status"] = min((status for status, _ in row["outcomes"]), key=RANKS.index)
        with atomic_write(path) as stream:
            for text in _template().generate(
                rows=sorted(rows, key=lambda row: RANKS.index(row["status"].replace("already_done", "denoised"))),
                embedded=embedded,
                beside=beside.name,
                counts=summary["counts"],
                made=made,
                date=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
                mark=_mark(plan, made),
            ):
                stream.write(text.encode())
    except OSError as error:
        raise InputError(f"the report cannot be written: {explain(error)}") from None


def _views(job: Job, denoiser: Denoiser) -> tuple[str, dict[str, Any]]:
    """The job's stacks as JSON that holds none of the user's text, and its measures."""
    views: list[dict[str, Any]] = []
    residuals, left = [], 0
    for before, after in job.comparisons():
        if len(views) < MOST_STACKS:
            data, residual = view(before, after, denoiser.model, SERIES_VOXELS // (len(views) + 1))
            views.append(data)
            residuals.append(residual)
        else:
            left += 1
    worst = max(residuals, key=lambda one: (one.edge_loss, one.rms))
    measures = {"removed_percent": round(worst.percent, 2), "shows_anatomy": worst.shows_anatomy}
    return json.dumps({"views": views, "left": left}), measures


def _template() -> jinja2.Template:
    def source(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source("page.html"), {"source": source})


def _mark(plan: Plan, made: Provenance) -> str:
    return f"coil2coil report {digest(command=plan.command, made=str(made))[:8]}"
