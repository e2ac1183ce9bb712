"""Printing a denoising run's summary for people, without the patient's identifiers."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from coil2coil.privacy import scrub_quotes
from coil2coil.study.display import format_share, format_snr, format_status, in_order, references

FOLD_FROM = 3
"""This many like rows, or more, are printed as one."""
MOST_FAILURES, MOST_REFERENCES = 20, 4
SERIAL = re.compile(r"((?:(?<![^\W_])\d+|\d{3,}|0\d+|\*\*\*)(?:\.\d+)?)")
"""A number that counts series of one kind, as in sub-01, scan007 and TT=21.8s, but not in t1 or ep2d."""
HEADINGS = ("series", "result", "files", "SNR", "noise removed", "description")
ALMOST_UNCHANGED = "almost unchanged, since next to none of the noise was removed"
SHOWS_ANATOMY = "the residual shows anatomy; look at the report before using this result"


@dataclass(frozen=True)
class _Row:
    """The files of one series, or of none, that had one outcome."""

    series: dict[str, Any]  # as in the JSON summary; empty for files that belong to no series
    reference: str
    namesakes: int  # how many series of the run have its number
    name: str
    status: str
    reason: str
    files: list[str]

    @property
    def measures(self) -> dict[str, Any]:
        """The series' facts, unless these are files of it that were skipped or failed."""
        return {} if self.reason else self.series

    @property
    def remarks(self) -> tuple[str, ...]:
        flags = {"almost_unchanged": "almost unchanged", "shows_anatomy": "shows anatomy"}
        return tuple(remark for key, remark in flags.items() if self.measures.get(key))

    @property
    def kind(self) -> Hashable:
        """What like rows have in common: the cause if there is one, and otherwise the name apart from its counters."""
        if self.reason:
            return self.status, SERIAL.sub("", re.sub("“.*”", "", self.reason))
        return self.status, self.remarks, *SERIAL.split(self.name)[::2]


def print_summary(
    summary: dict[str, Any], scrub: Callable[[str], str], *, one_file: bool, verbose: bool = False
) -> None:
    """Results go to standard output. Warnings, failures and finding nothing to do go to standard error."""
    rows = _rows(summary, scrub)
    if one_file and summary["exit_code"]:
        skipped = "skipped: " if rows[0].status == "skipped" else ""
        print(f"coil2coil: {rows[0].files[0]}: {skipped}{rows[0].reason}", file=sys.stderr)
        _print_warnings(summary, scrub)
        return
    groups = [[row] for row in rows] if verbose else _folded(rows)
    _print_table(groups, verbose=verbose)
    _print_notes(rows, scrub, verbose=verbose)
    sys.stdout.flush()  # so that a log of both streams has them in this order
    _print_warnings(summary, scrub)
    _print_failures([row for row in rows if row.status == "failed"], verbose=verbose)
    counts = [f"{count} {format_status(status)}" for status, count in summary["counts"].items() if count]
    if counts and not one_file:
        print(f"Files: {', '.join(counts)}")
    if summary["exit_code"] and not summary["counts"]["failed"]:
        print("coil2coil: nothing to denoise; give a folder with magnitude MR images or raw data", file=sys.stderr)


def _rows(summary: dict[str, Any], scrub: Callable[[str], str]) -> list[_Row]:
    """In the order of the series numbers. A DICOM series goes by its description, and all else by its file."""
    outcomes: dict[int | None, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in summary["files"]:
        reason = scrub_quotes(file["reason"] or "", scrub)
        outcomes[file["series"]][file["status"], reason].append(scrub(file["input"]))
    reference_of = references(summary["series"])
    uses = Counter(series["number"] for series in summary["series"] if series["number"] is not None)
    rows = []
    for series in [*in_order(summary["series"]), {}]:
        for (status, reason), files in outcomes[series.get("id")].items():
            name = (series.get("source_uid") and series["description"]) or _first_and_more(files)
            reference = reference_of[series["id"]] if series else ""
            rows.append(_Row(series, reference, uses[series.get("number")], name, status, reason, files))
    return rows


def _by_kind(rows: list[_Row]) -> list[list[_Row]]:
    kinds = defaultdict(list)
    for row in rows:
        kinds[row.kind].append(row)
    return list(kinds.values())


def _folded(rows: list[_Row]) -> list[list[_Row]]:
    """Like rows stand together, at the place of the first."""
    alike = {like[0].kind: like for like in _by_kind(rows)}
    groups = []
    for row in rows:
        if len(alike[row.kind]) < FOLD_FROM:
            groups.append([row])
        elif row is alike[row.kind][0]:
            groups.append(alike[row.kind])
    return groups


def _print_table(groups: list[list[_Row]], *, verbose: bool) -> None:
    """The description comes last, so that a long one neither widens the table nor is cut."""
    lines = [HEADINGS, *(_cells(group, verbose=verbose) for group in groups)] if groups else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        aligned = (f"{cell:{side}{width}}" for cell, side, width in zip(line, "<<>>>", widths, strict=False))
        print(*aligned, line[-1], sep="  ")


def _cells(group: list[_Row], *, verbose: bool) -> tuple[str, ...]:
    first = group[0]
    description = _shared_name(group)
    is_named_by_file = first.name == _first_and_more(first.files)
    if verbose and not is_named_by_file:
        description += f" ({_first_and_more(first.files)})"
    elif len(group) == 1 and first.namesakes > 1 and not is_named_by_file:
        description += f" (in {PurePosixPath(first.files[0]).parent}/)"
    if first.remarks:
        description += f": {', '.join(first.remarks)}"
    if first.status == "skipped":
        description += f": {first.reason}"
    return (
        _listed(group),
        format_status(first.status),
        str(sum(len(row.files) for row in group)),
        _range((row.measures.get("snr") for row in group), format_snr),
        _range((row.measures.get("noise_removed") for row in group), format_share),
        description,
    )


def _shared_name(group: list[_Row]) -> str:
    """One name for like rows, with "..." for each counter in which they differ."""
    if len(group) == 1:
        return group[0].name
    if group[0].reason:
        return f"{group[0].name} and others"
    pieces = zip(*(SERIAL.split(row.name) for row in group), strict=True)
    return "".join(piece[0] if len(set(piece)) == 1 else "..." for piece in pieces) + f" ({len(group)} series)"


def _range(values: Iterable[float | None], write: Callable[[float], str]) -> str:
    known = sorted(value for value in values if value is not None)
    ends = list(dict.fromkeys(map(write, known[:1] + known[-1:])))
    return (" to " if ">" in "".join(ends) else "-").join(ends)


def _listed(rows: list[_Row], most: int | None = MOST_REFERENCES) -> str:
    """The rows' series, as in "3, 7-26, #30". A number stands for all the series that have it."""
    if len(rows) == 1:
        return rows[0].reference
    of_series = {row.series["id"]: row for row in rows if row.series}
    found = Counter(row.series["number"] for row in of_series.values())
    numbers = {row.series["number"] for row in of_series.values() if found[row.series["number"]] == row.namesakes}
    ids = {series_id for series_id, row in of_series.items() if row.series["number"] not in numbers}
    runs = [*_runs(numbers), *(f"#{run}" for run in _runs(ids))]
    return ", ".join(runs if most is None or len(runs) <= most else [*runs[: most - 1], "..."])


def _runs(numbers: set[int]) -> list[str]:
    consecutive = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    return [_range((number for _, number in run), str) for _, run in consecutive]


def _first_and_more(files: list[str]) -> str:
    return files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"


def _print_notes(rows: list[_Row], scrub: Callable[[str], str], *, verbose: bool) -> None:
    """Each note once, with the series that it is about."""
    about = defaultdict(list)
    for row in rows:
        facts = row.measures
        notes = [scrub_quotes(note, scrub) for note in facts.get("notes", [])]
        if facts.get("not_finite_voxels"):
            notes.append(f"{facts['not_finite_voxels']} NaN or infinite voxels were left as they were")
        if facts.get("almost_unchanged"):
            notes.append(ALMOST_UNCHANGED)
        if facts.get("shows_anatomy"):
            notes.append(SHOWS_ANATOMY)
        for note in notes:
            about[note].append(row)
    alike = defaultdict(list)
    for note in about:
        alike[note if verbose else SERIAL.sub("", note)].append(note)
    for notes in alike.values():
        for note in notes if len(notes) < FOLD_FROM else notes[:1]:
            print(f"note on series {_listed(about[note], most=None)}: {note}")
        if len(notes) >= FOLD_FROM:
            others = [row for note in notes[1:] for row in about[note]]
            print(f"note on series {_listed(others, most=None)}: likewise, with other numbers")


def _print_warnings(summary: dict[str, Any], scrub: Callable[[str], str]) -> None:
    about = defaultdict(list)
    for warning in summary["warnings"]:
        about[scrub_quotes(warning["warning"], scrub)].append(scrub(warning["input"]))
    for text, files in about.items():
        print(f"warning  {_first_and_more(files)}: {text}", file=sys.stderr)


def _print_failures(rows: list[_Row], *, verbose: bool) -> None:
    """Each cause once, or with `verbose` each file."""
    lines = []
    for group in [[row] for row in rows] if verbose else _by_kind(rows):
        files = [file for row in group for file in row.files]
        series = f" (series {listed})" if (listed := _listed(group)) else ""
        lines += [
            f"failed  {name}: {group[0].reason}{series}" for name in (files if verbose else [_first_and_more(files)])
        ]
    if len(lines) > MOST_FAILURES and not verbose:
        lines[MOST_FAILURES:] = [f"failed  {len(lines) - MOST_FAILURES} more causes; --verbose lists every file"]
    for line in lines:
        print(line, file=sys.stderr)
