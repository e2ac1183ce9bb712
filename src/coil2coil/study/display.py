"""How the summary and the report name a series and write its measures, so that the two agree."""

from collections import Counter
from typing import Any

HIGHEST_SNR = 1000
"""Scanners do not reach this. A higher estimate says only that no noise was found, so its digits are not shown."""
HIGHEST_SHARE = 0.95
"""The estimate of the noise removed stops at 100%, which no denoiser reaches."""


def in_order(all_series: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Sort the series of a JSON summary by their numbers. Those without one come last, in the order of their files."""
    return sorted(all_series, key=lambda series: (series["number"] is None, series["number"] or 0, series["id"]))


def references(all_series: list[dict[str, Any]]) -> dict[int, str]:
    """What tells each series from the others, by its id: its number, or "#id" if it has none, or both if needed."""
    uses = Counter(series["number"] for series in all_series)

    def reference(number: int | None, series_id: int) -> str:
        if number is None:
            return f"#{series_id}"
        return str(number) if uses[number] == 1 else f"{number} #{series_id}"

    return {series["id"]: reference(series["number"], series["id"]) for series in all_series}


def format_snr(snr: float | None) -> str:
    if snr is None:
        return ""
    if snr > HIGHEST_SNR:
        return f">{HIGHEST_SNR}"
    return f"{snr:.1f}" if snr < 10 else f"{snr:.0f}"


def format_share(share: float | None) -> str:
    if share is None:
        return ""
    return f">{HIGHEST_SHARE:.0%}" if share > HIGHEST_SHARE else f"{share:.0%}"


def format_status(status: str) -> str:
    return status.replace("_", " ")
