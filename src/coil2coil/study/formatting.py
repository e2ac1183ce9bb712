"""Naming series and formatting their measures, so that the printed table and the report agree."""

from collections import Counter

from coil2coil.study.outcome import Status
from coil2coil.study.summary import SeriesSummary

HIGHEST_SNR = 1000
"""Scanners do not reach this. A higher estimate says only that no noise was found, so its digits are not shown."""
HIGHEST_SHARE = 0.95
"""The estimate of the noise removed stops at 100%, which no denoiser reaches. Digits above this are not shown."""
ONE_DECIMAL_BELOW_SNR = 10


def sorted_by_number(all_series: list[SeriesSummary]) -> list[SeriesSummary]:
    """Sort series by their numbers. Those without one come last, in the order of their files."""
    return sorted(all_series, key=lambda series: (series.number is None, series.number or 0, series.id))


def series_references(all_series: list[SeriesSummary]) -> dict[int, str]:
    """Return, by id, a short text that identifies each series.

    That is its number, as in "5"; its id if it has no number, as in "#2"; or both if the number is not unique.
    """
    n_with_number = Counter(series.number for series in all_series)

    def reference(series: SeriesSummary) -> str:
        if series.number is None:
            return f"#{series.id}"
        return str(series.number) if n_with_number[series.number] == 1 else f"{series.number} #{series.id}"

    return {series.id: reference(series) for series in all_series}


def format_snr(snr: float | None) -> str:
    if snr is None:
        return ""
    if snr > HIGHEST_SNR:
        return f">{HIGHEST_SNR}"
    return f"{snr:.1f}" if snr < ONE_DECIMAL_BELOW_SNR else f"{snr:.0f}"


def format_share(share: float | None) -> str:
    if share is None:
        return ""
    return f">{HIGHEST_SHARE:.0%}" if share > HIGHEST_SHARE else f"{share:.0%}"


def format_status(status: Status) -> str:
    return status.replace("_", " ")
