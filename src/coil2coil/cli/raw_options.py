"""The options that every command that reads raw data shares."""

from pathlib import Path
from typing import Annotated

import typer

from coil2coil.raw.layout import Layout

Variable = Annotated[
    str | None, typer.Option("--variable", metavar="NAME", help="Bare arrays: the variable that holds the coil data.")
]
Axes = Annotated[
    str | None,
    typer.Option(
        "--axes",
        metavar="LIST",
        help="Bare arrays: the axes in order, from x, y, coil, slice, z (3D k-space) and volume, as in slice,coil,x,y.",
    ),
]
Domain = Annotated[
    str | None, typer.Option("--domain", metavar="kspace|images", help="Bare arrays: what the array holds.")
]
LineOrder = Annotated[
    Path | None,
    typer.Option("--line-order", metavar="FILE", help="Raw data: a row for each readout, with its line and its echo."),
]
Mask = Annotated[
    str,
    typer.Option("--mask", metavar="object|brain|FILE", help="The voxels that count: tissue, brain, or a NIfTI mask."),
]


def make_layout(variable: str | None, axes: str | None, domain: str | None, line_order: Path | None) -> Layout:
    names = None if axes is None else tuple(name.strip().lower() for name in axes.split(","))
    return Layout(variable, names, domain, line_order)
