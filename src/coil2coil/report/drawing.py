"""All that the report needs of one series' voxels. It is made in the process that has denoised them."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from coil2coil.report.views import View, view
from coil2coil.study.measures import SHOWN_VOXELS, Comparison
from coil2coil.study.outcome import FILE_ERRORS, explain

MOST_STACKS = 50


@dataclass(frozen=True)
class Drawing:
    measures: dict[str, Any] = field(default_factory=dict)  # for the series in the JSON summary
    pictures: str | None = None  # as JSON that holds none of the user's text
    note: str | None = None  # or why there are none


def draw(comparisons: Iterable[Comparison], threads: int) -> Drawing:
    views: list[View] = []
    n_stacks = 0
    try:
        with ThreadPoolExecutor(threads) as pool:
            for n_stacks, comparison in enumerate(comparisons, 1):
                if n_stacks <= MOST_STACKS:
                    views.append(view(comparison, SHOWN_VOXELS // n_stacks, pool))
        pictures = json.dumps({"views": [one.data for one in views], "count": n_stacks}) if views else None
    except FILE_ERRORS as error:
        return Drawing(note=no_pictures(error))
    measures: dict[str, Any] = {}
    if residuals := [residual for one in views for residual in one.residuals]:
        measures = {
            "removed_percent": round(median(one.percent for one in residuals), 2),
            "shows_anatomy": any(one.shows_anatomy for one in residuals),
        }
    return Drawing(measures, pictures)


def no_pictures(error: Exception) -> str:
    return f"no pictures in the report: {explain(error)}"
