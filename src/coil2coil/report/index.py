"""The rows of the report's index, which is the table of all the series of a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from coil2coil.privacy import scrub_quotes
from coil2coil.study.formatting import series_references, sorted_by_number
from coil2coil.study.outcome import Status
from coil2coil.study.summary import SeriesSummary, StatusAndReason, Summary

MAX_LABEL_LENGTH = 120


class Verdict(StrEnum):
    """What the index says of a series. Those that most need the reader's attention come first."""

    FAILED = "failed"
    FLAGGED = "flagged"  # the residual shows anatomy
    DENOISED = "denoised"
    SKIPPED = "skipped"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


VERDICT_OF_STATUS = {
    Status.FAILED: Verdict.FAILED,
    Status.DENOISED: Verdict.DENOISED,
    Status.ALREADY_DONE: Verdict.DENOISED,
    Status.SKIPPED: Verdict.SKIPPED,
}


@dataclass(frozen=True)
class Row:
    """One series, or files that belong to no series and had the same outcome."""

    series: SeriesSummary | None
    position: int  # in the order of the series numbers, which the page can sort by
    reference: str  # identifies the series in the first column
    label: str
    n_files: dict[StatusAndReason, int]
    notes: list[str]

    @property
    def verdict(self) -> Verdict:
        """The most urgent verdict on any of its files."""
        verdicts = [VERDICT_OF_STATUS[outcome.status] for outcome in self.n_files]
        if self.series and self.series.shows_anatomy:
            verdicts.append(Verdict.FLAGGED)
        return min(verdicts, key=lambda verdict: verdict.rank)


def index_rows(summary: Summary, labels: Mapping[int, str], scrub: Callable[[str], str]) -> list[Row]:
    """List the rows by their verdict, and within one verdict by series number.

    Args:
        labels: What to call each series, by its id.
        scrub: Masks the patient's identifiers in a text.
    """
    outcomes = summary.files_by_outcome(scrub)
    references = series_references(summary.series)
    rows: list[Row] = []
    for series in sorted_by_number(summary.series):
        label = scrub(labels[series.id])[:MAX_LABEL_LENGTH] or "No description"
        n_files = {outcome: len(files) for outcome, files in outcomes[series.id].items()}
        notes = [scrub_quotes(note, scrub) for note in series.notes]
        rows.append(Row(series, len(rows), references[series.id], label, n_files, notes))
    for outcome, files in outcomes[None].items():
        rows.append(Row(None, len(rows), "", "Other files", {outcome: len(files)}, []))
    return sorted(rows, key=lambda row: row.verdict.rank)
