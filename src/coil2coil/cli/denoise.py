"""`coil2coil denoise`: a file gives a file, and a folder gives a folder."""

import json
import os
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from coil2coil.cli.denoise_summary import print_summary
from coil2coil.cli.progress import progress_bar, track
from coil2coil.cli.raw_options import Axes, Domain, Variable, make_layout
from coil2coil.cli.wording import with_flags

if TYPE_CHECKING:
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.study.options import Options


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def denoise(
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A NIfTI, DICOM or raw file, a folder, or a BIDS data set.")
    ],
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="The file or folder to write.")],
    more: Annotated[list[str] | None, Argument(hidden=True, metavar="LABEL")] = None,
    model: Annotated[str | None, Option(metavar="FILE", help="A model file, in place of the bundled one.")] = None,
    strength: Annotated[float, Option(help="From 0, which returns the input, to 1.")] = 1.0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace other files at the outputs' places.")] = False,
    force: Annotated[bool, Option("--force", help="Also denoise images that were denoised before.")] = False,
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
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that shows what was removed.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would happen, and write nothing.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    threads: Annotated[int | None, Option(min=1, help="Processor threads for the network.")] = None,
    device: Annotated[Device, Option(help="Where the network runs.")] = Device.CPU,
    variable: Variable = None,
    axes: Axes = None,
    domain: Domain = None,
) -> None:
    """Denoise MR images: a file, a whole study or a BIDS data set.

    Exit codes: 0 done, 1 something failed, 2 wrong usage, 3 nothing to denoise.
    """
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import load_model
    from coil2coil.raw.readers import data_file
    from coil2coil.series.series import Product
    from coil2coil.study.options import Options
    from coil2coil.study.plan import output_name

    if more and not participant_label:  # BIDS apps take "--participant-label 01 02"
        raise typer.BadParameter("give one file or one folder", param_hint="INPUT")
    source = source.parent if source.name.upper() == "DICOMDIR" and source.is_file() else data_file(source)
    target = Path(output)
    if not source.is_dir() and (target.is_dir() or output.endswith(("/", os.sep))):
        target /= output_name(source)
    options = Options(
        products=[Product.DENOISED, *[Product.RESIDUAL] * residual],
        overwrite=overwrite,
        force=force,
        dry_run=dry_run,
        include=include or [],
        exclude=exclude or [],
        participants=" ".join([*(participant_label or []), *(more or [])]).replace(",", " ").split(),
        layout=make_layout(variable, axes, domain),
    )
    denoiser = Denoiser(load_model(model, threads=threads, device=device.value), strength)
    raise typer.Exit(run_study(source, target, denoiser, options, report, as_json))


def run_study(
    source: Path, target: Path, denoiser: "Denoiser", options: "Options", report: Path | None, as_json: bool
) -> int:
    """Do the work, print what happened, and give the exit code."""
    from coil2coil.privacy import scrubber
    from coil2coil.study.plan import make_plan
    from coil2coil.study.run import run
    from coil2coil.study.summary import summarise

    with progress_bar(log=False) as update:
        plan = make_plan(source, target, denoiser, options, report=report, track=partial(track, update, "Reading"))
        if report:
            from coil2coil.report.writing import check_report, write_report

            check_report(report, plan, denoiser.provenance, overwrite=options.overwrite)
        for _ in track(update, "Denoising", run(plan, denoiser, options), len(plan.pending)):
            pass
        summary = summarise(plan, denoiser.provenance)
        for file in summary["files"]:
            file["reason"] = file["reason"] and with_flags(file["reason"])
        if report and not options.dry_run and any(entry.has_output for entry in plan.entries):
            write_report(report, plan, denoiser.provenance, summary, partial(track, update, "Reporting"))
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary, scrubber(plan.identifiers), one_file=plan.one_file)
    return summary["exit_code"]
