"""`coil2coil denoise`: a file gives a file, and a folder gives a folder."""

import json
import os
import sys
from contextlib import redirect_stdout
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from coil2coil.cli.raw_options import Axes, Domain, Variable, make_layout
from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout

if TYPE_CHECKING:
    from coil2coil.study.settings import Settings


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def denoise(
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A NIfTI, DICOM or raw file, a folder, or a BIDS data set.")
    ],
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="The file or folder to write.")],
    more: Annotated[list[str] | None, Argument(hidden=True, metavar="LABEL")] = None,
    model: Annotated[Path | None, Option(help="A model file, in place of the bundled one.")] = None,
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
    from coil2coil.cli.denoise_summary import print_summary, progress_bar
    from coil2coil.inference.model import load_model
    from coil2coil.raw.formats import is_raw
    from coil2coil.study.plan import Selection, make_plan
    from coil2coil.study.run import run
    from coil2coil.study.settings import Settings
    from coil2coil.study.summary import summarise

    if more and not participant_label:  # BIDS apps take "--participant-label 01 02"
        raise typer.BadParameter("give one file or one folder", param_hint="INPUT")
    if source.name.upper() == "DICOMDIR" and source.is_file():
        source = source.parent
    raw, target = is_raw(source), Path(output)
    if raw and any([include, exclude, participant_label, residual, report, dry_run]):
        raise InputError("raw data take no selection, --residual, --report or --dry-run; leave that option out")
    if not raw and any([variable, axes, domain]):
        raise InputError("--variable, --axes and --domain describe a raw file; leave them out")
    if not source.is_dir() and (target.is_dir() or output.endswith(("/", os.sep))):
        target /= f"{source.stem}.nii.gz" if raw else source.name
    network = load_model(model, threads=threads, device=device.value)
    settings = Settings(network, strength, overwrite=overwrite, force=force, residual=residual, dry_run=dry_run)
    if raw:
        _denoise_raw(source, target, settings, make_layout(variable, axes, domain), as_json)
        return
    participants = " ".join([*(participant_label or []), *(more or [])]).replace(",", " ").split()
    selection = Selection(include or [], exclude or [], participants)
    with progress_bar() as track:
        plan = make_plan(source, target, settings, selection, report=report, track=partial(track, "Reading headers"))
        if report:
            from coil2coil.study.report import check_report, write_report

            check_report(report, plan, settings)
        for _ in track("Denoising", run(plan, settings), len(plan.pending)):
            pass
        summary = summarise(plan, settings)
        if report and not dry_run and any(entry.has_output for entry in plan.entries):
            write_report(report, plan, settings, summary, partial(track, "Making the report"))
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary, one_file=not source.is_dir())
    raise typer.Exit(summary["exit_code"])


def _denoise_raw(source: Path, target: Path, settings: "Settings", layout: Layout, as_json: bool) -> None:
    from coil2coil.cli.denoise_raw import denoise_raw
    from coil2coil.study.job import Entry, Status
    from coil2coil.study.plan import Plan
    from coil2coil.study.summary import summarise

    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        written = denoise_raw(
            source,
            target,
            model=settings.model,
            strength=settings.strength,
            overwrite=settings.overwrite,
            layout=layout,
        )
    if as_json:
        entry = Entry(source, target, status=Status.DENOISED if written else Status.ALREADY_DONE)
        print(json.dumps(summarise(Plan(source.parent, target.parent, [entry]), settings), indent=2))
