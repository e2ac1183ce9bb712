"""`coil2coil denoise`: a file gives a file, and a folder gives a folder."""

import io
import json
import os
import sys
from contextlib import ExitStack, redirect_stdout
from enum import StrEnum
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from coil2coil.cli.denoise_summary import print_summary
from coil2coil.cli.progress import progress_bar, track
from coil2coil.cli.raw_options import Axes, Domain, LineOrder, Variable, make_layout
from coil2coil.cli.wording import with_flags
from coil2coil.privacy import scrubber

if TYPE_CHECKING:
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.study.options import Options
    from coil2coil.study.plan import Plan


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def denoise(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Image or raw files, folders, a zipped study or a BIDS data set.")
    ],
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="The file or folder to write.")],
    model: Annotated[str | None, Option(metavar="FILE", help="A model file, in place of the bundled one.")] = None,
    strength: Annotated[float, Option(help="From 0, which returns the input, to 1.")] = 1.0,
    separately: Annotated[bool, Option("--separately", help="Denoise a series' volumes one by one.")] = False,
    mask: Annotated[Path | None, Option(metavar="FILE", help="Change nothing outside this mask.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace other files at the outputs' places.")] = False,
    force: Annotated[bool, Option("--force", help="Also denoise images that were denoised before.")] = False,
    assume_magnitude: Annotated[
        bool, Option("--assume-magnitude", help="Denoise whatever a name, a sidecar or the values suggest.")
    ] = False,
    include: Annotated[
        list[str] | None, Option(metavar="SERIES", help="Only series with this number or description. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="SERIES", help="No series with this number or description. Repeatable.")
    ] = None,
    participant_label: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Only these BIDS participants, as in 01 02.")
    ] = None,
    residual: Annotated[bool, Option("--residual", help="Also write what was removed: input minus output.")] = False,
    noise_map: Annotated[bool, Option("--noise-map", help="Also write the local deviation of the noise.")] = False,
    g_factor: Annotated[bool, Option("--g-factor", help="Raw data: also write the g-factor map.")] = False,
    complex: Annotated[bool, Option("--complex", help="Raw data: write complex images, with their phase.")] = False,
    complete: Annotated[bool, Option("--complete", help="Write a whole copy, under the original names.")] = False,
    keep_dtype: Annotated[bool, Option("--keep-dtype", help="Round to the input's data type, not float32.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that shows what was removed.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would happen, and write nothing.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only failures.")] = False,
    threads: Annotated[int | None, Option(min=1, help="Processor threads for the network.")] = None,
    device: Annotated[Device, Option(help="Where the network runs.")] = Device.CPU,
    variable: Variable = None,
    axes: Axes = None,
    domain: Domain = None,
    line_order: LineOrder = None,
) -> None:
    """Denoise MR images: a file, a whole study or a BIDS data set.

    Exit codes: 0 done, 1 something failed, 2 wrong usage, 3 nothing to denoise.
    """
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.series.series import Product
    from coil2coil.study import places
    from coil2coil.study.options import Options

    labels = [*participant_label, *map(str, inputs[1:])] if participant_label else []  # "--participant-label 01 02"
    options = Options(
        products=list(compress(Product, [True, residual, noise_map, g_factor])),
        complex=complex,
        overwrite=overwrite,
        force=force,
        assume_magnitude=assume_magnitude,
        keep_dtype=keep_dtype,
        complete=complete,
        dry_run=dry_run,
        include=include or [],
        exclude=exclude or [],
        participants=" ".join(labels).replace(",", " ").split(),
        layout=make_layout(variable, axes, domain, line_order),
    )
    network = load_model(model, threads=threads, device=device.value)
    denoiser = Denoiser(network, strength, separately, places.read_mask(mask) if mask else None)
    with ExitStack() as stack:
        given = dict.fromkeys(map(places.resolved, inputs[:1] if labels else inputs))
        sources, target = [stack.enter_context(places.unpacked(source)) for source in given], Path(output)
        if len(sources) == 1 and not sources[0].is_dir() and (target.is_dir() or output.endswith(("/", os.sep))):
            target /= places.output_name(sources[0])
        summary, plan = _run(sources, target, denoiser, options, report, mask, quiet)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        with redirect_stdout(io.StringIO() if quiet else sys.stdout):
            print_summary(summary, scrubber(plan.identifiers), one_file=plan.one_file)
    raise typer.Exit(summary["exit_code"])


def _run(
    sources: list[Path],
    target: Path,
    denoiser: "Denoiser",
    options: "Options",
    report: Path | None,
    mask: Path | None,
    quiet: bool,
) -> tuple[dict[str, Any], "Plan"]:
    from coil2coil.study.plan import make_plan
    from coil2coil.study.run import run
    from coil2coil.study.summary import summarise

    with progress_bar(log=False, show=not quiet) as update:
        plan = make_plan(
            sources, target, denoiser, options, report=report, mask=mask, track=partial(track, update, "Reading")
        )
        if report:
            from coil2coil.report.writing import check_report, write_report

            check_report(report, plan, denoiser.provenance, overwrite=options.overwrite)
        for _ in track(update, "Denoising", run(plan, denoiser, options), len(plan.pending)):
            pass
        summary = summarise(plan, denoiser.provenance)
        for file in summary["files"]:
            file["reason"] = file["reason"] and with_flags(file["reason"])
        for series in summary["series"]:
            series["notes"] = list(map(with_flags, series["notes"]))
        if report and not options.dry_run:
            write_report(report, plan, denoiser, summary, partial(track, update, "Reporting"))
    return summary, plan
