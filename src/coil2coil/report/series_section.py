"""Preparing one series for the report. This runs in the process that denoised the series, which has its voxels."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

import msgspec

from coil2coil.report.views import View, make_view
from coil2coil.study.measures import SHOWN_VOXELS, Comparison
from coil2coil.study.outcome import FILE_ERRORS, error_message

MAX_STACKS = 50
"""Of a series with more stacks, such as a localiser with many orientations, only the first are shown."""


@dataclass(frozen=True)
class SeriesSection:
    """What the report needs of one series, in a form that a worker can send back."""

    pictures: str | None = None  # the viewer's data, as JSON that holds none of the user's text
    note: str | None = None  # why there are no pictures
    removed_percent: float | None = None  # the median `Residual.percent` of the measured volumes
    shows_anatomy: bool | None = None  # whether the residual of any of them does


def make_section(comparisons: Iterable[Comparison], threads: int) -> SeriesSection:
    """Pack the stacks of one series for the viewer, and measure their residuals.

    The number of stacks is not known beforehand, so the nth is given 1/n of `SHOWN_VOXELS`. A series that cannot be
    read gets a note in place of its pictures.
    """
    views: list[View] = []
    n_stacks = 0
    pictures = None
    try:
        with ThreadPoolExecutor(threads) as pool:
            for n_stacks, comparison in enumerate(comparisons, 1):
                if n_stacks <= MAX_STACKS:
                    views.append(make_view(comparison, SHOWN_VOXELS // n_stacks, pool))
        if views:
            pictures = msgspec.json.encode({"views": [view.data for view in views], "count": n_stacks}).decode()
    except FILE_ERRORS as error:
        return SeriesSection(note=no_pictures_note(error))
    residuals = [residual for view in views for residual in view.residuals]
    if not residuals:
        return SeriesSection(pictures)
    return SeriesSection(
        pictures,
        removed_percent=round(median(residual.percent for residual in residuals), 2),
        shows_anatomy=any(residual.shows_anatomy for residual in residuals),
    )


def no_pictures_note(error: Exception) -> str:
    return f"no pictures in the report: {error_message(error)}"
