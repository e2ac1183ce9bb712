"""`coil2coil denoise`: a file gives a file, and a folder gives a folder."""

import json
import os
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def denoise(
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A NIfTI, DICOM or raw file, a folder, or a BIDS data set.")
    ],
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="The file or folder to write.")],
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
        list[str] | None, Option(metavar="LABEL", help="Only these BIDS participants, as in 01,02. Repeatable.")
    ] = None,
    residual: Annotated[bool, Option("--residual", help="Also write what was removed: input minus output.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that shows what was removed.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would happen, and write nothing.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    threads: Annotated[int | None, Option(min=1, help="Processor threads for the network.")] = None,
    device: Annotated[Device, Option(help="Where the network runs.")] = Device.CPU,
) -> None:
    """Denoise MR images: a file, a whole study or a BIDS data set.

    Exit codes: 0 done, 1 something failed, 2 wrong usage, 3 nothing to denoise.
    """
    from coil2coil.cli.denoise_summary import print_summary, progress_bar
    from coil2coil.inference.model import load_model
    from coil2coil.study.plan import Selection, make_plan
    from coil2coil.study.run import run
    from coil2coil.study.settings import Settings
    from coil2coil.study.summary import summarise

    target = Path(output)
    if not source.is_dir() and (target.is_dir() or output.endswith(("/", os.sep))):
        target /= source.name
    network = load_model(model, threads=threads, device=device.value)
    settings = Settings(network, strength, overwrite=overwrite, force=force, residual=residual, dry_run=dry_run)
    participants = [label for labels in participant_label or [] for label in labels.replace(",", " ").split()]
    selection = Selection(include or [], exclude or [], participants)
    with progress_bar() as track:
        plan = make_plan(source, target, settings, selection, report=report, track=partial(track, "Reading headers"))
        for _ in track("Denoising", run(plan, settings), len(plan.pending)):
            pass
        summary = summarise(plan, settings)
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary, one_file=not source.is_dir())
    raise typer.Exit(summary["exit_code"])
