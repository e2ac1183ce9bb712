"""Printing the summary of `coil2coil denoise` as a table, with the patient's identifiers masked.

A study may hold hundreds of series that differ only in a counter, such as the time points of a dynamic scan. Unless the
user asks for every row, similar rows, notes and failures are therefore folded into one line.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from coil2coil.privacy import scrub_quotes
from coil2coil.study.formatting import format_share, format_snr, format_status, series_references, sorted_by_number
from coil2coil.study.outcome import Status
from coil2coil.study.summary import ExitCode, SeriesSummary, Summary

MIN_FOLDED = 3
"""This many similar rows or notes, or more, are printed as one."""
MAX_FAILURE_LINES = 20
MAX_LISTED_RANGES = 4
"""A cell of the table lists at most this many series numbers, or ranges of them."""
COUNTER = re.compile(r"((?:(?<![^\W_])\d+|\d{3,}|0\d+|\*\*\*)(?:\.\d+)?)")
"""A number that counts series of one kind, as in sub-01, scan007 and TT=21.8s, but not in t1 or ep2d."""
QUOTED_NAME = re.compile("“.*”")
HEADINGS = ("series", "result", "files", "SNR", "noise removed", "description")
ALIGNMENTS = "<<>>>"
"""The alignment of each column but the last, which is not padded."""
ALMOST_UNCHANGED = "almost unchanged, since next to none of the noise was removed"
SHOWS_ANATOMY = "the residual shows anatomy; look at the report before using this result"


@dataclass(frozen=True)
class _Row:
    """Files that belong to the same series, or to none, and have the same status and reason."""

    series: SeriesSummary | None
    reference: str  # identifies the series in the first column
    n_with_same_number: int  # how many series of the run have this one's number, itself included
    name: str
    status: Status
    reason: str
    files: list[str]

    @property
    def denoised_series(self) -> SeriesSummary | None:
        """The series whose measures and notes apply to these files, which is none if they were skipped or failed."""
        return None if self.reason else self.series

    @property
    def remarks(self) -> tuple[str, ...]:
        """Short warnings that follow the description."""
        series = self.denoised_series
        remarks = []
        if series and series.almost_unchanged:
            remarks.append("almost unchanged")
        if series and series.shows_anatomy:
            remarks.append("shows anatomy")
        return tuple(remarks)

    @property
    def folding_key(self) -> Hashable:
        """What similar rows share: the reason if there is one, and otherwise the name, each without its counters."""
        if self.reason:
            return self.status, COUNTER.sub("", QUOTED_NAME.sub("", self.reason))
        text_between_counters = COUNTER.split(self.name)[::2]
        return self.status, self.remarks, *text_between_counters


def print_summary(summary: Summary, scrub: Callable[[str], str], *, one_file: bool, verbose: bool = False) -> None:
    """Print the results to standard output, and warnings and failures to standard error.

    Args:
        scrub: Masks the patient's identifiers in a text.
        one_file: Whether the run was given a single file, whose failure is then told in one line.
        verbose: Print every series, file and note, and fold nothing.
    """
    rows = _rows(summary, scrub)
    if one_file and summary.exit_code is not ExitCode.SUCCESS:
        row = rows[0]
        prefix = "skipped: " if row.status is Status.SKIPPED else ""
        print(f"coil2coil: {row.files[0]}: {prefix}{row.reason}", file=sys.stderr)
        _print_warnings(summary, scrub)
        return
    groups = [[row] for row in rows] if verbose else _fold(rows)
    _print_table(groups, verbose=verbose)
    _print_notes(rows, scrub, verbose=verbose)
    sys.stdout.flush()  # so that a log of both streams has them in this order
    _print_warnings(summary, scrub)
    _print_failures([row for row in rows if row.status is Status.FAILED], verbose=verbose)
    counts = [f"{count} {format_status(status)}" for status, count in summary.counts.items() if count]
    if counts and not one_file:
        print(f"Files: {', '.join(counts)}")
    if summary.exit_code is ExitCode.NOTHING_TO_DO:
        print("coil2coil: nothing to denoise; give a folder with magnitude MR images or raw data", file=sys.stderr)


def _rows(summary: Summary, scrub: Callable[[str], str]) -> list[_Row]:
    """List the rows by series number. A DICOM series is named by its description, and all else by its files."""
    outcomes = summary.files_by_outcome(scrub)
    references = series_references(summary.series)
    n_with_number = Counter(series.number for series in summary.series if series.number is not None)
    rows = []
    for series in [*sorted_by_number(summary.series), None]:
        description = series.description if series and series.source_uid else ""
        for outcome, names in outcomes[series.id if series else None].items():
            files = list(map(scrub, names))
            rows.append(
                _Row(
                    series,
                    reference=references[series.id] if series else "",
                    n_with_same_number=n_with_number[series.number] if series and series.number is not None else 0,
                    name=description or _first_and_more(files),
                    status=outcome.status,
                    reason=outcome.reason,
                    files=files,
                )
            )
    return rows


def _similar_rows(rows: list[_Row]) -> dict[Hashable, list[_Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.folding_key].append(row)
    return groups


def _fold(rows: list[_Row]) -> list[list[_Row]]:
    """Return the rows of each line of the table. Similar rows share the line of the first of them."""
    similar_rows = _similar_rows(rows)
    groups = []
    for row in rows:
        similar = similar_rows[row.folding_key]
        if len(similar) < MIN_FOLDED:
            groups.append([row])
        elif row is similar[0]:
            groups.append(similar)
    return groups


def _print_table(groups: list[list[_Row]], *, verbose: bool) -> None:
    """Print one line for each group. The description comes last, so that a long one does not widen the table."""
    if not groups:
        return
    lines = [HEADINGS, *(_cells(group, verbose=verbose) for group in groups)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for *cells, description in lines:
        aligned = [f"{cell:{side}{width}}" for cell, side, width in zip(cells, ALIGNMENTS, widths, strict=False)]
        print(*aligned, description, sep="  ")


def _cells(group: list[_Row], *, verbose: bool) -> tuple[str, ...]:
    """Return the text under each of `HEADINGS` for one line of the table."""
    first = group[0]
    description = _shared_name(group)
    is_named_by_file = first.name == _first_and_more(first.files)
    if verbose and not is_named_by_file:
        description += f" ({_first_and_more(first.files)})"
    elif len(group) == 1 and first.n_with_same_number > 1 and not is_named_by_file:
        description += f" (in {PurePosixPath(first.files[0]).parent}/)"
    if first.remarks:
        description += f": {', '.join(first.remarks)}"
    if first.status is Status.SKIPPED:
        description += f": {first.reason}"
    denoised = [row.denoised_series for row in group if row.denoised_series]
    return (
        _list_series(group),
        format_status(first.status),
        str(sum(len(row.files) for row in group)),
        _format_range((series.snr for series in denoised), format_snr),
        _format_range((series.noise_removed for series in denoised), format_share),
        description,
    )


def _shared_name(group: list[_Row]) -> str:
    """Return one name for similar rows, with "..." in place of each counter in which they differ."""
    if len(group) == 1:
        return group[0].name
    if group[0].reason:
        return f"{group[0].name} and others"
    pieces = zip(*(COUNTER.split(row.name) for row in group), strict=True)
    name = "".join(variants[0] if len(set(variants)) == 1 else "..." for variants in pieces)
    return f"{name} ({len(group)} series)"


def _format_range(values: Iterable[float | None], format_value: Callable[[float], str]) -> str:
    """Write the lowest and the highest of the known values, as in "10-50", or one of them if they read the same."""
    known = [value for value in values if value is not None]
    if not known:
        return ""
    lowest = format_value(min(known))
    highest = format_value(max(known))
    if lowest == highest:
        return lowest
    separator = "-" if highest[0].isdigit() else " to "  # "90%->95%" would read as an arrow
    return lowest + separator + highest


def _list_series(rows: list[_Row], max_ranges: int | None = MAX_LISTED_RANGES) -> str:
    """List the rows' series, as in "3, 7-26, #30".

    A number stands for all the series that have it. Any other series is listed by its id, after a "#".
    """
    if len(rows) == 1:
        return rows[0].reference
    all_series = {row.series.id: row.series for row in rows if row.series}
    n_in_run = {row.series.number: row.n_with_same_number for row in rows if row.series}
    n_in_rows = Counter(series.number for series in all_series.values())
    numbers = {number for number, count in n_in_rows.items() if number is not None and count == n_in_run[number]}
    ids = {series.id for series in all_series.values() if series.number not in numbers}
    ranges = [*_consecutive_ranges(numbers), *(f"#{text}" for text in _consecutive_ranges(ids))]
    if max_ranges and len(ranges) > max_ranges:
        ranges[max_ranges - 1 :] = ["..."]
    return ", ".join(ranges)


def _consecutive_ranges(numbers: set[int]) -> list[str]:
    """Turn {1, 2, 3, 7} into ["1-3", "7"]. Consecutive numbers lie equally far from their rank in sorted order."""
    rank = {number: index for index, number in enumerate(sorted(numbers))}
    return [_format_range(run, str) for _, run in groupby(rank, lambda number: number - rank[number])]


def _first_and_more(files: list[str]) -> str:
    return files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"


def _notes(series: SeriesSummary, scrub: Callable[[str], str]) -> list[str]:
    """Return the series' notes, followed by a sentence for each of its measures that needs attention."""
    notes = [scrub_quotes(note, scrub) for note in series.notes]
    if series.not_finite_voxels:
        notes.append(f"{series.not_finite_voxels} NaN or infinite voxels were left as they were")
    if series.almost_unchanged:
        notes.append(ALMOST_UNCHANGED)
    if series.shows_anatomy:
        notes.append(SHOWS_ANATOMY)
    return notes


def _print_notes(rows: list[_Row], scrub: Callable[[str], str], *, verbose: bool) -> None:
    """Print each note once, with the series that it is about. Notes that differ only in a number are folded."""
    rows_with_note = defaultdict(list)
    for row in rows:
        for note in _notes(row.denoised_series, scrub) if row.denoised_series else []:
            rows_with_note[note].append(row)
    similar_notes = defaultdict(list)
    for note in rows_with_note:
        similar_notes[note if verbose else COUNTER.sub("", note)].append(note)
    for notes in similar_notes.values():
        n_in_full = 1 if len(notes) >= MIN_FOLDED else len(notes)
        for note in notes[:n_in_full]:
            print(f"note on series {_list_series(rows_with_note[note], max_ranges=None)}: {note}")
        if others := [row for note in notes[n_in_full:] for row in rows_with_note[note]]:
            print(f"note on series {_list_series(others, max_ranges=None)}: likewise, with other numbers")


def _print_warnings(summary: Summary, scrub: Callable[[str], str]) -> None:
    """Print each warning once, with the files that it is about."""
    files_with_warning = defaultdict(list)
    for warning in summary.warnings:
        files_with_warning[scrub_quotes(warning.warning, scrub)].append(scrub(warning.input))
    for text, files in files_with_warning.items():
        print(f"warning  {_first_and_more(files)}: {text}", file=sys.stderr)


def _print_failures(rows: list[_Row], *, verbose: bool) -> None:
    """Print one line for each cause of failure or, with `verbose`, for each file that failed."""
    lines = []
    for group in [[row] for row in rows] if verbose else list(_similar_rows(rows).values()):
        files = [file for row in group for file in row.files]
        listed = _list_series(group)
        suffix = f" (series {listed})" if listed else ""
        for name in files if verbose else [_first_and_more(files)]:
            lines.append(f"failed  {name}: {group[0].reason}{suffix}")
    if len(lines) > MAX_FAILURE_LINES and not verbose:
        n_more = len(lines) - MAX_FAILURE_LINES
        lines[MAX_FAILURE_LINES:] = [f"failed  {n_more} more causes; --verbose lists every file"]
    for line in lines:
        print(line, file=sys.stderr)
