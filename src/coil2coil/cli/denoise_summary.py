"""Printing a denoising run's summary for people, without the patient's identifiers."""

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from coil2coil.privacy import scrub_quotes

NAMED_FAILURES = 20


def print_summary(summary: dict[str, Any], scrub: Callable[[str], str], *, one_file: bool) -> None:
    """Results go to standard output; failures, and finding nothing to do, go to standard error."""
    files = [
        file | {"input": scrub(file["input"]), "reason": scrub_quotes(file["reason"] or "", scrub)}
        for file in summary["files"]
    ]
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
        number = f" (#{file['series']})" * bool(file["series"])
        print(f"{'failed':<14}{file['input']}: {file['reason']}{number}", file=sys.stderr)
    if len(failed) > NAMED_FAILURES:
        print(f"{'failed':<14}{len(failed) - NAMED_FAILURES} more; --json lists them all", file=sys.stderr)
    counts = [f"{count} {status.replace('_', ' ')}" for status, count in summary["counts"].items() if count]
    if counts and not one_file:
        print(f"Files: {', '.join(counts)}")
    if summary["exit_code"] and not failed:
        print("coil2coil: nothing to denoise; give a folder with magnitude MR images or raw data", file=sys.stderr)


def _print_group(status: str, series: dict[str, Any] | None, names: list[str], reason: str | None) -> None:
    what = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
    if series and series["number"] is not None:
        what = f"series {series['number']} {series['description']}".strip() + f" ({what})"
    label = f"#{series['id']} " if series else ""
    if series and series["snr"]:
        what += f", SNR {series['snr']:.0f} before"
    print(f"{status.replace('_', ' '):<14}{label}{what}{f': {reason}' if reason else ''}")
    if series and not reason:
        notes = list(series["notes"])
        if count := series["not_finite_voxels"]:
            notes.append(f"{count} NaN or infinite voxels were left as they were")
        if series.get("shows_anatomy"):
            notes.append("the residual shows anatomy; look at the report before using this result")
        for note in notes:
            print(f"{'':<14}note: {note}")
