"""The options that every command that reads raw data shares."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from coil2coil.errors import parsing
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
    typer.Option(
        "--line-order", metavar="FILE", help="Raw data: a row for each readout, with its line, echo and direction."
    ),
]
Mask = Annotated[
    str,
    typer.Option("--mask", metavar="object|brain|FILE", help="The voxels that count: tissue, brain, or a mask file."),
]
SequenceFile = Annotated[
    Path | None,
    typer.Option("--sequence", metavar="FILE.seq", help="Raw data: the Pulseq file that the scan was acquired with."),
]
ReferenceLines = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Bare arrays: separate calibration lines, as .npy or .cfl, with the data's axes."
    ),
]
NoiseSamples = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Bare arrays: noise of every coil, as .npy or .cfl.")
]
VoxelSize = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Bare arrays: the voxel size in mm.")]


def make_layout(
    variable: Variable = None,
    axes: Axes = None,
    domain: Domain = None,
    line_order: LineOrder = None,
    sequence: SequenceFile = None,
    reference_lines: ReferenceLines = None,
    noise_samples: NoiseSamples = None,
    voxel_size: VoxelSize = None,
) -> Layout:
    """The layout that the options state. Each parameter here is an option of every command `with_layout_options`."""
    names = None if axes is None else tuple(name.strip().lower() for name in axes.split(","))
    with parsing("`voxel_size` is three lengths in mm, as in 0.9,0.9,3"):
        lengths = None if voxel_size is None else tuple(map(float, voxel_size.split(",")))
    return Layout(
        variable=variable,
        axes=names,
        domain=domain,
        line_order=line_order,
        sequence=sequence,
        reference_lines=reference_lines,
        noise_samples=noise_samples,
        voxel_size=lengths,
    )


def with_layout_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `make_layout` in place of its keyword-only parameter `layout`."""
    options = inspect.signature(make_layout).parameters

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        layout = make_layout(**{name: arguments.pop(name) for name in options})
        command(**arguments, layout=layout)

    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "layout"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *options.values())]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options
