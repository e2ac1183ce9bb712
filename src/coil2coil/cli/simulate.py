"""`coil2coil simulate`: multi-coil raw files with a known truth."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coil2coil.cli.raw_options import with_layout_options
from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout


class Region(StrEnum):
    OBJECT = "object"
    BRAIN = "brain"


@with_layout_options
def simulate(
    sources: Annotated[
        list[Path],
        Argument(metavar="VOLUME...", help="Magnitude NIfTI volumes, or raw scans, whose own coils are kept."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    snr: Annotated[str, Option(metavar="LOW:HIGH", help="SNR in tissue: a range, or one value.")] = "3:40",
    sigma: Annotated[float | None, Option(help="Use the paper's noise model at this level, in place of --snr.")] = None,
    coils: Annotated[str, Option(metavar="LOW:HIGH", help="Channels: a range, or one value.")] = "4:32",
    max_correlation: Annotated[float, Option(help="Channel noise correlations are drawn from 0 to this.")] = 0.2,
    slices: Annotated[int, Option(min=0, help="Adjacent slices in each file; 0 takes all.")] = 16,
    copies: Annotated[
        int | None, Option(min=1, max=1000, help="Files for each volume. By default, enough for four in all.")
    ] = None,
    mask: Annotated[Region, Option(help="Whose mean signal sets the noise level.")] = Region.OBJECT,
    seed: Annotated[int, Option(min=0)] = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files of the same names.")] = False,
    *,
    layout: Layout,
) -> None:
    """Lay simulated coils and noise over images. Writes raw files, each with its truth and a second noisy copy."""
    from coil2coil.privacy import scrubber
    from coil2coil.raw.readers import identifiers
    from coil2coil.simulation import raw_files as simulation

    fewest, most = map(round, _range(coils, "--coils"))
    settings = simulation.Simulation(
        snr=_range(snr, "--snr"),
        sigma=sigma,
        coils=(fewest, most),
        max_correlation=max_correlation,
        n_slices=slices,
        copies=copies,
        brain=mask == Region.BRAIN,
        seed=seed,
    )
    scrub = scrubber(set().union(*map(identifiers, sources)))
    for made in simulation.simulate(sources, output, settings, layout=layout, overwrite=overwrite):
        n_slices, n_coils, rows, cols = made.shape
        print(
            f"{scrub(str(made.path))}: {n_slices} slices of {cols} × {rows}, {n_coils} coils, SNR {made.snr:.1f}, "
            f"correlation up to {made.max_correlation:.2f}, {made.path.stat().st_size / 1e6:.0f} MB"
        )


def _range(text: str, option: str) -> tuple[float, float]:
    low, _, high = text.partition(":")
    if not all(part.replace(".", "", 1).isdecimal() for part in (low, high or low)):
        raise InputError(f"{option} takes one positive number, or two as in 4:32")
    return float(low), float(high or low)
