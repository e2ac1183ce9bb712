"""Printing a denoising run's progress and summary for people."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

NAMED_FAILURES = 20


@contextmanager
def progress_bar() -> Iterator[Callable[..., Iterable[Any]]]:
    """Gives `track(title, items, total=None)`, which shows a bar as the items pass, if there is a terminal."""
    if not sys.stderr.isatty():
        yield lambda title, items, total=None: items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        yield lambda title, items, total=None: progress.track(items, total, description=title)


def print_summary(summary: dict[str, Any], *, one_file: bool) -> None:
    """Results go to standard output; failures, and finding nothing to do, go to standard error."""
    files = summary["files"]
    if one_file and summary["exit_code"]:
        skipped = "skipped: " if files[0]["status"] == "skipped" else ""
        print(f"coil2coil: {files[0]['input']}: {skipped}{files[0]['reason']}", file=sys.stderr)
        return
    groups = defaultdict(list)
    for file in files:
        groups[file["status"], file["series"], file["reason"]].append(file["input"])
    for status in ("denoised", "would_denoise", "already_done", "skipped"):
        for (found, series_id, reason), names in groups.items():
            if found == status:
                _print_group(status, summary["series"][series_id - 1] if series_id else None, names, reason)
    failed = [file for file in files if file["status"] == "failed"]
    for file in failed[:NAMED_FAILURES]:
        print(f"{'failed':<14}{file['input']}: {file['reason']}", file=sys.stderr)
    if len(failed) > NAMED_FAILURES:
        print(f"{'failed':<14}{len(failed) - NAMED_FAILURES} more; --json lists them all", file=sys.stderr)
    counts = [f"{count} {status.replace('_', ' ')}" for status, count in summary["counts"].items() if count]
    if counts and not one_file:
        print(f"Files: {', '.join(counts)}")
    if summary["exit_code"] and not failed:
        print(
            "coil2coil: nothing to denoise; give a folder with magnitude MR images, as DICOM or NIfTI", file=sys.stderr
        )


def _print_group(status: str, series: dict[str, Any] | None, names: list[str], reason: str | None) -> None:
    what = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
    if series and series["number"] is not None:
        what = f"series {series['number']} {series['description']}".strip() + f" ({what})"
    label = f"#{series['id']} " if series and not reason else ""
    print(f"{status.replace('_', ' '):<14}{label}{what}{f': {reason}' if reason else ''}")
    if series and not reason:
        notes = list(series["notes"])
        if count := series["not_finite_voxels"]:
            notes.append(f"{count} NaN or infinite voxels were left as they were")
        if series.get("shows_anatomy"):
            notes.append("the residual shows anatomy; look at the report before using this result")
        for note in notes:
            print(f"{'':<14}note: {note}")
