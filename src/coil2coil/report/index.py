"""The rows of the report's index, from the run's JSON summary."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from coil2coil.privacy import scrub_quotes
from coil2coil.study.display import in_order, references

LONGEST_LABEL = 120
RANKS = ("failed", "flagged", "denoised", "skipped")
"""What needs the reader's attention comes first."""


@dataclass(frozen=True)
class Row:
    series: dict[str, Any]  # as in the JSON summary; empty for files that belong to no series
    place: int  # in the order of the series numbers
    reference: str
    label: str
    outcomes: dict[tuple[str, str], int]  # the number of files for each status and reason
    notes: list[str]

    @property
    def result(self) -> str:
        """The one of `RANKS` that matters most."""
        results = ["denoised" if status == "already_done" else status for status, _ in self.outcomes]
        if self.series.get("shows_anatomy"):
            results.append("flagged")
        return min(results, key=RANKS.index)


def index_rows(summary: dict[str, Any], labels: Sequence[str], scrub: Callable[[str], str]) -> list[Row]:
    """By rank, and within a rank by series number."""
    outcomes: dict[int | None, Counter[tuple[str, str]]] = defaultdict(Counter)
    for file in summary["files"]:
        outcomes[file["series"]][file["status"], scrub_quotes(file["reason"] or "", scrub)] += 1
    reference_of = references(summary["series"])
    rows: list[Row] = []
    for series in in_order(summary["series"]):
        label = scrub(labels[series["id"] - 1])[:LONGEST_LABEL] or "No description"
        notes = [scrub_quotes(note, scrub) for note in series["notes"]]
        rows.append(Row(series, len(rows), reference_of[series["id"]], label, outcomes[series["id"]], notes))
    rows += [Row({}, len(rows), "", "Other files", {outcome: count}, []) for outcome, count in outcomes[None].items()]
    return sorted(rows, key=lambda row: RANKS.index(row.result))
