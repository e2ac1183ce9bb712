"""Formatting numbers and tables as Markdown."""

from collections.abc import Iterable, Sequence
from math import isnan

NOT_MEASURED = "–"


def number(value: float, decimals: int = 2, *, signed: bool = False) -> str:
    """Format a score. NaN stands for one that has not been measured."""
    return NOT_MEASURED if isnan(value) else f"{value:{'+' if signed else ''}.{decimals}f}"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in lines)
