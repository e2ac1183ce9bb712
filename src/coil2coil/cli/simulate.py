"""`coil2coil simulate`: multi-coil raw files with a known truth."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coil2coil.cli.raw_options import with_layout_options
from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout
from coil2coil.raw.tissue_mask_kind import MaskKind
from coil2coil.simulation.raw_file_settings import SimulationSettings

DEFAULTS = SimulationSettings()
DEFAULT_SNR = "{:g}:{:g}".format(*DEFAULTS.snr)
DEFAULT_COILS = "{}:{}".format(*DEFAULTS.coils)


@with_layout_options
def simulate(
    sources: Annotated[
        list[Path],
        Argument(metavar="VOLUME...", help="Magnitude NIfTI volumes, or raw scans, whose own coils are kept."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    snr: Annotated[str, Option(metavar="LOW:HIGH", help="SNR in tissue: a range, or one value.")] = DEFAULT_SNR,
    sigma: Annotated[float | None, Option(help="Use the paper's noise model at this level, in place of --snr.")] = None,
    coils: Annotated[str, Option(metavar="LOW:HIGH", help="Channels: a range, or one value.")] = DEFAULT_COILS,
    max_correlation: Annotated[
        float, Option(help="Channel noise correlations are drawn from 0 to this.")
    ] = DEFAULTS.max_correlation,
    slices: Annotated[int, Option(min=0, help="Adjacent slices in each file; 0 takes all.")] = DEFAULTS.n_slices,
    copies: Annotated[
        int | None, Option(min=1, max=1000, help="Files for each volume. By default, enough for four in all.")
    ] = None,
    mask: Annotated[MaskKind, Option(help="The region whose mean signal sets the noise level.")] = MaskKind.OBJECT,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same files.")] = DEFAULTS.seed,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files of the same names.")] = False,
    *,
    layout: Layout,
) -> None:
    """Lay simulated coils and noise over images. Writes raw files, each with its truth and a second noisy copy."""
    from coil2coil.privacy import scrubber
    from coil2coil.raw.readers import identifiers
    from coil2coil.simulation import raw_files

    fewest, most = map(round, _parse_range(coils, "--coils"))
    settings = SimulationSettings(
        snr=_parse_range(snr, "--snr"),
        sigma=sigma,
        coils=(fewest, most),
        max_correlation=max_correlation,
        n_slices=slices,
        copies=copies,
        brain=mask == MaskKind.BRAIN,
        seed=seed,
    )
    scrub = scrubber(set().union(*map(identifiers, sources)))
    for written in raw_files.simulate(sources, output, settings, layout=layout, overwrite=overwrite):
        n_slices, n_coils, rows, cols = written.shape
        name = scrub(str(written.path))
        print(
            f"{name}: {n_slices} slices of {cols} × {rows}, {n_coils} coils, SNR {written.snr:.1f}, "
            f"correlation up to {written.max_correlation:.2f}, {written.path.stat().st_size / 1e6:.0f} MB"
        )


def _parse_range(text: str, option: str) -> tuple[float, float]:
    """Parse LOW:HIGH, or one number for both."""
    low, _, high = text.partition(":")
    if not all(part.replace(".", "", 1).isdecimal() for part in (low, high or low)):
        raise InputError(f"{option} takes one positive number, or two as in 4:32")
    return float(low), float(high or low)
